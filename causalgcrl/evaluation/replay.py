"""Show a policy the histories that a log holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.actors import Act
from causalgcrl.models.dynamics import FittedModel
from causalgcrl.models.followup import lengths

DISAGREES = 0.05
"""The weight of a step in which the policy would have acted quite otherwise."""


def logged_histories(
    data: Trajectories, goal: Goal, targets: Floats | None, lengths: Ints, every: int = 1
) -> Iterator[tuple[Ints, Ints, History, Any]]:
    """From the last step back: the episodes that took it, its rows, their pasts and their goals.

    `targets` has a row for each of the log's. Under `return` a goal is the return still to come.
    """
    states, actions = data.padded(data.states), data.padded(data.actions)
    earned = np.zeros(states.shape[:2])
    if goal.strategy == "return" and data.rewards is not None:
        earned[:, 1:] = np.nancumsum(data.padded(data.rewards), axis=1)[:, :-1]
    for step in reversed(range(0, lengths.max(), every)):
        some = np.flatnonzero(lengths > step)
        rows = data.bounds[some] + step
        past = History(states[some, : step + 1], actions[some, :step])
        asked = None if targets is None else np.nan_to_num(targets[rows]) - earned[some, step, None]
        yield some, rows, past, asked


def agreement(model: FittedModel, targets: Floats | None, act: Act) -> Floats:
    """How like the policy's own choice each logged action is, from `DISAGREES` to 1.

    A policy may know something of a history that the model has missed. The steps in which the log
    did as the policy would then went better than predicted, and their luck makes up for it.
    """
    data, encode = model.data, model.features.action
    chosen, length = data.actions.copy(), lengths(data)
    group = np.log2(length.max() / length.clip(1)) // 3  # Like lengths keep the padding small.
    for some in group == np.unique(group)[:, None]:
        kept = np.flatnonzero(some[data.episode])
        aims = None if targets is None else targets[kept]
        for _, rows, past, asked in logged_histories(
            data.select(some), model.goal, aims, length[some]
        ):
            chosen[kept[rows]] = act(past, asked, model.horizon - past.step)
    gaps = np.where(model.forced[:, None], 0, encode(chosen) - encode(data.actions))
    return np.asarray(np.maximum(np.exp(-2 * np.square(gaps).sum(axis=1)), DISAGREES))
