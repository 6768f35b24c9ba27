"""Steps that a cell borrows from its neighbours, so that it knows what every action does."""

import numpy as np
from scipy.spatial import KDTree

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.policies.cover import Cover

BORROWED = 20
"""How many steps of each action a cell borrows."""
HALF_CREDIT = 3
"""A step borrowed from this many cell widths away counts as half a step."""


def borrowed_steps(
    cover: Cover, starts: Floats, ends: Floats, triples: Ints, allowed: Bools | None, rng: Rng
) -> tuple[Ints, Ints, Floats]:
    """Replay in each cell the moves of the nearest steps that took each action.

    This is the relative transition model of [1]_. A replay starts from a logged point of the cell.
    It may end only in a cell that some logged step links to that one, so it crosses no wall.

    Parameters
    ----------
    cover : Cover
        The cells.
    starts, ends : ndarray of shape (steps, columns)
        Where each logged step began and ended.
    triples : ndarray of shape (steps, 3)
        Its cell, action and next cell.
    allowed : ndarray of shape (steps, actions) or None
        Which actions may be replayed from each start, if not all.
    rng : numpy.random.Generator
        Draws the starts.

    Returns
    -------
    lenders : ndarray
        The logged step behind each replay.
    triples : ndarray
        Each replay's cell, action and next cell.
    credit : ndarray
        The share of a logged step that it counts for.

    References
    ----------
    .. [1] Jong and Stone (2007). Model-based function approximation in reinforcement learning.
    """
    origin, action, destination = triples.T
    sizes = np.bincount(origin, minlength=len(cover))
    left = np.flatnonzero(sizes)  # A cell that no step left stays a dead end.
    lenders, borrowers = [], []
    for choice in np.unique(action):
        took = np.flatnonzero(action == choice)
        ranks = range(1, min(BORROWED, len(took)) + 1)
        nearest = KDTree(starts[took], balanced_tree=False).query(cover.centers[left], ranks)[1]
        lenders.append(took[nearest.ravel()])
        borrowers.append(left.repeat(len(ranks)))
    lender, cell = np.concatenate(lenders), np.concatenate(borrowers)
    start = np.argsort(origin)[np.cumsum(sizes)[cell] - 1 - rng.integers(sizes[cell])]
    if allowed is not None:
        kept = allowed[start, action[lender]]
        lender, cell, start = lender[kept], cell[kept], start[kept]

    linked = np.eye(len(cover), dtype=bool)
    linked[origin, destination] = linked[destination, origin] = True
    landing = cover(starts[start] + ends[lender] - starts[lender])
    # Where no link allows that landing, a neighbour's step keeps its own end. Others are blocked.
    otherwise = np.where(linked[cell, origin[lender]], destination[lender], cell)
    landing = np.where(linked[cell, landing], landing, otherwise)
    gaps = np.linalg.norm(starts[lender] - cover.centers[cell], axis=1) / cover.widths[cell]
    credit = 1 / (1 + (gaps / HALF_CREDIT) ** 2)
    return lender, np.column_stack([cell, action[lender], landing]), credit
