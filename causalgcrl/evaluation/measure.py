"""A mean, with everything that makes it uncertain."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from causalgcrl.arrays import Floats, Ints
from causalgcrl.estimation.sensitivity import selection_bounds
from causalgcrl.intervals import Estimate
from causalgcrl.models.part import shares

MAX_TERMS = 20_000


@dataclass(frozen=True, slots=True, eq=False)
class Measure:
    """A policy's success or mean return, or the difference between two.

    Parameters
    ----------
    value : float
        The estimate.
    influence : ndarray of shape (2, episodes)
        How much each logged episode moves it. If simulated, the two rows come from separate
        halves of the simulation, so that their product is free of its noise.
    outcomes : ndarray
        The outcome of each simulated episode, if any.
    models : int
        How many rival models shared those episodes.
    misfit : float
        The model's error on the behaviour policy, beyond chance.
    below, above : float
        How far it would move if the episodes that left the log's support all went badly, or well.
    exposure : tuple
        Pairs of centred terms and a multiplier: what a hidden bias could reweight, and how often.
    """

    value: float
    influence: Floats
    outcomes: Floats = field(default_factory=lambda: np.zeros(1))
    models: int = 1
    misfit: float = 0.0
    below: float = 0.0
    above: float = 0.0
    exposure: tuple[tuple[Floats, float], ...] = ()

    @classmethod
    def mean_of(cls, values: Floats, weights: Floats, outcomes: Floats) -> Measure:
        """The weighted mean of a value for each episode, which estimates the mean of `outcomes`."""
        value = float(np.average(values, weights=weights))
        influence = weights * (values - value) / weights.sum()
        terms = np.random.default_rng(0).choice(outcomes, MAX_TERMS, p=weights / weights.sum())
        return cls(value, np.stack([influence] * 2), exposure=((terms - terms.mean(), 1.0),))

    def __sub__(self, other: Measure) -> Measure:
        """The paired difference. Both met the same episodes and, if simulated, the same luck."""
        return Measure(
            self.value - other.value,
            self.influence - other.influence,
            self.outcomes - other.outcomes,
            max(self.models, other.models),
            max(self.misfit, other.misfit),
            self.below + other.above,
            self.above + other.below,
            self.exposure + other.exposure,
        )

    def variance(self, groups: Ints) -> float:
        """That of the log's sampling, by group, of the simulation, and between rival models."""
        one, other = (np.bincount(groups, half) for half in self.influence)
        simulation = self.outcomes.var() / len(self.outcomes)
        between = 0.0
        if self.models > 1:
            runs = np.split(self.outcomes, shares(len(self.outcomes), self.models)[1:-1])
            between = np.var([run.mean() for run in runs], ddof=1) - self.models * simulation
        return float(max(one @ other, 0) + simulation + max(between, 0))

    def shifts(self, gamma: float) -> tuple[float, float]:
        """How far down and up a hidden bias of Γ could move it, to first order at each step."""
        bounds = [
            times * np.array(selection_bounds(terms, gamma)) for terms, times in self.exposure
        ]
        down, up = sum(bounds, np.zeros(2))
        return min(float(down), 0), max(float(up), 0)

    def estimate(
        self, groups: Ints, gamma: float = 1.0, *, means: int = 1, span: float | None = None
    ) -> Estimate:
        """The 95% interval of one mean, or of the difference between two `means`.

        They are of outcomes that range over `span`, or by default are shares. Each gets Wilson's
        correction, for what a small log may have missed.
        """
        count, share = groups.max() + 1, span is None and means == 1
        z = float(stdtrit(max(count - 1, 1), 0.975))
        pull, value = z**2 / count, min(max(self.value, 0), 1) if share else self.value
        center = (value + pull / 2) / (1 + pull) if share else value
        unseen = means * pull * (1 if span is None else span) ** 2 / (4 * count * (1 + pull) ** 2)
        margin = z * (self.variance(groups) + unseen) ** 0.5 + self.misfit
        down, up = self.shifts(gamma) if gamma > 1 else (0, 0)
        low = min(center - margin, value) - self.below + down
        high = max(center + margin, value) + self.above + up
        found = Estimate(float(value), float(low), float(high))
        return found.clip(1 - means, 1) if span is None else found
