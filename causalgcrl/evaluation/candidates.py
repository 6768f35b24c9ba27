"""The learners that `train` tries, quickest first."""

from collections.abc import Callable
from functools import partial
from typing import Any

from causalgcrl import policies
from causalgcrl.data.goal import Goal
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.policies.base import Policy

CLONES = ("behavior", "behavior-greedy")
MAX_FQI_STEPS = 100
"""Over more steps than this, FQI's backups take long and its errors compound."""


def candidates(
    data: Trajectories,
    goal: Goal,
    options: dict[str, Any],
    horizon: int,
    *,
    only_successes: bool = False,
    minutes: float | None = None,
) -> dict[str, Callable[[], Policy]]:
    """A maker of each learner that suits a log and a goal, by name.

    Parameters
    ----------
    data : Trajectories
        The log.
    goal : Goal
        What counts as success.
    options : dict
        The learners' shared keywords: `relabel`, `target`, `tolerance`, `radius` and `seed`.
    horizon : int
        The steps allowed.
    only_successes : bool
        Whether the log dropped every failure, so that no model of it can be trusted.
    minutes : float, optional
        The most that the slowest learner may take.
    """
    imitate: dict[str, Any] = options | (
        {"relabel": "return"} if goal.kind == "mean_return" else {}
    )
    found: dict[str, Callable[[], Policy]] = {
        "behavior": partial(policies.Cloning, hindsight=False, sampled=True, **options),
        "behavior-greedy": partial(policies.Cloning, hindsight=False, **options),
        "cloning": partial(policies.Cloning, **imitate),
    }
    discrete = data.action_table is not None
    if discrete:
        found["debiased"] = partial(policies.Debiased, **imitate)
    if only_successes:
        if discrete and data.propensity is not None:
            found["from-successes"] = partial(policies.FromSuccesses, **options)
            found["from-successes-history"] = partial(
                policies.FromSuccesses, history=True, **options
            )
        return found
    if discrete and goal.kind != "any" and horizon <= MAX_FQI_STEPS:
        found["fqi"] = partial(policies.FQI, horizon=horizon, **options)
        if horizon > 1:
            found["fqi-history"] = partial(policies.FQI, horizon=horizon, history=True, **options)
    if goal.strategy != "return" and goal.kind != "mean_return" and horizon > 1:
        found["cells"] = partial(policies.CellPlanner, **options)
    found["model-based"] = partial(policies.ModelBased, horizon=horizon, minutes=minutes, **options)
    return found
