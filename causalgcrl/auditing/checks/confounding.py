"""Does something that the state omits open a back door (Lemma 2 of Malenica and Murphy)?

The effect is the change in the action's slope on each outcome, once history is adjusted for or
logged propensities are weighted for. Both scores are products of two residuals, the action's and
the outcome's, so they are orthogonal (Chernozhukov and others 2018): the change is zero if either
the dynamics or the behaviour policy depend on the state alone.
"""

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.auditing.basis import standardised
from causalgcrl.auditing.evidence import Evidence, strongest
from causalgcrl.auditing.resampling import Spread, jackknife, products, ratio, sums
from causalgcrl.auditing.results import CannotTellError, Chart, Check, Status, advise, judge
from causalgcrl.intervals import Estimate

QUESTION = "Does something that the state omits drive both actions and outcomes?"
THRESHOLD = 0.08
REMEDIES = {"history": "Adjusting for history", "propensities": "Weighting by the propensities"}
DETAILS = {
    "history": "standard deviations by which adjusting for history changes an effect",
    "propensities": "standard deviations by which weighting by the propensities changes one",
}


def check(log: Evidence) -> Check:
    """Measure how far the action's effect moves. `details` has the move under each remedy."""
    if not log.step.any() and log.logged is None:
        raise CannotTellError(
            "No decision has an earlier step to adjust for, or a logged propensity.",
            "Name one with --propensity, or check the causal graph with check-recoverability.",
            Status.NOT_APPLICABLE,
        )
    free = log.free_actions
    action = (log.action.values - log.propensity)[:, free]
    # Two standard deviations of a balanced binary action are the step from 0 to 1.
    action /= 2 * action.std(axis=0)
    outcome = log.residual(log.dynamics)
    changes, hints = {}, {}
    if log.step.any():
        hints["history"] = (log.informed_propensity - log.propensity)[:, free]
        controls = np.hstack([log.context, hints["history"], log.recalled(action, outcome)])
        changes["history"] = _adjusted(log.groups, action, outcome, controls)
    if log.logged is not None:
        hints["propensities"] = action * (1 - _weights(log, log.logged))[:, None]
        top = products(log.groups, hints["propensities"], np.nan_to_num(outcome))
        bottom = products(log.groups, action**2, np.isfinite(outcome))
        changes["propensities"] = jackknife(log.groups, ratio, top, bottom)
    values = np.array([change.value for change in changes.values()])
    effect = Spread(values, np.stack([x.terms for x in changes.values()], axis=1)).largest()
    status = judge(effect, THRESHOLD)
    kind, i, j = np.unravel_index(np.abs(values).argmax(), values.shape)
    remedy, pair = list(changes)[kind], (log.action.names[free[i]], log.outcome.names[j])
    details: dict[str, Estimate] = {name: change.largest() for name, change in changes.items()}
    unseen = " No log rules out a confounder that leaves no trace in it."
    return Check(
        status,
        f"{REMEDIES[remedy]} changes the effect of {pair[0]} on {pair[1]} by {effect.value:.2f} "
        "standard deviations.",
        advise(
            status,
            found="Whoever chose the actions knew something that the state omits. Add it to the "
            "state. Failing that, history may hold part of it, and logged propensities all of it.",
            clear="This covers the last two steps, the first, and running means." + unseen
            if log.logged is None
            else "This covers the history and, if they are right, whatever set the propensities.",
        ),
        effect,
        THRESHOLD,
        log.blame(hints[remedy][:, i] * outcome[:, j] * np.sign(values[kind, i, j]), pair),
        details,
        chart=Chart(
            "Change in the action's effect, by outcome",
            strongest(np.abs(values).max(axis=(0, 1)), log.outcome.names),
        ),
    )


def _weights(log: Evidence, logged: Floats) -> Floats:
    """The chance of the action taken given the state, over its logged chance. 1 where unknown."""
    chances, taken = log.propensity.clip(0, 1), log.action.values
    if taken.shape[1] == 1:
        chances, taken = np.hstack([chances, 1 - chances]), np.hstack([taken, 1 - taken])
    return np.asarray(np.nan_to_num((chances * taken).sum(axis=1) / logged, nan=1))


def _adjusted(groups: Ints, action: Floats, outcome: Floats, controls: Floats) -> Spread:
    """The change in each slope when both residuals are projected off the controls.

    A product of projections is taken over pairs of rows from different groups. That U-statistic
    is unbiased (Robins, Li, Tchetgen and van der Vaart 2008), and its error does not vanish when
    each link of a back door is too weak to learn.
    """
    controls = standardised(controls)
    variances, axes = np.linalg.eigh(controls.T.astype(float) @ controls / len(controls))
    kept = variances > 1e-4
    controls = controls @ (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    both, width = np.hstack([action, np.nan_to_num(outcome)]), action.shape[1]
    links, rows = products(groups, controls, both), sums(groups, np.ones(len(groups)))
    rows = rows[:, None, None]
    known = np.append(np.ones(width), np.isfinite(outcome).mean(axis=0).clip(1e-9))

    def paired(links: Floats) -> Floats:
        return np.asarray(links[:, :, :width].transpose(0, 2, 1) @ links)

    def change(plain: Floats, links: Floats, own: Floats, n: Floats, squares: Floats) -> Floats:
        naive = plain / n / known
        adjusted = naive - (paired(links) - own) / (n**2 - squares) / known
        before, after = (
            ratio(x[:, :, width:], np.diagonal(x, axis1=1, axis2=2)[:, :, None])
            for x in (naive, adjusted)
        )
        return before - after

    plain = products(groups, action, both)
    return jackknife(groups, change, plain, links, paired(links), rows, rows**2)
