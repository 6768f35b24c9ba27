"""An estimate with its interval, as every result reports it."""

from __future__ import annotations

from typing import NamedTuple

Z = 1.959963984540054
"""A 95% normal interval reaches this many standard errors to each side."""


class Estimate(NamedTuple):
    """A value with its 95% interval.

    Parameters
    ----------
    value : float
        The point estimate.
    low, high : float
        The ends of the interval.
    """

    value: float
    low: float
    high: float

    @classmethod
    def normal(cls, value: float, error: float) -> Estimate:
        """The Wald interval around `value`, given its standard error."""
        return cls(float(value), float(value - Z * error), float(value + Z * error))

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"

    def clip(self, low: float = 0.0, high: float = 1.0) -> Estimate:
        """The same estimate, kept between `low` and `high`."""
        return Estimate(*(min(max(float(x), low), high) for x in self))
