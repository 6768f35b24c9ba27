"""Equations that every logged state obeys, such as cos² + sin² = 1 or shares that sum to one.

A model's small errors would carry simulated states off them, to where it has seen nothing. They
are the polynomials of degree two that vanish on the log (Heldt et al. 2009).
"""

from itertools import combinations_with_replacement

import numpy as np

from causalgcrl.arrays import Floats

MAX_COLUMNS, MAX_ROWS, ROWS_PER_TERM = 30, 4000, 3
EXACT = 1e-4
"""An equation may be off by this much, in standard deviations, as after rounding in a file."""


class Identities:
    """Moves states to the nearest that obey the log's equations.

    Parameters
    ----------
    states : ndarray of shape (rows, columns)
        Logged amounts, none of them constant.
    """

    def __init__(self, states: Floats) -> None:
        states, width = states[:: len(states) // MAX_ROWS + 1], states.shape[1] + 1
        self.forms = np.empty((0, width, width))
        """Each equation as a symmetric matrix Q, with xᵀQx = 0 for x = (state, 1)."""
        # A few distinct states would obey many equations by chance.
        states = np.unique(states, axis=0) if 1 < width - 1 <= MAX_COLUMNS else states[:0]
        if len(states) < ROWS_PER_TERM * width**2:
            return
        self.center, self.scale = states.mean(axis=0), states.std(axis=0) + 1e-12
        points = self._points(states)
        # Any multiple of a linear equation holds too, so products are taken across those alone.
        sizes, axes = np.linalg.eigh(points.T @ points / len(points))
        flat, free = axes[:, sizes < EXACT**2], axes[:, sizes >= EXACT**2]
        i, j = np.transpose(list(combinations_with_replacement(range(free.shape[1]), 2)))
        white = free / np.sqrt(sizes[sizes >= EXACT**2])
        terms = (points @ white)[:, i] * (points @ white)[:, j]
        sizes, axes = np.linalg.eigh(terms.T @ terms / len(terms))
        curved = [(white[:, i] * axis) @ white[:, j].T for axis in axes.T[sizes < EXACT**2]]
        forms = [*curved, *(np.outer(axis, np.eye(width)[-1]) for axis in flat.T)]
        self.forms = np.reshape([form + form.T for form in forms], (-1, width, width))

    def __call__(self, states: Floats) -> Floats:
        """The states after one Gauss-Newton step towards the equations."""
        if not len(self.forms):
            return states
        points = self._points(states)
        slopes = np.einsum("kab,nb->nka", self.forms, points, optimize=True)
        misses, slopes = slopes @ points[:, :, None] / 2, slopes[:, :, :-1]
        gram = slopes @ slopes.mT + 1e-6 * np.eye(len(self.forms))
        return np.asarray(states - (slopes.mT @ np.linalg.solve(gram, misses))[..., 0] * self.scale)

    def _points(self, states: Floats) -> Floats:
        return np.column_stack([(states - self.center) / self.scale, np.ones(len(states))])
