"""Whether a log holds any step like a given one."""

import numpy as np
from scipy.spatial import KDTree

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.history import Features
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.models.linear import typical_size

MAX_POINTS, PROBES = 30_000, 2000
REACH = 2.0
"""A model is trusted less and less over this many standard deviations beyond the log's steps."""
STRIDES = 4.0
"""And over this many usual steps beyond its states, since a gap in them may be a wall. Rare jumps,
such as a teleport's, do not lengthen the usual step."""


class Coverage:
    """The doubt, from 0 to 1, that a log says anything about a state and an action.

    An action that was never logged is doubted fully. Where pairs of state and action recur, so is
    any new pair, since a wall or a pit may lie there.

    Parameters
    ----------
    data : Trajectories
        The log, without gaps in its states.
    features : Features
        Says which state columns count, and how to scale them.
    """

    def __init__(self, data: Trajectories, features: Features, rng: Rng) -> None:
        self.features, self.discrete = features, data.action_table is not None
        rows = np.flatnonzero(data.acted)
        points = self._points(data.states[rows], data.actions[rows])
        self.index = StateIndex(points) if self.discrete and recur(points) else None
        if self.index is not None:
            return
        # Nineteen logged episodes in twenty never get farther from the others than this quantile.
        level = float(np.clip(0.95 ** (data.n_episodes / len(rows)), 0.99, 0.999))
        self.clouds = [_Cloud(points, data.episode[rows], level, REACH, rng)]
        states, moves = features.states(data.states), data.transitions
        lengths = np.linalg.norm(states[moves + 1] - states[moves], axis=1)
        if lengths.any() and (reach := STRIDES * float(typical_size(lengths))) < REACH:
            self.clouds.append(_Cloud(states, data.episode, level, reach, rng))

    def doubt(self, states: Floats, actions: Floats) -> Floats:
        """The doubt about each step."""
        points = self._points(states, actions)
        if self.index is not None:
            return np.asarray(self.index(points) == len(self.index) - 1, dtype=float)
        doubt = np.max([cloud.doubt(points[:, : cloud.tree.m]) for cloud in self.clouds], axis=0)
        if self.discrete:
            doubt[self.features.schema.action_codes(actions) < 0] = 1
        return np.asarray(doubt)

    def _points(self, states: Floats, actions: Floats) -> Floats:
        """Another discrete action is no stand-in, so those lie far apart."""
        taken = self.features.actions(actions) * (2 * REACH if self.discrete else 1)
        return np.hstack([self.features.states(states), taken])


class _Cloud:
    """Logged points. Doubt is the share of its prior variance that a Gaussian process would have
    left at the nearest one's distance, beyond the distance at which episodes lie from each other.
    """

    def __init__(self, points: Floats, episode: Ints, level: float, reach: float, rng: Rng) -> None:
        some = rng.permutation(len(points))[:MAX_POINTS]
        self.tree, self.reach, episode = KDTree(points[some]), reach, episode[some]
        distance, near = self.tree.query(points[some[:PROBES]], [*range(1, 9)], eps=0.5)
        others = np.append(episode, -1)[near] != episode[:PROBES, None]
        gaps = np.where(others.any(axis=1), distance[range(len(near)), others.argmax(axis=1)], 0)
        self.usual = np.quantile(np.nan_to_num(gaps, posinf=0), level)

    def doubt(self, points: Floats) -> Floats:
        excess = np.maximum(self.tree.query(points, eps=0.5)[0] - self.usual, 0)
        return np.asarray(1 - np.exp(-((excess / self.reach) ** 2)))
