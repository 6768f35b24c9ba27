"""How long each episode was followed, and whether it ended or was cut short."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from causalgcrl.arrays import Bools, Ints
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.states import StateIndex, recur

MAX_HORIZON = 100_000
NEIGHBOURS = 5


def steps(data: Trajectories) -> Bools:
    """The rows that begin a step: those with an action, and follow-up visits without one."""
    return np.asarray(data.acted | (np.diff(data.episode, append=-1) == 0))


def lengths(data: Trajectories) -> Ints:
    """How many steps each episode logs."""
    return np.bincount(data.episode[steps(data)], minlength=data.n_episodes)


def terminated(data: Trajectories) -> Bools:
    """Whether each episode ends for good, in a log that `followed` returned."""
    assert data.terminal is not None
    return np.bincount(data.episode, data.terminal) > 0


def followed(data: Trajectories, horizon: int | None = None) -> tuple[Trajectories, int]:
    """The log up to the horizon with its terminal flags set, and that horizon.

    In a log with no flags at all, a state in which episodes always end is terminal.
    """
    if horizon is not None and not (isinstance(horizon, Integral) and 0 < horizon <= MAX_HORIZON):
        raise InputError(f"The horizon is {horizon!r}. Give 1 to {MAX_HORIZON:,} steps.")
    if data.terminal is None:
        flags = np.zeros(len(data), dtype=bool) if data.timeout is not None else _always_ends(data)
        data = replace(data, terminal=flags)
    longest = int(lengths(data).max())
    if horizon is None or horizon >= longest:
        return data, horizon or longest
    keep, last = data.step <= horizon, data.step[data.step <= horizon] == horizon
    columns = {field.name: getattr(data, field.name) for field in fields(data)}
    cut: dict[str, Any] = {k: v[keep] for k, v in columns.items() if isinstance(v, np.ndarray)}
    for name in cut.keys() & {"actions", "rewards", "propensity", "linked", "terminal", "timeout"}:
        cut[name][last] = False if cut[name].dtype == bool else np.nan
    return replace(data, **cut), horizon


def _always_ends(data: Trajectories) -> Bools:
    """The steps that end an episode early, where all the most similar steps do so too."""
    length, flags = lengths(data), np.zeros(len(data), dtype=bool)
    early = np.flatnonzero((length < length.max()) & (length > 0))
    if not len(early):
        return flags
    ends = data.bounds[1:][early] - 1
    goes_on = np.diff(data.episode, append=-1) == 0
    states = carried(data.states, data.episode)
    if recur(states):
        state = StateIndex(states)(states)
        never_left = np.bincount(state, goes_on) == 0
        always = (never_left & (np.bincount(state) > 1))[state[ends]]
    else:
        points = Encoder(states, data.state_names, data.categories)(states)
        pool = np.union1d(np.flatnonzero(goes_on), ends)
        pool = pool[:: max(len(pool) // 100_000, 1)]
        near = KDTree(points[pool]).query(points[ends], min(NEIGHBOURS + 1, len(pool)), eps=1)[1]
        # Along the edge of a terminal region, about half of a state's neighbours lie outside it.
        share = (~goes_on[pool[near.reshape(len(ends), -1)[:, 1:]]]).mean(axis=1)
        chance = len(ends) / (len(ends) + goes_on.sum())  # The share if episodes end at random.
        share = (share - chance) / (1 - chance)
        always = (share > 0.5) | (share.mean() > 1 / 3)
    flags[data.bounds[early[always]] + length[early[always]] - 1] = True
    return flags
