"""A shortcut with continuous states and actions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Bools, Floats, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.simulator import Simulator, Transition

if TYPE_CHECKING:
    import networkx as nx


class Ledge(Simulator[None]):
    """A walk along a line, from about 0 to within 0.2 of 1, where each step earns 1.

    An action from 0 to 1 strides from -0.25 to 1.25. Two short strides arrive safely. One longer
    than 0.7 can arrive at once, but one time in four it falls to -2, and never leaves. The
    behaviour policy is uniform.
    """

    horizon = 4
    state_names = goal_names = ("position",)
    action_names = ("effort",)
    goal, tolerance, pit, longest_safe = 1.0, 0.2, -2.0, 0.7

    @staticmethod
    def strides(actions: Floats) -> Floats:
        """How far each action moves, before noise."""
        return 1.5 * actions - 0.25

    def start(self, n: int, rng: Rng) -> tuple[Floats, None]:
        return rng.uniform(-0.1, 0.1, (n, 1)), None

    def step(self, history: History, hidden: None, actions: Floats, rng: Rng) -> Transition:
        here, strides = history.states[:, -1], self.strides(actions)
        falls = (strides > self.longest_safe) & (rng.random(here.shape) < 1 / 4)
        ahead = here + strides + rng.normal(0, 0.02, here.shape)
        states = np.where(falls | (here == self.pit), self.pit, ahead)
        return Transition(states, (np.abs(states[:, 0] - self.goal) <= self.tolerance) * 1.0)

    def behave(self, history: History, hidden: None, rng: Rng) -> tuple[Floats, None]:
        return rng.random((len(history), 1)), None

    def succeeded(self, rewards: Floats) -> Bools:
        return np.asarray(rewards.any(axis=1))

    def graph(self) -> nx.DiGraph[str]:
        from causalgcrl.graph.reading.building import build_graph

        return build_graph(["S[t], A[t] -> S[t+1]", "S[t+1] -> R[t]"], horizon=self.horizon + 1)
