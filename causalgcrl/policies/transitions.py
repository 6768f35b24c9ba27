"""The logged steps that a Bellman backup can use, with their endings and weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.goal import Goal
from causalgcrl.data.propensities import taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.models.followup import followed


@dataclass(frozen=True, eq=False)
class Transitions:
    """Steps whose outcome is known. Build it with `of`.

    Parameters
    ----------
    rows : ndarray
        The rows with an action, and either a next state or a terminal flag.
    following : ndarray
        The row of each one's next state. A terminal step without one keeps its own.
    ended : ndarray
        Whether the step ends its episode, whatever the goal.
    weights : ndarray
        The sampling weight over the logged propensity, with a mean of 1. Given the state and the
        action, steps so weighted show the effect of intervening in the whole population.
    horizon : int
        The number of actions in a full episode.
    """

    rows: Ints
    following: Ints
    ended: Bools
    weights: Floats
    horizon: int

    @classmethod
    def of(cls, data: Trajectories, goal: Goal, horizon: int | None = None) -> Transitions:
        """The transitions of a log.

        Parameters
        ----------
        data : Trajectories
            The log.
        goal : Goal
            Tells which episodes ended only because they reached their own desired goal.
        horizon : int, optional
            Later steps are left out. By default it is the longest episode's length.
        """
        flagged, longest = followed(data)
        terminal, horizon = (
            flagged.terminal,
            longest if horizon is None else followed(data, horizon)[1],
        )
        assert terminal is not None
        if goal.strategy == "return":  # The last step's reward counts, with or without its state.
            terminal = terminal | (data.step == horizon - 1)
        rows = np.flatnonzero(data.acted & (data.linked | terminal) & (data.step < horizon))
        if data.weight is not None:
            rows = rows[data.weight[rows] > 0]
        if not len(rows):
            raise InputError(f"{data.source} has no step with an action and a known outcome.")
        following, ended = rows + data.linked[rows], terminal[rows]
        if data.desired is not None and goal.strategy not in ("final", "return"):
            ended &= ~goal.reached(data.achieved[following], data.desired[rows])
        weights = np.ones(len(rows)) if data.weight is None else data.weight[rows]
        if (propensity := taken_propensity(data)) is not None:
            weights = weights / np.nan_to_num(propensity[rows], nan=1)
        return cls(rows, following, ended, weights / weights.mean(), horizon)
