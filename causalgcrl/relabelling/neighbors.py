"""Relabelling without the collider: a step takes its goal from a similar step of another episode.

A goal from the step's own future descends from its next state, so among the rows of one goal the
lucky steps outnumber the unlucky. A neighbour is chosen by the state and the action alone, and its
future cannot know this step's luck. So S' ⟂ G | S, A holds however far away the neighbour is. A
near one only makes the goal useful: one that this action often leads to.
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.spatial import KDTree

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.features.encoder import Encoder
from causalgcrl.features.states import StateIndex
from causalgcrl.models.donors import Pools

MAX_AXES = 8
"""Wider steps are compared along this many principal axes, which keeps the search quick."""


class Neighbors:
    """Steps that can lend their goals. Episodes fall alternately into two halves, and each half
    borrows only from the other.

    Parameters
    ----------
    steps : ndarray of shape (lenders, columns)
        What each lender knew before its outcome: its state and its action.
    episode : ndarray
        Each one's episode. There must be at least two.
    names : sequence of str
        The columns' names.
    labelled : collection of str
        The names of those that hold labels.
    """

    def __init__(
        self, steps: Floats, episode: Ints, names: Sequence[str], labelled: Collection[str]
    ) -> None:
        self.episodes = np.unique(episode)
        self.encoder = Encoder(steps, names, labelled)
        points = self.encoder(steps)
        covariance = np.atleast_2d(np.cov(points.T))
        self.axes = np.linalg.eigh(covariance)[1][:, -MAX_AXES:]
        self.halves = [np.flatnonzero(self._half(episode) == half) for half in (0, 1)]
        self.searches = []
        for members in self.halves:
            kinds = StateIndex(points[members])(points[members])
            first = members[np.unique(kinds, return_index=True)[1]]
            tree = KDTree(points[first] @ self.axes, balanced_tree=False)
            self.searches.append((tree, Pools(kinds, np.ones(len(kinds)), len(first))))

    def nearest(self, steps: Floats, episode: Ints, rng: Rng, copies: int = 1) -> Ints:
        """For each step, `copies` draws among the lenders that are equally near it.

        No lender is more than twice as far away as the nearest in the other half.
        """
        lenders = np.empty((len(steps), copies), dtype=int)
        for half, (tree, pools) in enumerate(self.searches):
            asking = self._half(episode) != half
            kinds = tree.query(self.encoder(steps[asking]) @ self.axes, eps=1)[1]
            drawn = pools.draw(kinds[:, None], rng.random((len(kinds), copies)))
            lenders[asking] = self.halves[half][drawn]
        return lenders

    def random(self, episode: Ints, rng: Rng) -> Ints:
        """For each step, any lender of the other half."""
        first, second = (rng.choice(members, len(episode)) for members in self.halves)
        return np.where(self._half(episode) == 0, second, first)

    def _half(self, episode: Ints) -> Ints:
        return np.searchsorted(self.episodes, episode) % 2
