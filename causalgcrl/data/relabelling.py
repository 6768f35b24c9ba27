"""Hindsight relabelling: pair each step with a goal that the log went on to achieve.

The strategies are those of Andrychowicz et al. (2017), *Hindsight experience replay*, and the
return-to-go of return-conditioned learners. `future` draws among the states after the action,
the next one included, and `episode` among all but the episode's first.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, suggest

Strategy = Literal["final", "future", "episode", "random", "return"]


@dataclass(frozen=True, slots=True, eq=False)
class Relabelled:
    """Rows of a log, each with a hindsight goal.

    Parameters
    ----------
    rows : ndarray
        The rows.
    goals : ndarray of shape (rows, goal columns)
        Their goals, with labels as codes.
    goal_rows : ndarray
        The row that achieved each goal; for `return`, the episode's last.
    success : ndarray
        Whether the step lands on its goal. In a task that stops there, it ends the episode.
    """

    rows: Ints
    goals: Floats
    goal_rows: Ints
    success: Bools


def relabel(
    data: Trajectories,
    strategy: Strategy = "future",
    *,
    rows: Ints | None = None,
    copies: int = 1,
    radius: float = 0.0,
    seed: int | Rng = 0,
) -> Relabelled:
    """Draw plain hindsight goals, which favour lucky steps. `causalgcrl.relabel` repairs that.

    A row with no goal to draw, such as a last step whose outcome was not logged, is left out.

    Parameters
    ----------
    data : Trajectories
        The log.
    strategy : {"future", "final", "episode", "random", "return"}
        Where the goals come from.
    rows : ndarray, optional
        The rows to pair. By default, all with an action.
    copies : int
        How many goals each gets.
    radius : float
        A step succeeds if its next state is within this Euclidean distance of the goal.
    seed : int or numpy.random.Generator
        Fixes the draws.
    """
    from causalgcrl.data.goal import Goal  # That module needs `Strategy`.

    rows = np.repeat(np.flatnonzero(data.acted) if rows is None else rows, copies)
    if strategy == "return":
        last = data.bounds[data.episode[rows] + 1] - 1
        goals = _returns_to_go(data)[rows]
        return Relabelled(rows, goals, last, np.zeros(len(rows), dtype=bool))
    pool, low, high = _candidates(data, strategy, rows)
    some = low < high
    rows, chosen = rows[some], pool[np.random.default_rng(seed).integers(low[some], high[some])]
    goals = data.achieved[chosen]
    tolerance = np.full(goals.shape[1], max(radius, 1e-9) / np.sqrt(goals.shape[1]))
    goal = Goal(strategy, "any", data.goal_names, None, tolerance, "reaching the hindsight goal")
    reached = goal.reached(data.achieved[rows + data.linked[rows]], goals)
    return Relabelled(rows, goals, chosen, data.linked[rows] & reached)


def expected_goals(
    data: Trajectories, strategy: Strategy, features: Floats | None = None
) -> Floats:
    """For every row, the mean of the goals that `relabel` could draw for it, or NaN if none.

    Parameters
    ----------
    data : Trajectories
        The log.
    strategy : str
        Where the goals come from.
    features : ndarray, optional
        A row of numbers for each row's achieved goal, to average in its place.
    """
    if strategy == "return":
        return _returns_to_go(data)
    pool, low, high = _candidates(data, strategy, np.arange(len(data)))
    values = (data.achieved if features is None else features)[pool]
    # Every slice runs to its group's end. Summing within groups keeps an absurd value in its own.
    groups = np.zeros_like(pool) if strategy == "random" else data.episode[pool]
    totals = np.vstack([_sums_to_end(values, groups), np.zeros(values.shape[1])])
    return np.asarray(totals[low] / np.where(low < high, high - low, np.nan)[:, None])


def _candidates(data: Trajectories, strategy: Strategy, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """The rows whose goal is known, and the slice of them that each of `rows` draws from."""
    if strategy not in get_args(Strategy):
        raise InputError(
            f"Unknown relabelling {strategy!r}. {suggest(strategy, get_args(Strategy))}"
        )
    pool = np.flatnonzero(np.isfinite(data.achieved).all(axis=1) & (data.step > 0))
    if strategy == "random":
        return pool, np.zeros_like(rows), np.full_like(rows, len(pool))
    start, end = data.bounds[data.episode[rows]], data.bounds[data.episode[rows] + 1]
    low = np.searchsorted(pool, start if strategy == "episode" else rows + 1)
    high = np.searchsorted(pool, end)
    return pool, np.maximum(low, high - 1) if strategy == "final" else low, high


def _returns_to_go(data: Trajectories) -> Floats:
    """The sum of the logged rewards from each row to its episode's end, as a column."""
    if data.rewards is None:
        raise InputError(f"{data.source} has no rewards to relabel by. Name them with --reward.")
    return _sums_to_end(np.where(np.isfinite(data.rewards), data.rewards, 0)[:, None], data.episode)


def _sums_to_end(values: Floats, groups: Ints) -> Floats:
    """Each row plus all the later rows of its group."""
    import pandas as pd

    backwards = pd.DataFrame(values[::-1], dtype=float).groupby(groups[::-1], sort=False)
    return np.array(backwards.cumsum(skipna=False), dtype=float)[::-1]
