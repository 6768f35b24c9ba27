"""Intervals for means and their contrasts, from each independent unit's influence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from causalgcrl.arrays import Floats
from causalgcrl.intervals import Estimate


@dataclass(frozen=True, slots=True, eq=False)
class Linearized:
    """An estimate whose error is close to the sum of `influence`.

    An entry belongs to one cluster, or to `count` equal and independent units together. `slack` is
    a variance that the units cannot show.
    """

    value: float
    influence: Floats
    count: Floats
    slack: float = 0.0

    def joined(self, other: Linearized, value: float, slopes: tuple[float, float]) -> Linearized:
        """A function of two estimates, given its value and its derivatives: the delta method."""
        influence = slopes[0] * self.influence + slopes[1] * other.influence
        slack = slopes[0] ** 2 * self.slack + slopes[1] ** 2 * other.slack
        return Linearized(value, influence, self.count, slack)

    def over(self, other: Linearized) -> Linearized:
        ratio = self.value / other.value
        return self.joined(other, ratio, (1 / other.value, -ratio / other.value))

    def as_share(self, size: float) -> Linearized:
        """The estimate of a probability from about `size` units.

        Few events show too little variance. The slack is what the two added successes and failures
        of Agresti and Coull (1998) give, to first order.
        """
        value = min(max(self.value, 0.0), 1.0)
        return replace(self, value=value, slack=2 * ((1 - 2 * value) / size) ** 2)

    def interval(self) -> Estimate:
        """A t interval. Its degrees of freedom fall when few units carry the variance.

        They are Satterthwaite's (1946), from the variance of the variance.
        """
        squares, units = self.influence**2 / self.count, self.count.sum()
        variance = squares.sum() * units / (units - 1) + self.slack
        if not variance:
            return Estimate(self.value, self.value, self.value)
        shares = squares / variance
        unsteadiness = (shares**2 / self.count).sum() - shares.sum() ** 2 / units
        freedom = 2 / max(unsteadiness, 2 / (units - 1))
        reach = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
        return Estimate(self.value, self.value - reach, self.value + reach)


def contrast_interval(operator: str, means: Sequence[Linearized]) -> Estimate:
    """The interval of one mean, a difference, or a ratio: that on the scale of its logarithm."""
    if not operator:
        return means[0].interval()
    first, second = means
    if operator == "-":
        return first.joined(second, first.value - second.value, (1, -1)).interval()
    if not second.value:
        return Estimate(np.nan, -np.inf, np.inf)
    ratio, divisor = first.over(second), second.interval()
    if divisor.low <= 0 <= divisor.high:
        return Estimate(ratio.value, -np.inf, np.inf)
    dividend = first.interval()
    if dividend.low <= 0 <= dividend.high:
        return ratio.interval()
    _, low, high = first.joined(second, 0, (1 / first.value, -1 / second.value)).interval()
    low, high = sorted(ratio.value * np.exp([low, high]))
    return Estimate(ratio.value, float(low), float(high))
