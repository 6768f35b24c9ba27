"""Tell noise from a function that is only hard to fit, by pairs of near neighbours.

Two steps that start alike share whatever is a function of their start, and share no noise. So the
mean product of neighbours' residuals measures a model's error, and the rest is noise (Devroye,
Györfi, Lugosi and Walk 2018). That holds as neighbours come together. At a finite distance some
error is not shared, and no test can tell noise from an arbitrarily rough function. So the upper
bound assumes an exponential correlogram, as kriging does, whose range is at least `RANGE`.
Where neighbours are far apart for that range, the bound says nothing.
"""

import numpy as np
from scipy.special import gammaincinv

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.auditing.basis import relevance, standardised
from causalgcrl.auditing.resampling import ALPHA, MIN_GROUPS, jackknife, members, ratio, sums
from causalgcrl.intervals import Estimate, Z

RANGE = 0.2
"""As a share of the root mean square distance between two steps."""
PROBES, NEIGHBOURS = 3000, 4
MIN_DIMENSIONS, SIGNIFICANT = 5, 4.0
UNKNOWN = Estimate(0.0, 0.0, 1.0)


def relevant(inputs: Floats, *outputs: Floats) -> Floats:
    """The standardised inputs that bear on some output, to measure distances in."""
    signs = np.hstack(relevance(inputs, np.hstack(outputs))).max(axis=1)
    count = max(np.count_nonzero(signs > SIGNIFICANT), MIN_DIMENSIONS)
    return standardised(inputs[:, np.argsort(-signs, kind="stable")[:count]])


def systematic_share(
    points: Floats, residuals: Floats, groups: Ints, folds: Ints, rng: Rng
) -> Estimate:
    """The share of the residuals' mean square that is a function of the points.

    Neighbours share a fold, so that neither's outcome has been fitted into the other's prediction.
    The rows whose neighbours are looked up are drawn in proportion to their residuals.
    """
    size = np.linalg.norm(residuals, axis=1).astype(float)
    chance = np.minimum(ratio(PROBES * size, size.sum()), 1)
    points = points + 1e-4 * rng.standard_normal(points.shape, np.float32)  # This breaks ties.
    one, other, distance = _pairs(points, folds, rng.random(len(size)) < chance)
    # A pair that is met from both ends must count in one group.
    credited = groups[np.where(size[one] > size[other], one, other)]
    if len(np.unique(credited[:, 0])) < MIN_GROUPS:
        return UNKNOWN
    shared = (residuals[one] * residuals[other]).sum(axis=-1) / chance[one]
    own = size[one] ** 2 / chance[one]
    expected = own * np.exp(-distance * _clustering(size, one, other) / RANGE).clip(1e-9)

    def slope(groups: Ints, top: Floats, bottom: Floats) -> Estimate:
        return jackknife(groups, ratio, sums(groups, top), sums(groups, bottom)).estimate()

    nearest = slope(credited[:, 0], shared[:, 0], own[:, 0]).clip()
    value, _, high = slope(credited.ravel(), shared.ravel(), expected.ravel())
    # Rare errors may never have met as neighbours. This is the error if all were systematic.
    error = float(ratio(np.sqrt((expected * own).sum()), expected.sum()))
    return nearest._replace(high=max(nearest.high, high, max(value, 0) + Z * error)).clip()


def _pairs(points: Floats, folds: Ints, probed: Bools) -> tuple[Ints, Ints, Floats]:
    """Probed rows as a column, their nearest other rows, and the relative distances to those."""
    from sklearn.neighbors import NearestNeighbors

    found = [(np.empty((0, 1), int), np.empty((0, NEIGHBOURS), int), np.empty((0, NEIGHBOURS)))]
    for _, pool in members(folds):
        probes = pool[probed[pool]]
        if len(pool) > NEIGHBOURS and len(probes):
            search = NearestNeighbors(n_neighbors=NEIGHBOURS + 1).fit(points[pool])
            distance, index = search.kneighbors(points[probes])
            # With rounding, a probe need not come first in its own list.
            others = np.argsort(pool[index] == probes[:, None], kind="stable")[:, :NEIGHBOURS]
            index, distance = (np.take_along_axis(x, others, 1) for x in (index, distance))
            found.append((probes[:, None], pool[index], distance))
    one, other, distance = map(np.concatenate, zip(*found, strict=True))
    return one, other, distance / np.sqrt(2 * points.shape[1])


def _clustering(size: Floats, one: Ints, other: Ints) -> float:
    """How many times likelier a large residual is beside another one than anywhere.

    Errors confined to a tenth of the states, as at a wall, may vary ten times as fast there. Large
    are those that make up 80% of the squares. The meetings are at their upper Poisson bound.
    """
    ranked = np.sort(size)[::-1]
    large = size >= ranked[np.searchsorted(np.cumsum(ranked**2), 0.8 * (size**2).sum())]
    meetings = gammaincinv((large[one] & large[other]).sum() + 1, 1 - ALPHA)
    return max(float(ratio(meetings, large[one].sum() * NEIGHBOURS * large.mean())), 1)
