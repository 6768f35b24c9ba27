"""Does the action's effect change with the step, as in CG1?

The score multiplies three residuals: the action's, the outcome's and the period's, each given the
state. It is orthogonal to all three models, so a drifting state cannot pass for a changing effect.
Thirds of an episode are compared with each other, and single steps with the rest, by a max-t
test. Single steps are too noisy to rule a change out, but can show one.
"""

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.auditing.evidence import MIN_TAKEN, Evidence
from causalgcrl.auditing.regression import Regression
from causalgcrl.auditing.resampling import Spread, jackknife, products, ratio
from causalgcrl.auditing.results import CannotTellError, Chart, Check, Status, Where, advise, judge
from causalgcrl.intervals import Estimate

QUESTION = "Does the action's effect change with the step?"
THRESHOLD = 0.15
MAX_PERIODS, MAX_SLOPES = 64, 10_000


def check(log: Evidence) -> Check:
    """Measure the largest change in the action's slope on any outcome."""
    if len(np.unique(log.step)) < 2 <= len(log.groups):
        raise CannotTellError(
            "Every decision is at the same step.",
            "There is nothing to repair.",
            Status.NOT_APPLICABLE,
        )
    free, state = log.free_actions, log.state.values
    action = (log.action.values - log.informed_propensity)[:, free]
    action /= action.std(axis=0)
    inputs = np.hstack([state, log.action.values])
    blind = log.regress(inputs, log.outcome.values, focus=len(log.action.names))
    outcome = log.residual(blind if log.dynamics is log.smooth_dynamics else blind.refined())

    third, thirds = log.periods(3)
    period, names = log.periods(min(MAX_SLOPES // (len(free) * outcome.shape[1]) + 3, MAX_PERIODS))
    flags = np.hstack([np.eye(len(thirds))[third], np.eye(len(names), dtype=np.float32)[period]])
    expected = log.counted(Regression(state, flags, log.groups).fitted, flags)
    slopes = _slopes(log, action, outcome, flags, flags - expected)
    value, terms = slopes.value[: len(thirds)], slopes.terms[:, : len(thirds)]
    measured = (slopes.error[: len(thirds)] > 0) & (np.roll(slopes.error[: len(thirds)], 1, 0) > 0)
    if len(thirds) < 2 or not measured.any():
        raise CannotTellError(
            "Too few decisions at different steps show more than one action.", "Log more episodes."
        )
    value, terms = value - np.roll(value, 1, 0), terms - np.roll(terms, 1, 1)
    effect = Spread(value * measured, terms * measured).largest()
    rest = 1 - flags[:, len(thirds) :].mean(axis=0)[:, None, None]
    steps = Spread(slopes.value[len(thirds) :] / rest, slopes.terms[:, len(thirds) :] / rest)
    # A single step counts once it is past the threshold, and surely not zero.
    size, sharp = np.abs(steps.value), steps.largest()
    if (size > np.maximum(THRESHOLD, steps.critical() * steps.error)).any():
        effect = Estimate(*map(max, effect, sharp))
    status = judge(effect, THRESHOLD)
    strength = size - steps.margin()
    _, i, j = np.unravel_index(strength.argmax(), strength.shape)
    worst, profile = np.argsort(-strength[:, i, j])[:3], steps.value[:, i, j]
    pair = log.action.names[free[i]], log.outcome.names[j]
    episodes = log.blame(profile[period] * action[:, i] * outcome[:, j]).episodes
    return Check(
        status,
        f"The action's effect changes across steps by up to {effect.value:.2f} standard "
        f"deviations, most clearly that of {pair[0]} on {pair[1]} at step {names[worst[0]]}.",
        advise(
            status,
            found="A policy that is blind to the step averages these effects. Add the step to "
            "the state.",
            clear="This rules out a change between the thirds of an episode. At a single step it "
            f"rules out only one above {sharp.high:.2f}.",
        ),
        effect,
        THRESHOLD,
        Where(tuple(int(log.step[period == p].min()) for p in worst), pair, episodes),
        chart=Chart(
            f"Effect of {pair[0]} on {pair[1]} against the other steps, by step",
            dict(zip(names, profile.tolist(), strict=True)),
        ),
    )


def _slopes(log: Evidence, action: Floats, outcome: Floats, flags: Floats, time: Floats) -> Spread:
    """By period, action and outcome: the slope less its mean over all periods, or 0 if unmeasured.

    `flags` marks each decision's periods, and `time` is their residual.
    """
    known, outcome = np.isfinite(outcome), np.nan_to_num(outcome)
    top = np.stack([products(log.groups, time * a[:, None], outcome) for a in action.T], 2)
    bottom = np.stack([products(log.groups, flags * a[:, None] ** 2, known) for a in action.T], 2)
    # A period is measured if its effective size, by how evenly rows share the weight, is enough.
    weight, fourth = flags.T @ action**2, flags.T @ action**4
    measured = (ratio(weight**2, fourth) >= MIN_TAKEN)[:, :, None] & (bottom.sum(0) >= MIN_TAKEN)
    spread = jackknife(log.groups, ratio, top, bottom)
    return Spread(spread.value * measured, spread.terms * measured)
