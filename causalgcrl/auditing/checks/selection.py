"""Has keeping only some episodes distorted which actions the log shows?

In a complete log, action − propensity has mean zero whatever came before. Keeping episodes for
their outcome conditions on a descendant of the action, and breaks that (Theorem 1). The features
that it is tested along are fixed in advance.
"""

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.auditing.basis import standardised
from causalgcrl.auditing.checks.overlap import FORCED, forced_choices, telling_columns
from causalgcrl.auditing.evidence import Evidence, strongest
from causalgcrl.auditing.resampling import Spread, jackknife, products, ratio, sums
from causalgcrl.auditing.results import CannotTellError, Chart, Check, Status, advise, judge
from causalgcrl.errors import brief

QUESTION = "Has keeping only some episodes distorted which actions the log shows?"
THRESHOLD = 0.035
NO_CHOICE = "If those rows offered no choice, mark the others with --eligible."


def check(log: Evidence) -> Check:
    """Measure how far the actions stray from their logged probabilities."""
    if log.logged is None:
        raise CannotTellError(
            "This needs discrete actions and their logged probabilities. Without them, a filtered "
            "log looks like a complete one from a better policy.",
            "Name them with --propensity, or say how episodes were kept in a graph, with --graph.",
            Status.NOT_APPLICABLE,
        )
    groups, known = log.groups, np.isfinite(log.logged)
    if known.mean() < 0.5:
        raise CannotTellError(
            f"Only {known.mean():.0%} of decisions have a propensity between 0 and 1.",
            "Give the probability of the action taken, not a percentage or a logarithm.",
        )
    weights = known * (1.0 if log.data.weight is None else log.data.weight[log.rows])
    gaps = np.nan_to_num(_departures(log, log.logged)) * weights[:, None]
    plain = standardised(np.column_stack([log.state.values, log.step]))
    features = np.column_stack([np.ones(len(plain)), plain, standardised(np.abs(plain))])
    names = ["overall", *log.state.names, "the step"]
    names += [f"the extremes of {name}" for name in names[1:]]

    def strays(gaps: Floats) -> Spread:
        counts = sums(groups, weights)[:, None, None]
        return jackknife(groups, ratio, products(groups, gaps, features), counts)

    means = strays(gaps)
    effect = means.largest()
    status = judge(effect, THRESHOLD)
    if status == Status.FOUND:
        count, forced = forced_choices(log)
        forced &= log.logged <= FORCED
        if count.low > 0 and strays(gaps * ~forced[:, None]).largest().low <= THRESHOLD:
            marks = brief(telling_columns(log, forced)) or "the history"
            raise CannotTellError(
                f"In {forced.mean():.0%} of decisions, which {marks} marks out, only one action is "
                "ever taken, though the propensity allows another. The rest show no selection.",
                NO_CHOICE,
            )
    action, feature = np.unravel_index(np.abs(means.value).argmax(), means.value.shape)
    along = f"along {names[feature]}" if feature else "overall"
    blame = gaps[:, action] * features[:, feature] * np.sign(means.value[action, feature])
    return Check(
        status,
        f"Actions stray from their logged probabilities by up to {effect.value:.3f}: "
        f"{log.action.names[action]}, {along}.",
        advise(
            status,
            found="If some rows offered no choice, mark the others with --eligible. Otherwise "
            "episodes were dropped for their outcome, or the propensities are wrong. More data "
            "will not help; --population-success or --weight can.",
            clear="Selection on the first state, or on outcomes that no action affects, leaves "
            "no trace here.",
        ),
        effect,
        THRESHOLD,
        log.blame(blame, (log.action.names[action], names[feature])[: 1 + bool(feature)]),
        chart=Chart(
            "Mean of (action − propensity) × feature",
            strongest(np.abs(means.value).max(axis=0), names),
        ),
    )


def _departures(log: Evidence, logged: Floats) -> Floats:
    """For each decision and action column, a quantity whose mean is action − propensity.

    With more than two actions the log holds only the taken one's probability p, and
    1{taken} / p − 1 has mean zero. Times the fitted propensity, it is on the same scale.
    """
    taken, logged = log.action.values, logged[:, None]
    if len(log.row_actions.names) == 2:
        return taken - np.where(taken == 1, logged, 1 - logged)
    return np.asarray(log.propensity.clip(0, 1) * (taken / logged - 1))
