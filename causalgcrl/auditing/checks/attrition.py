"""Who leaves before the horizon, on what does that depend, and how far does it move the estimates?

A hindsight learner takes the last state of an episode that was cut short for its outcome. The
effect is the share of such episodes.
"""

import numpy as np

from causalgcrl.arrays import Bools, Ints
from causalgcrl.auditing.basis import standardised
from causalgcrl.auditing.evidence import Evidence, strongest
from causalgcrl.auditing.resampling import jackknife, mean, ratio, share, sums
from causalgcrl.auditing.results import Chart, Check, Status, Where, advise, judge
from causalgcrl.errors import brief
from causalgcrl.intervals import Estimate

QUESTION = "Do episodes stop before they are over?"
THRESHOLD = 0.05
DETAILS = {
    "dependence": "standard deviations between leavers and stayers, in the most telling column",
    "correction": "added to the behaviour policy's logged outcome by allowing for those who left",
}


def check(log: Evidence) -> Check:
    """Measure the share of episodes that are censored."""
    population, data = log.population, log.data
    assert population is not None
    outcomes, groups = population.outcomes[population.main], log.row_groups[data.bounds[:-1]]
    left = outcomes.censored
    effect = share(groups, left)
    if not left.any():
        advice = "Episodes that never reached the log are a matter for the selection check."
        return Check(Status.CLEAR, "No episode is cut short.", advice, Estimate(0, 0, 0), THRESHOLD)
    summary = (
        f"{left.sum():,} of {len(left):,} episodes stop before step {outcomes.lengths.max():,}"
    )
    if data.timeout is not None:
        summary += (
            f", {np.sum(left & (np.bincount(data.episode, data.timeout) > 0)):,} of them flagged"
        )
    if not population.flagged:
        effect = effect._replace(low=0.0)
        summary += ", and no flag says whether they were over"
    dependence, sizes, causes = _dependence(log, outcomes.lengths, left)
    summary += f". Leaving depends on {brief(causes, 3)}." if causes else ". No cause shows."
    corrected = population.behavior[population.main]
    weights = population.selection.weights / population.selection.weights.sum()
    logged = weights @ outcomes.logged
    terms = len(left) * (corrected.influence[0] - weights * (outcomes.logged - logged))
    correction = mean(groups, terms + corrected.value - logged).estimate()
    summary += (
        f" Allowing for that moves the behaviour policy's {population.main} from {logged:.3f} to "
        f"{corrected.value:.3f}."
    )
    status = judge(effect, THRESHOLD)
    commonest = np.argsort(-np.bincount(outcomes.lengths[left]), kind="stable")[:3]
    return Check(
        status,
        summary,
        advise(
            status,
            found="Do not take these episodes' last states or returns for outcomes. evaluate and "
            "train censor them, and assume that the log shows why they left. If they did end for "
            "good, flag them with --terminal; a shorter --horizon keeps more of them whole.",
            clear="Few episodes are cut short, and those are censored.",
            otherwise="Say which episodes were over with --terminal, or cut short with --timeout.",
        ),
        effect,
        THRESHOLD,
        Where(
            tuple(np.intersect1d(commonest, outcomes.lengths[left]).tolist()),
            tuple(causes[:5]),
            tuple(map(data.label, np.flatnonzero(left)[:5].tolist())),
        ),
        {"dependence": dependence, "correction": correction},
        chart=Chart("Leavers against stayers, in standard deviations", sizes),
    )


def _dependence(
    log: Evidence, lengths: Ints, left: Bools
) -> tuple[Estimate, dict[str, float], list[str]]:
    """How leavers differ from all who were still there at that step, as in Cox's score test.

    It gives the largest difference, each column's, and the columns that a max-t test picks out.
    """
    data = log.data
    last, over = data.step == lengths[data.episode] - 1, data.step >= lengths[data.episode]
    leaves = last & left[data.episode]
    rows = np.flatnonzero(leaves | ~(last | over))
    # The state that followed is the latest news of a leaver, if it was logged.
    ahead = data.linked[rows] * (data.linked[leaves].sum() > leaves.sum() / 2)
    blocks = (
        log.position.values[rows + ahead],
        log.row_actions.values[rows],
        log.reward.values[rows],
    )
    names = log.position.names + log.row_actions.names + log.reward.names
    values, step, leaves = (
        standardised(np.nan_to_num(np.hstack(blocks))),
        data.step[rows],
        leaves[rows],
    )
    steps = step.max(initial=0) + 1
    at_risk = np.bincount(step, minlength=steps)
    hazard = ratio(np.bincount(step, leaves, steps), at_risk)
    values = values - ratio(sums(step, values, steps), at_risk[:, None]).astype(np.float32)[step]
    scores = values * (leaves - hazard[step]).astype(np.float32)[:, None]
    groups = log.row_groups[rows]
    gaps = jackknife(groups, ratio, sums(groups, scores), sums(groups, leaves[:, None]))
    sure = np.abs(gaps.value) > gaps.critical() * gaps.error
    causes = [name for name, size in strongest(gaps.value * sure, names).items() if size]
    return gaps.largest(), strongest(gaps.value, names), causes
