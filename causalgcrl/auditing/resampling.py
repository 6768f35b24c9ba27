"""Intervals from the jackknife over whole episodes or clusters.

Each statistic is a function of sums over rows. Independent units are dealt at random into at
most `MAX_GROUPS` groups, and leaving one group out at a time then costs a subtraction.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv, ndtr, stdtrit

from causalgcrl.arrays import Bools, Floats, Ints, Numbers
from causalgcrl.auditing.results import CannotTellError
from causalgcrl.intervals import Estimate

MAX_GROUPS = 100
MIN_GROUPS = 8
ALPHA = 0.025
"""The chance of error on each side of an interval."""


@dataclass(frozen=True, slots=True, eq=False)
class Spread:
    """An array of estimates, and on a first axis each group's term of their errors."""

    value: Floats
    terms: Floats

    @property
    def error(self) -> Floats:
        """The standard errors."""
        return np.asarray(np.sqrt((self.terms**2).sum(axis=0)))

    def margin(self) -> Floats:
        """Half the width of each estimate's own interval."""
        return np.asarray(stdtrit(len(self.terms) - 1, 1 - ALPHA) * self.error)

    def critical(self) -> float:
        """The max-t critical value: how many standard errors cover all the estimates at once.

        It comes from the Gaussian multiplier bootstrap (Chernozhukov, Chetverikov and Kato 2013),
        and is put on the scale of Student's t for the number of groups.
        """
        groups = len(self.terms)
        scaled = ratio(self.terms, self.error).reshape(groups, -1).astype(np.float32)
        multipliers = np.random.default_rng(0).standard_normal((1000, groups), np.float32)
        normal = float(np.quantile(np.abs(multipliers @ scaled).max(axis=1), 1 - 2 * ALPHA))
        return float(stdtrit(groups - 1, max(ndtr(normal), 1 - ALPHA)))

    def estimate(self) -> Estimate:
        """The interval of a single value."""
        value, margin = self.value.item(), self.margin().item()
        return Estimate(value, value - margin, value + margin)

    def largest(self) -> Estimate:
        """The largest absolute value. Only its lower bound needs the max-t correction."""
        size = np.abs(self.value)
        low = np.max(size - self.critical() * self.error, initial=0)
        return Estimate(float(size.max()), float(low), float(np.max(size + self.margin())))


def sums(labels: Ints, values: Numbers, size: int = MAX_GROUPS) -> Floats:
    """The total of the rows of `values` under each label."""
    rows = np.arange(len(labels))
    return np.asarray(csr_array((np.ones(len(rows)), (labels, rows)), (size, len(rows))) @ values)


def members(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label that occurs, with its rows."""
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if len(rows):
            yield int(labels[rows[0]]), rows


def products(labels: Ints, left: Floats, right: Numbers, size: int = MAX_GROUPS) -> Floats:
    """The total under each label of every product of a `left` and a `right` column."""
    totals = np.zeros((size, left.shape[1], right.shape[1]))
    for label, rows in members(labels):
        totals[label] = left[rows].T.astype(float) @ right[rows]
    return totals


def jackknife(groups: Ints, statistic: Callable[..., Floats], *totals: Floats) -> Spread:
    """Apply `statistic` to sums by group, and to them less each group, along the first axis."""
    present = np.unique(groups)
    count = len(present)
    enough(count)
    left_out = (np.concatenate([0 * x[:1], x[present]]) for x in totals)
    values = statistic(*(x.sum(axis=0) - out for x, out in zip(totals, left_out, strict=True)))
    return Spread(values[0], (values[1:].mean(axis=0) - values[1:]) * np.sqrt(1 - 1 / count))


def enough(units: int) -> None:
    """Give up unless there are enough independent units for an interval."""
    if units < MIN_GROUPS:
        raise CannotTellError(
            f"Only {units} independent episodes or clusters bear on this; it takes {MIN_GROUPS}.",
            "Log more episodes, and check that --episode and --cluster name the right columns.",
        )


def ratio(top: Numbers, bottom: Numbers) -> Floats:
    """A quotient that is 0 where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def mean(groups: Ints, values: Floats | Bools) -> Spread:
    """The mean over rows."""
    counts = sums(groups, np.ones((len(groups), *[1] * (values.ndim - 1))))
    return jackknife(groups, ratio, sums(groups, values), counts)


def share(groups: Ints, flags: Bools) -> Estimate:
    """A share of rows, with binomial bounds on its effective size (Korn and Graubard 1998)."""
    spread = mean(groups, flags)
    value, variance = spread.value.item(), spread.error.item() ** 2
    size = min(len(flags), value * (1 - value) / variance) if variance else len(flags)
    hits, misses = value * size, (1 - value) * size
    low = betaincinv(hits, misses + 1, ALPHA) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - ALPHA) if misses else 1
    return Estimate(value, float(low), float(high))
