"""Show a policy the histories that a log holds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories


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
