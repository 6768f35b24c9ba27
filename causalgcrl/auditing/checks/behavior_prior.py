"""Does the behaviour policy outvote the goal (equation 13 of Malenica and Murphy)?

A hindsight learner picks the action with the largest P(a | s) P(g | s, a). The best action has
the largest P(g | s, a), which is proportional to the lift P(a | s, g) / P(a | s). The lift is
fitted on the decisions that led to the goal, by Bayesian linear regression, so that every decision
gets a 95% band. The check's interval runs from the share of decisions where the band says that
the wrong action surely wins to the share where it might.
"""

import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.special import ndtri, softmax

from causalgcrl.arrays import Floats
from causalgcrl.auditing.basis import relevance, standardised
from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.regression import MAX_TRAINING_ROWS
from causalgcrl.auditing.resampling import ALPHA, share, sums
from causalgcrl.auditing.results import CannotTellError, Check, advise, judge
from causalgcrl.data.relabelling import expected_goals
from causalgcrl.intervals import Estimate, Z

QUESTION = "Does the behaviour policy outvote the goal?"
THRESHOLD = 0.10
TOLERATED = 0.9
"""The likeliest action passes if it reaches the goal this many times as often as the best."""
SUPPORTED = 0.02
MIN_HITS = 20
BINS = 5
MAX_LINEAR, MAX_BENT, MAX_CELLS = 40, 12, 64
PRIOR_SPREADS = 0.02, 0.05, 0.1, 0.2, 0.4, 0.8
"""How much the lift may vary between states. The fits are averaged by their evidence."""


def check(log: Evidence) -> Check:
    """Measure the share of decisions where imitation would not take the best action."""
    log.require_target()
    hits = _hits(log)
    if (reaching := np.count_nonzero(hits)) < MIN_HITS <= len(log.groups):
        raise CannotTellError(
            f"Only {reaching} decisions lead to {log.goal.text}.",
            "See the goal_support check: choose a target that the log reaches.",
        )
    taken, propensity, names = _choices(log)
    if len(names) < 2:
        raise CannotTellError("The log shows one action only.", "See the overlap check.")
    features = _features(log, hits[:, None] * (taken - propensity))
    fits = [_lift(log, features, hits, *pair) for pair in zip(taken.T, propensity.T, strict=True)]
    lift, error = (np.column_stack(parts) for parts in zip(*fits, strict=True))
    if not np.isfinite(lift + error).all():
        raise np.linalg.LinAlgError
    index = np.arange(len(lift))
    likeliest = (propensity if log.goal.strategy == "random" else propensity * lift).argmax(axis=1)
    rivals = propensity >= SUPPORTED
    rivals[index, likeliest] = False
    gap = np.where(rivals, TOLERATED * lift - lift[index, likeliest, None], -np.inf)
    # Lifts average 1, so their errors oppose: adding them is exact for two actions.
    gap_error = TOLERATED * error + error[index, likeliest, None]
    bonferroni = ndtri(1 - ALPHA / (len(names) - 1))
    outvoted = gap.max(axis=1) > 0
    surely = share(log.groups, (gap > bonferroni * gap_error).any(axis=1))
    possibly = share(log.groups, (gap > -Z * gap_error).any(axis=1))
    effect = Estimate(float(outvoted.mean()), surely.low, possibly.high)
    status = judge(effect, THRESHOLD)
    summary = (
        f"In {effect.value:.0%} of decisions, the likeliest action given the goal reaches it over "
        "10% less often than the best one."
    )
    if not log.discrete:
        summary += f" Actions were grouped into {len(names)} clusters."
    return Check(
        status,
        summary,
        advise(
            status,
            found="Hindsight imitation would copy what is usual, where another action does better. "
            "The report's opening says what that costs.",
            clear="This compares the actions that the log takes at least 2% of the time, for this "
            "target alone.",
        ),
        effect,
        THRESHOLD,
        log.blame(outvoted, (names[np.bincount(likeliest, outvoted).argmax()],)),
        chart=log.by_step("Share of decisions where the usual action wins wrongly", outvoted),
    )


