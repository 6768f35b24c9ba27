"""Q-learning on a relabelled buffer, with importance weights that undo the relabelling's bias.

Let m(g | s, a, s') be how often the buffer pairs a transition with the goal g. Its rows for g then
follow P(s' | s, a) m(g | s, a, s') / m(g | s, a), not the dynamics. As in USHER [1], the weight

    w = m(g | s, a) / m(g | s, a, s')

restores them. It must be finite: a fall into the pit is never relabelled with the goal, so every
transition also keeps the goals that were really wanted. USHER learns m by temporal differences.
Here states are discrete and m is counted, so the weighted rows have exactly the log's frequencies.

References
----------
.. [1] Schramm, Deng, Granados and Boularias (2022). USHER: unbiased sampling for hindsight
   experience replay. CoRL.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.relabelling import Strategy, relabel
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.finite import TransitionTable
from causalgcrl.errors import InputError, brief
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.policies.base import Policy

MAX_CELLS = 20_000_000
"""The most distinct transitions times target goals."""


@dataclass(eq=False, kw_only=True)
class HindsightQ(Policy):
    """Tabular Q-learning with hindsight experience replay.

    The step that reaches the goal earns 1 and ends the task, as in `FiniteMDP`. Under GIFT's
    reward of 0 for a hit and -1 for a miss, each value q would be (q - 1) / (1 - discount).

    Parameters
    ----------
    relabel : {"future", "final", "episode", "random"}
        How hindsight goals are drawn.
    copies : int
        How many of them each transition gets, beside its one original goal.
    repair : bool
        Whether to weight the rows. Without that, this is plain relabelling.
    targets : array-like, optional
        The goals to learn, which share the original goal equally. By default they are the log's
        desired goals, or else all that it achieves.
    tolerance : float
        How near counts, in the goal columns' own units.
    discount : float
        What each step of delay leaves of a value.
    seed : int
        Fixes the hindsight goals.

    Attributes
    ----------
    targets_ : ndarray of shape (targets, goal columns)
        The goals learned, with labels as codes.
    q_ : ndarray of shape (targets, states, actions)
        The values, with states as `states_` numbers them.
    """

    relabel: Strategy = "future"
    copies: int = 4
    repair: bool = True
    targets: ArrayLike | None = None
    tolerance: float = 0.0
    discount: float = 0.9
    seed: int = 0

    def _fit(self, data: Trajectories) -> None:
        if self.relabel == "return" or self.copies < 0:
            raise InputError("HindsightQ needs states as goals, and 0 or more copies.")
        known = np.isfinite(np.hstack([data.states, data.achieved])).all(axis=1)
        rows = data.transitions[known[data.transitions] & known[data.transitions + 1]]
        if not len(rows) or ((data.states[known] % 1).any() and not recur(data.states)):
            raise InputError(
                f"HindsightQ needs transitions between discrete states: {data.source}."
            )
        self.targets_ = self._targets(data)
        only = self.targets_[0] if len(self.targets_) == 1 else None
        goal = Goal.of(data, self.relabel, tolerance=self.tolerance)
        self.goal_ = replace(goal, kind="any" if only is None else "target", target=only)
        self.states_ = StateIndex(data.states[known])
        state = self.states_(data.states)
        achieved = np.full((len(self.states_), len(data.goal_names)), np.nan)
        achieved[state[known]] = data.achieved[known]
        if (achieved[state[known]] != data.achieved[known]).any():
            raise InputError("HindsightQ needs the achieved goal to be a part of the state.")

        steps = np.column_stack([state[rows], data.action_codes[rows], state[rows + 1]])
        _, first, kinds, counts = np.unique(
            StateIndex(steps)(steps), return_index=True, return_inverse=True, return_counts=True
        )
        if len(first) * len(self.targets_) > MAX_CELLS:
            raise InputError(f"The table would pass {MAX_CELLS:,} cells. Name fewer targets.")
        triples, shape = steps[first], (len(self.states_), len(self.actions_))
        drawn = relabel(data, self.relabel, rows=rows, copies=self.copies, seed=self.seed)
        drawn_kinds, drawn_states = kinds[np.searchsorted(rows, drawn.rows)], state[drawn.goal_rows]
        self.q_ = np.empty((len(self.targets_), *shape))
        for q, target in zip(self.q_, self.targets_, strict=True):
            hit = goal.reached(achieved, target)
            hindsight = np.bincount(drawn_kinds[hit[drawn_states]], minlength=len(counts))
            mass = counts / len(self.targets_) + hindsight
            if self.repair:
                mass *= _weights(triples[:, 0] * shape[1] + triples[:, 1], counts, mass)
            q[:] = TransitionTable.counted(shape, triples, mass).values(hit, self.discount)

    def values(self, states: ArrayLike, goal: ArrayLike | None = None) -> Floats:
        """Q for each state and action. A state that the log never showed has the value 0.

        Parameters
        ----------
        states : array-like
            One state or several, as the log spelled them.
        goal : array-like, optional
            One of the targets, or one for each state. With a single target it may be left out.
        """
        self._need_fit()
        names = self.schema_.state_names
        coded = self.schema_.encode(np.reshape(np.asarray(states), (-1, len(names))), names)
        return self._values(coded, self._goals(goal, len(coded)))

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        assert allowed is not None and self.schema_.action_table is not None
        scores = np.where(allowed, self._values(history.states[:, -1], goals), -np.inf)
        return np.asarray(self.schema_.action_table[scores.argmax(axis=1)])

    def _values(self, states: Floats, goals: Floats | None) -> Floats:
        assert goals is not None
        index = StateIndex(self.targets_)
        target = np.append(np.argsort(index(self.targets_)), -1)[index(goals)]
        if (target < 0).any():
            unknown = self.schema_.decode(goals[target < 0][0], self.schema_.goal_names)
            raise InputError(f"{brief(unknown)} is not among the targets. Fit it as one.")
        return np.asarray(self.q_[target, self.states_(states)])

    def _targets(self, data: Trajectories) -> Floats:
        goals = data.achieved if data.desired is None else data.desired
        if self.targets is not None:
            given, names = np.asarray(self.targets), data.goal_names
            if not given.size or given.size % len(names):
                raise InputError(f"Each target needs a value for each of {names}.")
            goals = self.schema_.encode(given.reshape(-1, len(names)), names, strict=True)
        goals = goals[np.isfinite(goals).all(axis=1)]
        first = np.unique(StateIndex(goals)(goals), return_index=True)[1]
        return np.unique(goals[first], axis=0)


def _weights(pair: Ints, counts: Ints, mass: Floats) -> Floats:
    """m(g | s, a) / m(g | s, a, s') for one goal and each distinct transition."""
    pooled = np.bincount(pair, mass)[pair] / np.bincount(pair, counts)[pair]
    return np.asarray(pooled / (mass / counts))
