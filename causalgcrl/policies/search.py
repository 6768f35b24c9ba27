"""The search for the best action, given any forecast of what each would cost."""

from collections.abc import Callable
from functools import cache

import numpy as np

from causalgcrl.arrays import Floats


def search(
    cost: Callable[[Floats], Floats],
    low: Floats,
    high: Floats,
    *,
    allow: Callable[[Floats], Floats] = np.asarray,
    candidates: int = 16,
    rounds: int = 5,
) -> Floats:
    """For each of n problems, the cheapest point found between `low` and `high`, both (n, k).

    The first round covers the box, its faces included, and each later one a smaller box around
    the best point so far. This needs no gradient, so it crosses the flat parts of a dose-response
    curve. `cost` takes points of shape (n, candidates, k), after `allow` has moved them. Any
    that it moved out of the box are a last resort.
    """
    (n, width), half = low.shape, candidates // 2
    points = _spread(2 * candidates + rounds * half, width)
    tried = covering(low, high, 2 * candidates)
    low, high = low[:, None], high[:, None]
    best, least = low[:, 0].copy(), np.full(n, np.inf)
    for turn in range(rounds):
        if turn:
            offsets = 2 * points[2 * candidates + turn * half :][:half] - 1
            reach = (high - low) * 0.3 * 0.05 ** ((turn - 1) / max(rounds - 2, 1))
            tried = best[:, None] + reach * np.vstack([offsets, -offsets])
        tried = allow(tried.clip(low, high))
        costs = cost(tried) + straying(tried, low[:, 0], high[:, 0])
        winner = np.arange(n), costs.argmin(axis=1)
        better = costs[winner] < least
        best[better], least[better] = tried[winner][better], costs[winner][better]
    return best


def covering(low: Floats, high: Floats, count: int) -> Floats:
    """Points, (n, count, k), that cover each of n boxes, its faces included."""
    shares = (1.2 * _spread(count, low.shape[1]) - 0.1).clip(0, 1)
    return np.asarray(low[:, None] + (high - low)[:, None] * shares)


def straying(points: Floats, low: Floats, high: Floats) -> Floats:
    """A cost that makes a last resort of the points, (n, candidates, k), outside each box."""
    inside = points.clip(low[:, None], high[:, None])
    return np.asarray(1e6 * (abs(points - inside) > 0.02).any(axis=2))


@cache
def _spread(count: int, width: int) -> Floats:
    """Points that fill the unit cube evenly, from the additive recurrence of the golden ratios."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / (width + 1))
    return np.asarray((0.5 + np.outer(np.arange(count), root ** -np.arange(1.0, width + 1))) % 1)