def _hits(log: Evidence) -> Floats:
    """The chance that each decision's relabelled goal is the target."""
    data, goal = log.data, log.goal
    if goal.strategy == "return":
        return np.asarray(goal.successes(data)[data.episode[log.rows]], dtype=float)
    near = goal.reached(data.achieved, goal.targets(data))[:, None].astype(float)
    chances = expected_goals(data, "final" if goal.strategy == "final" else "future", near)
    return np.asarray(np.nan_to_num(chances[log.rows, 0]))


def _choices(log: Evidence) -> tuple[Floats, Floats, tuple[str, ...]]:
    """Indicators of the action taken, their fitted probabilities, and their names."""
    if log.discrete:
        taken, names = log.row_actions.values[log.rows], log.row_actions.names
        chances = log.propensity
        chances = np.hstack([1 - chances, chances]) if len(names) == 2 else chances
    else:
        actions = log.action.values.astype(float)
        sample = log.rng().permutation(actions)[:5000]
        bins = min(BINS, len(np.unique(sample, axis=0)))
        centers = kmeans2(sample, bins, minit="++", seed=log.rng())[0]
        taken = np.eye(bins)[vq(actions, centers)[0]]
        chances = log.regress(log.context, taken).refined().fitted
        names = (" & ".join(log.data.action_names),) * bins
    chances = chances.clip(1e-3, 1)
    return taken, chances / chances.sum(axis=1, keepdims=True), names


def _features(log: Evidence, scores: Floats) -> Floats:
    """A constant, the most relevant columns, and bends in them or indicators of common states."""
    context = log.context[:, np.ptp(log.context, axis=0) > 0]
    order = np.argsort(-relevance(context, scores)[0].max(axis=1), kind="stable")
    linear = standardised(context[:, order[:MAX_LINEAR]]).clip(-3, 3)
    if log.cells is None:
        extra = [np.tanh(2 * (linear[:, :MAX_BENT] - knot)) for knot in (-1, 0, 1)]
    else:
        cells = log.cells[log.rows]
        extra = [np.float32(3) * (cells[:, None] == np.argsort(-np.bincount(cells))[:MAX_CELLS])]
    features = np.hstack([np.zeros((len(linear), 1)), linear, *extra], dtype=np.float32)
    features /= max(float(np.linalg.norm(features)) / np.sqrt(len(features)), 1e-9)
    features[:, 0] = 1
    return features


def _lift(
    log: Evidence, features: Floats, hits: Floats, taken: Floats, propensity: Floats
) -> tuple[Floats, Floats]:
    """One action's lift at every decision, with its posterior standard deviation."""
    rows = log.rng().permutation(np.flatnonzero(hits))[:MAX_TRAINING_ROWS]
    x, weight, chance = features[rows].astype(float), hits[rows], propensity[rows]
    terms = weight * (taken[rows] - chance)
    # The likelihood is tempered, to allow for the weights and for dependence within episodes.
    nominal = (weight**2 * chance * (1 - chance)).sum()
    centered = terms - weight * chance * terms.sum() / (weight * chance).sum()
    temper = (weight * chance).sum() / max(nominal, (sums(log.groups[rows], centered) ** 2).sum())
    gram, score = temper * (x.T * weight * chance) @ x, temper * x.T @ terms
    spreads = np.array(PRIOR_SPREADS) * np.sqrt(1 - chance.mean())
    priors = np.where(np.arange(len(gram)) > 0, spreads[:, None] ** -2.0, 1)
    precisions = gram + priors[:, None] * np.eye(len(gram))
    covariances = np.linalg.inv(precisions)
    means = covariances @ score
    evidence = means @ score - np.linalg.slogdet(precisions)[1] + np.log(priors).sum(axis=1)
    odds = softmax(evidence / 2)
    mean = odds @ means
    covariance = np.tensordot(odds, covariances, 1) + ((means - mean).T * odds) @ (means - mean)
    variance = (features @ covariance.astype(np.float32) * features).sum(axis=1)
    return (1 + features @ mean.astype(np.float32)).clip(0), np.sqrt(variance.clip(0))
