"""Imitation by a small network: of hindsight goals, or of the behaviour policy itself."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Floats
from causalgcrl.data.history import History
from causalgcrl.data.labels import with_labels
from causalgcrl.data.relabelling import relabel
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.history import Features
from causalgcrl.learners.network import BATCH, Network
from causalgcrl.models.preparing import held_out
from causalgcrl.policies.base import Policy
from causalgcrl.policies.censoring import uncensored
from causalgcrl.policies.neural import NeuralPolicy

MAX_ROWS = 400_000
PASSES = 20
AMBITION = 0.95
"""With no target, the return asked for is this quantile of those logged from the same step."""


@dataclass(eq=False, kw_only=True)
class Cloning(NeuralPolicy):
    """Goal-conditioned behavioural cloning (Ghosh et al. 2021), for any kind of action.

    It imitates the logged action given the state and a goal drawn in hindsight. So luck misleads
    it, as it does `GCRLSL`.

    Parameters
    ----------
    relabel, target, tolerance, radius
        How goals are drawn, and what counts as success, as for `Goal.of`.
    hindsight : bool
        If false, clone the behaviour policy: from the state, the step, recent history and any
        logged goal.
    sampled : bool
        Whether to draw each action, and not take the likeliest.
    updates : int, optional
        The steps of training. By default they grow with the log, from 600 to 12,000.
    seed : int
        Seeds the goals, the network and sampled actions.
    """

    hindsight: bool = True
    updates: int | None = None

    def _fit(self, data: Trajectories) -> None:
        goal, data = self._prepare(data), with_labels(data)
        if self.hindsight:
            data = uncensored(data, goal, self.seed)
        rows = np.sort(self.rng_.permutation(data.decisions)[:MAX_ROWS])
        updates = self.updates or int(np.clip(PASSES * len(rows) // BATCH, 600, 12_000))
        goals: Floats | None
        if self.hindsight:
            copies = 1 if self.relabel in ("final", "return") else min(MAX_ROWS // len(rows), 8)
            drawn = relabel(data, self.relabel, rows=rows, copies=copies, seed=self.rng_)
            rows, goals = drawn.rows, drawn.goals
            if not len(rows):
                raise InputError(f"{data.source} has no {self.relabel!r} goal to learn from.")
            self.features_ = Features(data)
            steps = data.step[rows]
            if goal.kind == "mean_return" and self.relabel == "return":
                order = np.argsort(steps, kind="stable")
                parts = np.split(drawn.goals[order], np.flatnonzero(np.diff(steps[order])) + 1)
                self.ambition_ = np.array([np.quantile(part, AMBITION) for part in parts])
        else:
            logged = self._logged_goals(data) if goal.kind == "logged" else None
            goals = None if logged is None else logged[rows]
            narrow = len(data.state_names) <= 12
            self.features_ = Features(data, step=True, lags=1 if narrow else 0)
        if goals is not None:
            self._see_goals(data, goals)
        inputs, choices = (
            self._logged_inputs(data, rows, goals),
            self.head_.choices(data.actions[rows]),
        )
        # A few passes over a large log cannot overfit much, and stopping early there costs skill.
        held = held_out(data, self.rng_, 8)[rows] & (updates * BATCH > PASSES * len(rows))
        width = 64 if updates < 2000 else 128
        self.network_ = Network(inputs, self.head_.bias, self.rng_, (width, width))
        self.network_.fit(
            inputs,
            choices,
            self.head_.imitation,
            self.rng_,
            held=held,
            weights=None if data.weight is None else data.weight[rows],
            updates=updates,
            rate=0.5 / width,
        )

    def _goals(self, goal: ArrayLike | None, n: int) -> Floats | None:
        assert self.goal_
        if self.goal_encoder_ is None:
            return None
        if self.goal_.kind == "mean_return" and self.relabel != "return":
            return self.schema_.goals(goal, n)
        return Policy._goals(self, goal, n)

    def _current(self, history: History, goals: Floats | None, remaining: int | None) -> Floats:
        if goals is None and self.goal_encoder_ is not None:
            goals = np.full((len(history), 1), self.ambition_[: history.step + 1][-1])
        return super()._current(history, goals, remaining)
