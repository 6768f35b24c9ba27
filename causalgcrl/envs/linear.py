"""CG1 and IG1, the linear environments in appendix C of Malenica and Murphy.

An episode has seven states and six binary actions. The paper omits the behaviour policy and the
reward's threshold, so their defaults are our choice. Its σ and 0.2 are read as standard deviations.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Bools, Floats, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.rollouts import Episodes, rollout
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

MAX_SIGMA = 1000


@dataclass(frozen=True)
class LinearSimulator(Simulator[Floats]):
    """A state with Gaussian noise, rewarded when it is high. `Hidden` is each episode's ε."""

    sigma: float = 0.1
    behavior: tuple[float, float, float] = (0.0, 0.5, 0.5)
    threshold: float | None = None

    horizon = 6
    n_actions = 2
    state_names = goal_names = ("S",)
    action_names = ("A",)
    judged = slice(-1, None)

    def __post_init__(self) -> None:
        object.__setattr__(self, "behavior", tuple(self.behavior))
        if not 0 <= self.sigma <= MAX_SIGMA:
            raise InputError(f"sigma is {self.sigma}. Give a number from 0 to {MAX_SIGMA}.")
        if len(self.behavior) != 3 or not np.isfinite(self.behavior).all():
            raise InputError(
                f"behavior is {self.behavior}. Give three numbers: the intercept, and the weights "
                "of the state and of the last action."
            )
        if not np.isfinite(self.threshold or 0):
            raise InputError(f"threshold is {self.threshold}. Give a finite number.")

    @property
    @abstractmethod
    def goal(self) -> Floats:
        """The final state that the paper asks of GCRL-SL."""

    @abstractmethod
    def mean(self, t: int, state: Floats, action: Floats | float, epsilon: Floats) -> Floats:
        """The expected next state after an action at step t, counted from 0."""

    @abstractmethod
    def epsilon(self, first: Floats) -> Floats:
        """The ε of episodes that began at these states."""

    @property
    def cutoff(self) -> float:
        """The threshold in force."""
        return _third_quartile(self) if self.threshold is None else self.threshold

    def step(self, history: History, hidden: Floats, actions: Floats, rng: Rng) -> Transition:
        states = history.states[:, -1].copy()
        mean = self.mean(history.step, states[:, 0], actions[:, 0], hidden)
        states[:, 0] = mean + self.sigma * rng.standard_normal(len(mean))
        return Transition(states, (states[:, 0] > self.cutoff).astype(float))

    def behave(self, history: History, hidden: Floats, rng: Rng) -> tuple[Floats, Floats]:
        intercept, on_state, on_action = self.behavior
        last = history.actions[:, -1, 0] if history.step else 0
        logit = intercept + on_state * history.states[:, -1, 0] + on_action * last
        chance = (1 + np.tanh(logit / 2)) / 2
        acts = rng.random(len(chance)) < chance
        return acts[:, None].astype(float), np.where(acts, chance, 1 - chance)

    def succeeded(self, rewards: Floats) -> Bools:
        return rewards[:, -1] > 0

    def returns(self, episodes: Episodes[Floats]) -> Floats:
        """Each episode's return: its logged rewards, and that of the first state."""
        return np.asarray((episodes.history.states[:, :, 0] > self.cutoff).sum(axis=1), dtype=float)

    def graph(self) -> nx.DiGraph[str]:
        """As in a log, R[t] is earned by S[t+1], and no action follows the last state."""
        from causalgcrl.graph.reading.building import build_graph

        drivers = compress(["S[t] -> A[t]", "A[t] -> A[t+1]"], self.behavior[1:])
        edges = ["S[t], A[t] -> S[t+1]", "S[t+1] -> R[t]", *drivers]
        graph = build_graph(edges, horizon=self.horizon + 1)
        graph.remove_nodes_from([f"A[{self.horizon + 1}]", f"R[{self.horizon + 1}]"])
        return graph


@dataclass(frozen=True)
class CG1(LinearSimulator):
    """The complete graph (C.1): acting lowers the second and third states, and raises the rest.

    Parameters
    ----------
    sigma : float
        The standard deviation of each step's noise.
    behavior : tuple of float
        (b₀, b₁, b₂) in P(Aₜ = 1) = expit(b₀ + b₁ Sₜ + b₂ Aₜ₋₁), with A₀ = 0.
    threshold : float, optional
        A state above this earns 1. By default, the behaviour policy's third quartile of S₇.
    """

    @property
    def goal(self) -> Floats:
        return np.array([0.7])

    def start(self, n: int, rng: Rng) -> tuple[Floats, Floats]:
        return self.sigma * rng.standard_normal((n, 1)), np.zeros(n)

    def mean(self, t: int, state: Floats, action: Floats | float, epsilon: Floats) -> Floats:
        return 0.4 * state + (-0.7 if t < 2 else 0.4) * action

    def epsilon(self, first: Floats) -> Floats:
        return np.zeros_like(first)


@dataclass(frozen=True)
class IG1(LinearSimulator):
    """The incomplete graph (C.2): a hidden ε raises every state, and acting lowers the next.

    Parameters
    ----------
    sigma, behavior, threshold
        As in `CG1`.
    reveal : bool
        Whether to log ε as a second state column.
    """

    reveal: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reveal:
            object.__setattr__(self, "state_names", ("S", "epsilon"))

    @property
    def goal(self) -> Floats:
        return np.array([2.4])

    def start(self, n: int, rng: Rng) -> tuple[Floats, Floats]:
        epsilon = rng.normal(1, 0.2, n)
        return np.column_stack([0.8 * epsilon, epsilon])[:, : len(self.state_names)], epsilon

    def mean(self, t: int, state: Floats, action: Floats | float, epsilon: Floats) -> Floats:
        return -0.9 * state - 0.9 * action + 5 * epsilon

    def epsilon(self, first: Floats) -> Floats:
        return first / 0.8

    def graph(self) -> nx.DiGraph[str]:
        graph = super().graph()
        if not self.reveal:
            graph.add_node("epsilon", latent=True)
            graph.add_edges_from(("epsilon", f"S[{t + 1}]") for t in range(self.horizon + 1))
        return graph


LINEAR: dict[str, type[LinearSimulator]] = {"cg1": CG1, "ig1": IG1}


@lru_cache(maxsize=64)
def _third_quartile(env: LinearSimulator) -> float:
    final = rollout(replace(env, threshold=0.0), 100_000, seed=0).history.states[:, -1, 0]
    return float(np.quantile(final, 0.75))
