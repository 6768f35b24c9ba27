"""A replay buffer for Stable-Baselines3 whose hindsight goals condition on no collider."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3 import HerReplayBuffer

from causalgcrl.arrays import Floats, Ints, Numbers
from causalgcrl.features.states import StateIndex
from causalgcrl.relabelling.neighbors import Neighbors

MAX_LENDERS = 10_000
REFRESH = 100
"""The lenders and their goals are drawn afresh after this many batches, and sooner at first."""
REPEATS = 20
"""How many steps must have been repeated, all with the same result, to rule out luck."""


class NeighborReplayBuffer(HerReplayBuffer):
    """`HerReplayBuffer`, but each step takes the hindsight goal of a neighbour in another episode.

    Pass it as `replay_buffer_class`. It takes the same `replay_buffer_kwargs`, and
    `goal_selection_strategy` chooses among the neighbour's goals.

    Without luck there is no collider, and a step's own goals teach more. So it keeps those while
    observations are whole numbers, and every repeated step has led where it did before.

    Attributes
    ----------
    deterministic : bool
        Whether it is keeping each step's own goals.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.deterministic = self._luck_seen = False
        self._batches = self._due = 0
        self._neighbors: Neighbors | None = None
        # The agent's seed reaches its buffer only through numpy's global generator.
        self._rng = np.random.default_rng(np.random.randint(2**31 - 1))  # noqa: NPY002

    def _sample_goals(self, batch_indices: Numbers, env_indices: Numbers) -> Numbers:
        if self._batches >= self._due:
            self._refresh()
            self._due += min(REFRESH, 1 + self._batches // 4)
        self._batches += 1
        at = batch_indices, env_indices
        if self.deterministic:
            return super()._sample_goals(*at)
        if self._neighbors is None or not len(batch_indices):
            return np.asarray(self.observations["desired_goal"][at])
        lenders = self._neighbors.nearest(self._steps(at), self._episodes(at), self._rng)
        return np.asarray(self._goals[lenders[:, 0]])

    def _refresh(self) -> None:
        stored = np.flatnonzero(self.ep_length > 0)
        chosen = self._rng.choice(stored, min(len(stored), MAX_LENDERS), replace=False)
        at = np.divmod(chosen, self.n_envs)
        steps, episodes = self._steps(at), self._episodes(at)
        if not self._luck_seen:
            outcomes = self._flat(self.next_observations, at)
            kinds = len(StateIndex(steps)) - 1
            varied = len(StateIndex(np.hstack([steps, outcomes]))) - 1 > kinds
            self._luck_seen = bool(varied or (outcomes % 1).any())
            self.deterministic = not self._luck_seen and len(steps) - kinds >= REPEATS
        self._neighbors = None
        if not self.deterministic and np.ptp(episodes):
            names = [str(j) for j in range(steps.shape[1])]
            labelled = [] if isinstance(self.action_space, Box) else names[-self.action_dim :]
            self._neighbors = Neighbors(steps, episodes, names, labelled)
            self._goals = super()._sample_goals(*at)

    def _steps(self, at: tuple[Ints, Ints]) -> Floats:
        return np.hstack([self._flat(self.observations, at), self.actions[at]])

    def _episodes(self, at: tuple[Ints, Ints]) -> Ints:
        return np.asarray(self.ep_start[at] * self.n_envs + at[1])

    @staticmethod
    def _flat(observations: dict[str, Numbers], at: tuple[Ints, Ints]) -> Floats:
        """The achieved goal and the other vectors. Images are too wide to compare."""
        parts = [
            values[at].reshape(len(at[0]), -1)
            for key, values in observations.items()
            if key == "achieved_goal" or (key != "desired_goal" and values.ndim <= 3)
        ]
        return np.hstack(parts, dtype=float)
