"""Cells of about equal width that cover a cloud of points."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from causalgcrl.arrays import Floats, Ints, Rng

CANDIDATES = 40_000
"""Anchors are chosen among at most this many points."""


class Cover:
    """Each point belongs to the cell with the nearest centre.

    Parameters
    ----------
    centers : ndarray of shape (cells, columns)
        The centres.
    """

    def __init__(self, centers: Floats) -> None:
        self.centers = centers

    @classmethod
    def of(cls, points: Floats, cells: int, fewest: int, rng: Rng) -> "Cover":
        """Cover points by farthest-point sampling (Gonzalez 1985), and centre each cell.

        Unlike k-means, this gives a rarely visited passage cells as fine as a busy one's.

        Parameters
        ----------
        points : ndarray of shape (rows, columns)
            The points, in comparable units.
        cells : int
            The most cells.
        fewest : int
            A cell with fewer points is shared among its neighbours.
        rng : numpy.random.Generator
            Draws the candidates.
        """
        candidates = points[rng.permutation(len(points))[:CANDIDATES]]
        columns, gaps = candidates.T.copy(), np.full(len(candidates), np.inf, points.dtype)
        anchors: list[int] = []
        while len(anchors) < cells and gaps[farthest := int(gaps.argmax())] > 0:
            anchors.append(farthest)
            np.minimum(gaps, sum((c - c[farthest]) ** 2 for c in columns), out=gaps)
        cell = cls(candidates[anchors])(points)
        sizes = np.bincount(cell, minlength=len(anchors))
        return cls(cell_means(points, cell, len(anchors))[sizes >= min(fewest, sizes.max())])

    def __len__(self) -> int:
        return len(self.centers)

    def __call__(self, points: Floats) -> Ints:
        """Each point's cell."""
        return self.nearest(points, 1)[:, 0]

    def nearest(self, points: Floats, count: int) -> Ints:
        """Up to `count` cells for each point, the nearest first."""
        return np.asarray(self._tree.query(points, range(1, min(count, len(self)) + 1))[1])

    @cached_property
    def widths(self) -> Floats:
        """The distance from each centre to the second nearest of the others."""
        return np.asarray(self._tree.query(self.centers, [min(3, len(self))])[0][:, 0])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.centers)


def cell_means(values: Floats, cell: Ints, cells: int) -> Floats:
    """The mean of each column's known values in each cell, or NaN where there are none."""
    known = np.isfinite(values)
    totals = [np.bincount(cell, column, cells) for column in np.where(known, values, 0).T]
    counts = np.transpose([np.bincount(cell, column, cells) for column in known.T])
    return np.asarray(np.transpose(totals) / np.where(counts > 0, counts, np.nan))
