"""Does a relabelled goal reveal luck as well as the action?

The goal descends from the next state, a collider of the action and the step's noise. A learner
that conditions on it credits the action with both. The effect is luck / (luck + skill).
"""

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.luck import Parts, counted, modelled
from causalgcrl.auditing.resampling import mean, ratio
from causalgcrl.auditing.results import Check, Status, advise, judge
from causalgcrl.data.relabelling import relabel
from causalgcrl.intervals import Estimate

QUESTION = "Does a relabelled goal reveal luck as well as the action?"
THRESHOLD = 0.10
DETAILS = {
    "shift": "standard deviations nearer its relabelled goal than a second try would land",
    "optimism": "steps too few that a Bellman backup counts to such a goal, at a discount of 0.9",
}
DISCOUNT = 0.9
LONG_FIT, LONG_FIT_ROWS = 4000, 2000


def check(log: Evidence) -> Check:
    """Measure luck's share of what the goal reveals about a step."""
    if log.goal.strategy == "random":
        return Check(
            Status.CLEAR,
            "A goal drawn from the whole log is independent of any one transition.",
            "Such goals carry no luck, but no signal for imitation either: use Bellman backups.",
            Estimate(0.0, 0.0, 0.0),
            THRESHOLD,
            details=dict.fromkeys(DETAILS, Estimate(0.0, 0.0, 0.0)),
        )
    parts = counted(log) or _modelled(log)
    effect = parts.share(log.groups)
    moved = np.sqrt(max(parts.skill[0].mean(), 0) / max(parts.variance, 1e-300))
    summary = (
        f"Luck is {effect.value:.0%} of what the {log.goal.strategy!r} goal reveals about a step. "
        f"The action moves that goal by {moved:.2f} of its standard deviation."
    )
    unsettled = "Log more steps. If you know that the dynamics are deterministic, there is no luck."
    if any(note.message.startswith("Images were left out") for note in log.data.notes):
        effect = effect._replace(low=0.0)
        summary += " Images were left out, so the log cannot tell luck from what they would show."
        unsettled = "Add features of the images to the state."
    elif effect.low <= THRESHOLD < effect.value:
        summary += " Too few steps start alike to tell that from dynamics that are hard to fit."
    status = judge(effect, THRESHOLD)
    details = _optimism(log, parts)
    if status == Status.INCONCLUSIVE:
        details = {name: value._replace(low=min(value.low, 0)) for name, value in details.items()}
    luck, total = np.zeros((2, len(log.rows)))
    luck[parts.used], total[parts.used] = parts.luck[0], parts.luck[0] + parts.skill[0]
    return Check(
        status,
        summary,
        advise(
            status,
            found="Imitating these goals can favour gambles, and Bellman backups on them are "
            "optimistic. Luck alone need not do harm: the report's opening says what it costs.",
            clear="Transitions are close to deterministic in the states and actions logged. "
            "This says nothing of luck too rare to have been seen.",
            otherwise=unsettled,
        ),
        effect,
        THRESHOLD,
        log.blame(luck, log.goal.names[:3]),
        details,
        chart=log.by_step("Luck's share", luck, np.maximum(total, luck)),
    )


def _modelled(log: Evidence) -> Parts:
    """Luck under the usual model or, if that leaves it open, under one that is fitted longer."""
    parts = modelled(log, log.dynamics)
    if judge(parts.share(log.groups), THRESHOLD) != Status.INCONCLUSIVE:
        return parts
    if log.dynamics is log.smooth_dynamics or len(log.rows) < LONG_FIT_ROWS:
        return parts
    return modelled(log, log.smooth_dynamics.refined(LONG_FIT))


def _optimism(log: Evidence, parts: Parts) -> dict[str, Estimate]:
    """What relabelling does to a Bellman backup, against a second draw of the next state.

    A step pays −1 until the goal is hit, and the steps to it are its distance over a usual step.
    """
    if log.goal.tolerance is None:
        return {}
    rows = log.rows[parts.used]
    drawn = relabel(log.data, log.goal.strategy, rows=rows, seed=log.rng())
    here = np.searchsorted(rows, drawn.rows)
    columns = np.isin(log.position.names, log.goal.names)
    places = log.position.values[:, columns]
    unit = np.sqrt(np.nanvar(places, axis=0).sum()) or 1.0

    def distance(one: Floats, other: Floats) -> Floats:
        return np.asarray(np.linalg.norm(np.nan_to_num(one - other), axis=1) / unit)

    reach = np.mean(ratio(log.goal.tolerance, np.nanstd(log.data.achieved, axis=0)))
    stride = max(distance(places[rows], places[rows + 1]).mean(), 1e-9)
    logged, second = (
        distance(x[here][:, columns], places[drawn.goal_rows]) for x in parts.landings
    )
    steps = np.ceil((np.array([logged, second]) - reach).clip(0) / stride)
    costs = (1 - DISCOUNT**steps) / (1 - DISCOUNT)
    groups = log.groups[parts.used[here]]
    return {
        "shift": mean(groups, second - logged).estimate(),
        "optimism": mean(groups, costs[1] - costs[0]).estimate(),
    }
