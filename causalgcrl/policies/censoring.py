"""Futures for the episodes that were cut short, so that hindsight takes no dropout for an outcome.

This is Efron's (1967) redistribution to the right, by nearest-neighbour imputation: an episode
that leaves goes on as the most similar one that stayed. It assumes that the state and the latest
actions hold all that made an episode leave.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.history import Features
from causalgcrl.models.followup import followed, terminated

FOLLOWED = 0.1
"""No episode is continued past the step at which only this share is still followed, which is
where Pocock, Clayton and Altman (2002) stop a survival curve."""
MAX_VALUES = 250_000
"""Where a step's donors hold more values than this, a sample of them is searched."""


def uncensored(data: Trajectories, goal: Goal, seed: int) -> Trajectories:
    """The log with each censored episode continued, by rows that are marked as no choice.

    Parameters
    ----------
    data : Trajectories
        The log. It is returned as it is if no episode was cut short.
    goal : Goal
        In a log without flags, an episode that stops at its desired goal has ended.
    seed : int
        Fixes the choice among equally similar episodes.
    """
    known = data.acted | np.isfinite(data.states).any(axis=1) | (data.step == 0)
    last = np.maximum.reduceat(np.arange(len(data)) * known, data.bounds[:-1])
    cut = data.step[last] < data.step[last].max()
    if cut.any():
        cut &= ~terminated(followed(data)[0])
    unflagged = data.terminal is None and data.timeout is None
    if unflagged and data.desired is not None and goal.tolerance is not None:
        cut &= ~goal.reached(data.achieved[last], data.desired[last])
    if not cut.any():
        return data
    goes_on = np.arange(len(data)) < last[data.episode]
    leavers, donors = _donors(data, last[cut], goes_on, np.random.default_rng(seed))
    return _continued(data, leavers, donors, goes_on) if len(leavers) else data


def _donors(data: Trajectories, ends: Ints, goes_on: Bools, rng: Rng) -> tuple[Ints, Ints]:
    """Some of the `ends`, and for each the most similar row of the same step that goes on."""
    leaving = np.bincount(data.step[ends], minlength=data.step.max() + 1)
    staying = np.bincount(data.step, goes_on)
    followed_share = np.cumprod(staying / np.maximum(staying + leaving, 1))
    leavers = ends[followed_share[data.step[ends]] >= FOLLOWED]
    features = Features(data, lags=1)
    blocks, taken = features.blocks(data), features.action(data.actions)
    # A little noise picks at random among rows that are alike.
    before = np.hstack([blocks["state"], blocks["action 1"], 1e-4 * rng.random((len(data), 1))])
    weight = np.ones(len(data)) if data.weight is None else data.weight
    donors = np.empty_like(leavers)
    for step, acted in np.unique(np.column_stack([data.step, data.acted])[leavers], axis=0):
        stayers = data.bounds[:-1][np.diff(data.bounds) > step] + step
        stayers = stayers[goes_on[stayers]]
        chances = weight[stayers] / weight[stayers].sum()
        size = min(len(stayers), MAX_VALUES // before.shape[1] + 1)
        pool = rng.choice(stayers, size, replace=data.weight is not None, p=chances)
        asking = (data.step[leavers] == step) & (data.acted[leavers] == acted)
        offered, wanted = (
            np.hstack([before[x], acted * taken[x]]) for x in (pool, leavers[asking])
        )
        donors[asking] = pool[KDTree(offered).query(wanted)[1]]
    return leavers, donors


def _continued(data: Trajectories, leavers: Ints, donors: Ints, goes_on: Bools) -> Trajectories:
    """The log in which each leaver is followed by its donor's next row, and so on to an end."""
    following = np.where(goes_on, np.arange(len(data)) + 1, -1)
    following[leavers] = donors + 1
    visited, owners = [data.bounds[:-1]], [np.arange(data.n_episodes)]
    while (more := following[visited[-1]] >= 0).any():
        visited.append(following[visited[-1][more]])
        owners.append(owners[-1][more])
    order = np.argsort(np.concatenate(owners), kind="stable")
    rows, episode = np.concatenate(visited)[order], np.concatenate(owners)[order]

    columns = {field.name: getattr(data, field.name) for field in fields(data)}
    columns["eligible"] = np.ones(len(data), bool) if data.eligible is None else data.eligible
    if data.rewards is not None:
        rewards: Floats = data.rewards.copy()
        unpaid = np.isnan(rewards[leavers])
        rewards[leavers[unpaid]] = rewards[donors[unpaid]]
        columns["rewards"] = rewards
    laid: dict[str, Any] = {k: v[rows] for k, v in columns.items() if isinstance(v, np.ndarray)}
    laid["eligible"] &= laid["episode"] == episode
    if data.weight is not None:
        laid["weight"] = data.weight[data.bounds[episode]]
    laid["episode"] = episode
    return replace(data, **laid)
