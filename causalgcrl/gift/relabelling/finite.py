"""Small MDPs whose true values are known, on which to show hindsight bias and its repair."""

from __future__ import annotations

from dataclasses import dataclass

import networkx as nx
import numpy as np

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.gift.relabelling.backups import action_values
from causalgcrl.graph.reading.building import build_graph


@dataclass(eq=False)
class FiniteMDP(Simulator[None]):
    """Numbered states and actions. An episode starts in state 0 and ends in an absorbing state.

    The behaviour policy is uniform. The step that reaches `goal` earns 0, and every other -1.
    """

    dynamics: Floats
    """P(next state | state, action), indexed [state, action, next state]."""
    goal: int
    horizon: int

    def __post_init__(self) -> None:
        self.state_names = self.goal_names = ("state",)
        self.action_names = ("action",)
        self.n_actions = self.dynamics.shape[1]

    def start(self, n: int, rng: Rng) -> tuple[Floats, None]:
        return np.zeros((n, 1)), None

    def step(self, history: History, hidden: None, actions: Floats, rng: Rng) -> Transition:
        chances = self.dynamics[history.states[:, -1, 0].astype(int), actions[:, 0].astype(int)]
        states = rng.multinomial(1, chances).argmax(axis=1)
        absorbed = (self.dynamics[states, :, states] == 1).all(axis=1)
        return Transition(states[:, None].astype(float), (states == self.goal) - 1.0, absorbed)

    def behave(self, history: History, hidden: None, rng: Rng) -> tuple[Floats, Floats]:
        choices, n = self.dynamics.shape[1], len(history)
        return rng.integers(choices, size=(n, 1)).astype(float), np.full(n, 1 / choices)

    def graph(self) -> nx.DiGraph[str]:
        return build_graph(["S[t], A[t] -> S[t+1]", "S[t+1] -> R[t]"], horizon=self.horizon + 1)

    def values(
        self, goal: int | None = None, discount: float = 0.9, policy: Ints | None = None
    ) -> Floats:
        """The true Q(state, action), followed by the best actions or by `policy[state]`."""
        states, actions, _ = self.dynamics.shape
        hit = np.arange(states) == (self.goal if goal is None else goal)
        possible = self.dynamics > 0
        return action_values(
            np.argwhere(possible), self.dynamics[possible], hit, actions, discount, policy
        )


def shortcut() -> FiniteMDP:
    """From the start (0), action 0 reaches the goal (2) safely in two steps, by way of state 1.

    Action 1 reaches it in one step with probability 3/4, and otherwise falls into a pit (3).
    """
    start, midway, goal, pit = range(4)
    dynamics = np.zeros((4, 2, 4))
    dynamics[start, 0, midway] = dynamics[[midway, goal], :, goal] = dynamics[pit, :, pit] = 1
    dynamics[start, 1, [goal, pit]] = 3 / 4, 1 / 4
    return FiniteMDP(dynamics, goal, horizon=2)


def frozen_lake(slippery: bool = True) -> FiniteMDP:
    """Gymnasium's 4 × 4 FrozenLake, with its limit of 100 steps."""
    from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

    dynamics = np.zeros((16, 4, 16))
    for state, actions in FrozenLakeEnv(is_slippery=slippery).P.items():
        for action, outcomes in actions.items():
            for chance, following, *_ in outcomes:
                dynamics[state, action, following] += chance
    return FiniteMDP(dynamics, goal=15, horizon=100)
