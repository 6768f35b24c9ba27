"""The one finite MDP, and the exact values of reaching a goal in a table of transitions.

The step that reaches the goal earns 1, and every other 0. So an action's value is the chance of
arriving, discounted by the steps before the last, and no ending can be better than arriving.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

SWEEPS = 10
"""Bellman backups between two exact evaluations of a policy."""


@dataclass(frozen=True, eq=False)
class TransitionTable:
    """Sparse dynamics, with one entry for each possible outcome. Build it with `counted`.

    Parameters
    ----------
    shape : tuple of int
        The numbers of states and of actions.
    pair : ndarray
        Each entry's state times the number of actions, plus its action, in ascending order.
    following : ndarray
        Its next state.
    ended : ndarray
        Whether the episode then ends.
    chance : ndarray
        Its probability. What a pair's entries lack of 1 never arrives anywhere.
    """

    shape: tuple[int, int]
    pair: Ints
    following: Ints
    ended: Bools
    chance: Floats

    @classmethod
    def counted(
        cls, shape: tuple[int, int], triples: Ints, mass: Floats, ended: Bools | None = None
    ) -> TransitionTable:
        """The weighted frequencies of some transitions.

        Parameters
        ----------
        shape : tuple of int
            The numbers of states and of actions.
        triples : ndarray of shape (transitions, 3)
            Each one's state, action and next state.
        mass : ndarray
            Each one's weight.
        ended : ndarray, optional
            Whether each one ends its episode.
        """
        state, action, following = triples.T
        outcome = 2 * following + (0 if ended is None else ended)
        size = shape[0] * shape[1], 2 * shape[0]
        totals = csr_array((mass, (state * shape[1] + action, outcome)), size)
        totals.eliminate_zeros()
        entries = totals.tocoo()
        chance = entries.data / totals.sum(axis=1)[entries.row]
        return cls(shape, entries.row, entries.col // 2, entries.col % 2 == 1, chance)

    def steps(self, hit: Bools) -> Floats:
        """Each state's shortest way to a state in `hit`, or infinity if there is none.

        An outcome with chance p counts 1 / p steps, as though a miss could be tried again.
        """
        usable = np.flatnonzero(~self.ended | hit[self.following])
        edge = self.following[usable].astype(int) * len(hit) + self.pair[usable] // self.shape[1]
        edges, index = np.unique(edge, return_inverse=True)
        likeliest = np.zeros(len(edges))
        np.maximum.at(likeliest, index, self.chance[usable])
        ends = tuple(np.array(np.divmod(edges, len(hit)), np.int32))  # As SciPy 1.13 needs.
        backwards = csr_array((1 / likeliest, ends), (len(hit), len(hit)))
        return np.asarray(dijkstra(backwards, indices=np.flatnonzero(hit), min_only=True))

    def values(
        self, hit: Bools, discount: float, policy: Ints | None = None, guess: Floats | None = None
    ) -> Floats:
        """Q(state, action) for one goal, by policy iteration (Howard 1960).

        Parameters
        ----------
        hit : ndarray
            Which states achieve the goal.
        discount : float
            What each step of delay leaves of a value.
        policy : ndarray, optional
            The action that each state takes later on. By default it takes the best.
        guess : ndarray, optional
            Rough values of the states, which only speed the search.
        """
        check_discount(discount)
        n, size = len(hit), self.shape[0] * self.shape[1]
        arrives = hit[self.following]
        reward = np.bincount(self.pair, self.chance * arrives, size)
        kept = ~arrives & ~self.ended
        entries = discount * self.chance[kept], (self.pair[kept], self.following[kept])
        onward = csr_array(entries, (size, n))

        def backed_up(state_values: Floats) -> Floats:
            return np.asarray(reward + onward @ state_values).reshape(self.shape)

        def evaluated(actions: Ints) -> Floats:
            pairs = np.arange(n) * self.shape[1] + actions
            system = (eye_array(n, format="csr") - onward[pairs]).tocsc()
            # The system is diagonally dominant, so it needs no pivoting.
            return np.asarray(splu(system, diag_pivot_thresh=0).solve(reward[pairs]))

        if policy is not None:
            return backed_up(evaluated(policy))
        q = backed_up(np.zeros(n) if guess is None else guess)
        while True:
            for _ in range(SWEEPS):
                q = backed_up(q[np.arange(n), q.argmax(axis=1)])
            current = evaluated(q.argmax(axis=1))
            q = backed_up(current)
            if (q.max(axis=1) <= current * (1 + 1e-9) + 1e-14).all():
                return q

    def final_values(self, hit: Bools, horizon: int) -> Floats:
        """The best chance of ending in `hit`, indexed [steps remaining - 1, state, action]."""
        q, onward = np.empty((horizon, *self.shape)), hit.astype(float)
        for stage in q:
            outcomes = np.where(self.ended, hit[self.following], onward[self.following])
            stage[:] = np.bincount(self.pair, self.chance * outcomes, stage.size).reshape(
                self.shape
            )
            onward = stage.max(axis=1)
        return q


def check_discount(discount: float) -> None:
    """Refuse a discount under which values have no unique solution."""
    if not 0 < discount < 1:
        raise InputError(f"The discount must be above 0 and below 1, not {discount}.")


@dataclass(eq=False)
class FiniteMDP(Simulator[None]):
    """Numbered states and actions, under a uniform behaviour policy.

    An episode starts in state 0, and ends at the goal or in an absorbing state. The step that
    reaches the goal earns 1, and every other 0.

    Parameters
    ----------
    dynamics : ndarray of shape (states, actions, states)
        P(next state | state, action).
    goal : int
        The state that pays.
    horizon : int
        The number of actions in a full episode.
    """

    dynamics: Floats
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
        arrived = states == self.goal
        return Transition(states[:, None].astype(float), arrived.astype(float), absorbed | arrived)

    def behave(self, history: History, hidden: None, rng: Rng) -> tuple[Floats, Floats]:
        choices, n = self.dynamics.shape[1], len(history)
        return rng.integers(choices, size=(n, 1)).astype(float), np.full(n, 1 / choices)

    def succeeded(self, rewards: Floats) -> Bools:
        return np.asarray(rewards.any(axis=1))

    def graph(self) -> nx.DiGraph[str]:
        from causalgcrl.graph.reading.building import build_graph

        return build_graph(["S[t], A[t] -> S[t+1]", "S[t+1] -> R[t]"], horizon=self.horizon + 1)

    def values(
        self, goal: int | None = None, discount: float = 0.9, policy: Ints | None = None
    ) -> Floats:
        """The true Q(state, action): the expected discounted return, with no limit on steps.

        Parameters
        ----------
        goal : int, optional
            The state that pays, by default the MDP's own.
        discount : float
            What each step of delay leaves of a value.
        policy : ndarray, optional
            The action that each state takes later on. By default it takes the best.
        """
        states, actions, _ = self.dynamics.shape
        hit = np.arange(states) == (self.goal if goal is None else goal)
        possible = self.dynamics > 0
        triples, chances = np.argwhere(possible), self.dynamics[possible]
        table = TransitionTable.counted((states, actions), triples, chances)
        return table.values(hit, discount, policy)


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
    """Gymnasium's 4 × 4 FrozenLake, with its limit of 100 steps.

    Parameters
    ----------
    slippery : bool
        Whether two moves in three slide sideways.
    """
    from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

    dynamics = np.zeros((16, 4, 16))
    for state, actions in FrozenLakeEnv(is_slippery=slippery).P.items():
        for action, outcomes in actions.items():
            for chance, following, *_ in outcomes:
                dynamics[state, action, following] += chance
    return FiniteMDP(dynamics, goal=15, horizon=100)
