"""GIFT's replay buffer: a log's transitions, each paired with several goals (section 4.2)."""

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.relabelling import Strategy, relabel
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.policies.scaling import LevelScaling

REACH = 6
"""The hit ratio counts goals up to this many steps ahead."""


class ReplayBuffer:
    """Each transition has its original goal and `goals` later outcomes of its own episode.

    Where the log records no goal, the original one is an outcome drawn from the whole log. A step
    hits a goal that it lands within `radius` of: the δ at which a share `hit_ratio` of the logged
    steps hit the outcomes up to six steps ahead. Goals and δ are in the levels of `scaling`.

    Parameters
    ----------
    data : Trajectories
        The log.
    goals : int
        Hindsight goals for each transition.
    hit_ratio : float
        Sets δ.
    scaling : LevelScaling, optional
        By default the log's own.
    seed : int or numpy.random.Generator
        Draws the goals.
    """

    def __init__(
        self,
        data: Trajectories,
        goals: int = 5,
        hit_ratio: float = 0.6,
        *,
        scaling: LevelScaling | None = None,
        seed: int | Rng = 0,
    ) -> None:
        rng, scaling = np.random.default_rng(seed), scaling or LevelScaling.fit(data)
        self.data, self.goals = data, goals
        self.strategy: Strategy = "future" if goals else "random"
        self._outcomes = scaling.goals(data.achieved)
        rows = data.transitions[np.isfinite(self._outcomes[data.transitions + 1]).all(axis=1)]
        original = relabel(data, "random", rows=rows, seed=rng).goals
        if data.desired is not None:
            original = np.where(np.isfinite(data.desired[rows]), data.desired[rows], original)
        later = relabel(data, "future", rows=rows, copies=goals, seed=rng).goals
        width = original.shape[1]
        self._table = np.zeros((len(data), 1 + goals, width), dtype=np.float32)
        self._table[rows, 0] = scaling.goals(original)
        self._table[rows, 1:] = scaling.goals(later).reshape(len(rows), goals, width)

        ahead = np.minimum(rows[:, None] + np.arange(1, REACH + 1), len(data) - 1)
        gaps = np.linalg.norm(self._outcomes[ahead] - self._outcomes[rows + 1, None], axis=2)
        inside = data.episode[ahead] == data.episode[rows, None]
        self.radius = float(np.nanquantile(gaps[inside], hit_ratio))
        tolerance = np.full(width, max(self.radius, 1e-9) / np.sqrt(width))
        self._goal = Goal(self.strategy, "any", data.goal_names, None, tolerance, "a hit")

    def sample(self, rows: Ints, rng: Rng, *, original: bool = True) -> tuple[Floats, Bools]:
        """One of each row's goals, and whether its step hits it."""
        goals = self._table[rows, rng.integers(0 if original else 1, 1 + self.goals, len(rows))]
        return goals, self._goal.reached(self._outcomes[rows + 1].astype(np.float32), goals)
