"""Are there states where the log shows only one action?

A model of the behaviour policy only ranks the decisions by how predictable they are. Isotonic
calibration on held-out episodes then gives the likeliest action's propensity. Where that crosses
98% is a change point, with a likelihood-ratio confidence set (Siegmund 1988). So a timid or an
overconfident model widens the interval, and does not move it.
"""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import xlogy

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.neighbours import relevant, systematic_share
from causalgcrl.auditing.regression import FOLDS, Regression
from causalgcrl.auditing.resampling import share
from causalgcrl.auditing.results import Check, advise, judge
from causalgcrl.intervals import Estimate

QUESTION = "Are there states where the log shows only one action?"
THRESHOLD = 0.10
FORCED = 0.98
NEAR = 0.1
"""A continuous action is predicted when it lies within this many standard deviations."""
BANDS = 100
CRITICAL = -np.log(1 - np.sqrt(0.95))
"""A 95% set for a change point holds all whose log likelihood is within this of the best."""


def check(log: Evidence) -> Check:
    """Measure the share of decisions that are forced."""
    candidates = {}
    if log.discrete:
        candidates[" & ".join(log.data.action_names)] = forced_choices(log)
    else:
        hits = np.abs(log.action.values - log.informed_propensity) < NEAR
        inputs = np.hstack([log.context, log.informed_propensity], dtype=np.float32)
        chances = Regression(inputs, hits.astype(float), log.groups).refined().fitted
        varies = log.action.values.std(axis=0) > 0
        for j in np.flatnonzero(varies) if varies.any() else [0]:
            candidates[log.action.names[j]] = _calibrated(log.groups, chances[:, j], hits[:, j])
    if log.logged is not None:
        sure = log.logged > FORCED
        candidates["the logged propensity"] = share(log.groups, sure), sure
    effect = Estimate(*map(max, zip(*(found for found, _ in candidates.values()), strict=True)))
    if not log.discrete and effect.high < THRESHOLD and _may_be_scripted(log):
        effect = effect._replace(high=1.0)
    name = max(candidates, key=lambda name: candidates[name][0].value)
    status, forced = judge(effect, THRESHOLD), candidates[name][1]
    return Check(
        status,
        f"In {effect.value:.0%} of decisions, the state and the history leave almost no doubt "
        "about the action.",
        advise(
            status,
            found="No learner can tell what another action would have done there. If those rows "
            "offered no choice, mark the others with --eligible. Otherwise log some exploration.",
            clear="Most logged states show more than one action. A particular action may still "
            "be rare, and states outside the log are not covered.",
        ),
        effect,
        THRESHOLD,
        log.blame(forced, (name, *telling_columns(log, forced))),
        chart=log.by_step("Share of forced decisions", forced),
    )


def forced_choices(log: Evidence) -> tuple[Estimate, Bools]:
    """The share of discrete decisions that are forced, and which they are."""
    chances = log.informed_propensity
    if len(log.row_actions.names) == 2:
        chances = np.hstack([1 - chances, chances])
    hits = chances.argmax(axis=1) == log.data.action_codes[log.rows]
    return _calibrated(log.groups, chances.max(axis=1), hits)


def telling_columns(log: Evidence, flags: Bools) -> tuple[str, ...]:
    """The state columns that differ most between the flagged decisions and the others."""
    if flags.all() or not flags.any():
        return ()
    values = log.state.values
    gaps = np.abs(values[flags].mean(axis=0) - values[~flags].mean(axis=0))
    return tuple(log.state.names[j] for j in np.argsort(-gaps)[:2] if gaps[j] > 0.3)


def _calibrated(groups: Ints, confidence: Floats, hits: Bools) -> tuple[Estimate, Bools]:
    """The share of decisions whose hit rate, taken to fall down the ranking, is above `FORCED`."""
    order = np.argsort(-confidence, kind="stable")
    rank, totals = np.argsort(order), np.append(0.0, np.cumsum(hits[order]))
    edges = np.unique(np.linspace(0, len(order), BANDS + 1).round().astype(int))
    trials = np.diff(edges)
    rates = np.diff(totals[edges]) / trials

    def likelihood(cut: int) -> float:
        """That of the best falling propensities which cross `FORCED` after `cut` bands."""
        above, below = (
            isotonic_regression(rates[side], weights=trials[side], increasing=False).x
            for side in (slice(cut), slice(cut, None))
        )
        fitted = np.append(above.clip(min=FORCED), below.clip(max=FORCED))
        return float(trials @ (xlogy(rates, fitted) + xlogy(1 - rates, 1 - fitted)))

    profile = np.array([likelihood(cut) for cut in range(len(edges))])
    plausible = edges[profile > profile.max() - CRITICAL]
    forced = rank < edges[profile.argmax()]
    low, high = share(groups, rank < plausible[0]).low, share(groups, rank < plausible[-1]).high
    return Estimate(float(forced.mean()), low, high), forced


def _may_be_scripted(log: Evidence) -> bool:
    """Whether what passes for a well-predicted action's spread could be the model's own error."""
    actions, groups = log.action.values, log.groups
    residuals = actions - log.informed_propensity
    for j in np.flatnonzero(residuals.var(axis=0) < actions.var(axis=0) / 2):
        residual = residuals[:, [j]]
        points = relevant(log.state.values, actions[:, [j]], residual)
        if systematic_share(points, residual, groups, groups % FOLDS, log.rng()).high == 1:
            return True
    return False
