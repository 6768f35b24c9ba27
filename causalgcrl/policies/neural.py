"""What the policies that are one small network share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal, Target, returns
from causalgcrl.data.history import History
from causalgcrl.data.relabelling import Strategy, expected_goals
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.history import Features
from causalgcrl.learners.network import Network
from causalgcrl.policies.base import Policy
from causalgcrl.policies.heads import head_for, masked


@dataclass(eq=False, kw_only=True)
class NeuralPolicy(Policy):
    """Feeds some blocks of features, and any goal that varies, to a network. It needs no torch."""

    relabel: Strategy = "future"
    target: Target | None = None
    tolerance: float | None = None
    radius: float | None = None
    sampled: bool = False
    seed: int = 0

    def _prepare(self, data: Trajectories) -> Goal:
        if not len(data.decisions):
            raise InputError(f"{data.source} has no chosen action to learn from.")
        self.rng_: Rng = np.random.default_rng(self.seed)
        self.goal_ = Goal.of(
            data, self.relabel, self.target, tolerance=self.tolerance, radius=self.radius
        )
        self.head_ = head_for(self.schema_, data.actions[data.acted])
        self.goal_encoder_: Encoder | None = None
        self.features_: Features
        self.network_: Network
        return self.goal_

    def _see_goals(self, data: Trajectories, goals: Floats) -> None:
        """Make the goal an input, on the scale of these examples, and find it among the states."""
        assert self.goal_
        self.goal_encoder_ = Encoder(goals, self.goal_.names, data.categories)
        shown = [
            j
            for achieved in data.achieved.T
            for j in np.flatnonzero(
                np.isclose(data.states[:2000].T, achieved[:2000], equal_nan=True).all(axis=1)
            )[:1]
        ]
        scored = self.goal_.strategy != "return" and len(shown) == len(data.goal_names)
        self.goal_columns_ = np.array(shown, dtype=int) if scored else None

    def _inputs(self, features: Floats, states: Floats, goals: Floats | None) -> Floats:
        """The features, the goal, and how far off it is, which is magnified near the goal."""
        if self.goal_encoder_ is None or goals is None:
            return features
        blocks = [features, self.goal_encoder_(goals)]
        if self.goal_columns_ is not None:
            now = self.goal_encoder_(states[:, self.goal_columns_])
            blocks.append(np.arcsinh(4 * (blocks[1] - now)))
        return np.hstack(blocks)

    def _logged_inputs(self, data: Trajectories, rows: Ints, goals: Floats | None) -> Floats:
        return self._inputs(self.features_.of_log(data, rows), data.states[rows], goals)

    def _logged_goals(self, data: Trajectories) -> Floats | None:
        """What each row was asked for, if that varies: its own goal, or the return to come."""
        assert self.goal_
        targets = self.goal_.targets(data)
        if targets is not None and self.goal_.strategy == "return":
            return np.asarray(
                targets - returns(data)[data.episode, None] + expected_goals(data, "return")
            )
        return (
            carried(targets, data.episode)
            if targets is not None and self.goal_.kind == "logged"
            else None
        )

    def _goals(self, goal: ArrayLike | None, n: int) -> Floats | None:
        assert self.goal_
        if self.goal_encoder_ is not None:
            return super()._goals(goal, n)
        if self.goal_.kind == "target" and not self.goal_.reached(super()._goals(goal, n)).all():  # type: ignore[arg-type]
            raise InputError(
                f"This policy was fitted for {self.goal_.text}. Fit another for a different goal."
            )
        return None

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        outputs = masked(self.network_(self._current(history, goals, remaining)), allowed)
        return self.head_.actions(self.head_.choose(outputs, self.rng_ if self.sampled else None))

    def _current(self, history: History, goals: Floats | None, remaining: int | None) -> Floats:
        return self._inputs(self.features_.of_history(history), history.states[:, -1], goals)
