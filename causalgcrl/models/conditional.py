"""A conditional distribution: a mean, plus the residual of a similar logged step."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.models.donors import Counts, Forest
from causalgcrl.models.means import Mean, typical_size

DRAWS = 6
MAX_SCORED = 2500
MAX_SPLIT_TARGETS = 6
CLOSE = 1.05
"""A model is kept if its held-out score is within this factor of the best."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The logged rows that a distribution is fitted to.

    Parameters
    ----------
    inputs : ndarray
        Single-precision features.
    targets : ndarray
        What is drawn, with NaN where it is unknown.
    alike : ndarray
        Further columns, of about unit size, in which a donor should resemble the step.
    weights : ndarray
        How much each row counts.
    train : boolean ndarray
        The rows that are not held out.
    leaf : int
        The fewest donors in a leaf.
    """

    inputs: Floats
    targets: Floats
    alike: Floats
    weights: Floats
    train: Bools
    leaf: int

    def fit(self, name: str, mean: Mean | None, rng: Rng, *, sharp: bool = False) -> Conditional:
        """The distribution around a mean, or with None, that of the donors' own targets."""
        residuals = self.targets - (0 if mean is None else mean(self.inputs))
        for column in residuals.T:  # An unknown residual is borrowed from any other row.
            unknown = np.isnan(column)
            column[unknown] = 0 if unknown.all() else rng.choice(column[~unknown], unknown.sum())
        centered = residuals - np.median(residuals, axis=0)
        shape = np.arcsinh(centered / typical_size(centered))
        # Splitting on the residuals' size as well makes the noise's spread follow the inputs.
        parts = shape, np.abs(shape) * (not sharp), self.alike
        split_on = np.hstack([_narrowed(part) for part in parts if part.any()] or [shape])
        donors = Forest(
            self.inputs, split_on, self.weights, self.train, rng, leaf=self.leaf, sharp=sharp
        )
        return Conditional(name, mean, residuals, donors)

    def closest(self, candidates: list[Conditional], rng: Rng) -> list[Conditional]:
        """The candidates whose held-out CRPS is near the best, best first, with all rows lent.

        Each column's continuous ranked probability score (Gneiting and Raftery 2007) is taken
        relative to the best candidate's.
        """
        held = rng.permutation(np.flatnonzero(~self.train))[:MAX_SCORED]
        if len(candidates) > 1 and len(held):
            scores = np.array([self._crps(one, held, rng) for one in candidates])
            floor = 1e-3 * typical_size(self.targets)
            relative = ((scores + floor) / (scores.min(axis=0) + floor)).mean(axis=1)
            ranked = np.argsort(relative, kind="stable")
            candidates = [candidates[k] for k in ranked if relative[k] <= CLOSE * relative.min()]
        for one in candidates:
            one.donors.admit_all()
        return candidates

    def _crps(self, model: Conditional, rows: Ints, rng: Rng) -> Floats:
        drawn = np.array([values for values, _ in model.draw(self.inputs[rows], rng, DRAWS)])
        miss = np.abs(drawn - self.targets[rows]).mean(axis=0)
        spread = np.abs(drawn[:, None] - drawn).sum(axis=(0, 1)) / (DRAWS * (DRAWS - 1))
        score = np.average(np.nan_to_num(miss - spread / 2), axis=0, weights=self.weights[rows])
        return np.asarray(np.maximum(score, 0))


@dataclass(frozen=True, eq=False)
class Conditional:
    """Draws targets given inputs. `residuals` has a row for each possible donor."""

    name: str
    mean: Mean | None
    residuals: Floats
    donors: Forest | Counts

    def draw(self, inputs: Floats, rng: Rng, draws: int = 1) -> list[tuple[Floats, Ints]]:
        """Independent draws for each input: the values, and their donors."""
        mean = 0 if self.mean is None else self.mean(inputs)
        lent = [self.donors.draw(inputs, rng) for _ in range(draws)]
        return [(mean + self.residuals[donors], donors) for donors in lent]

    def lent_by(self, name: str, donors: Forest | Counts) -> Conditional:
        """The same residuals, with another notion of similar steps."""
        return replace(self, name=name, donors=donors)


def _narrowed(columns: Floats) -> Floats:
    """The leading principal components, since a tree's cost grows with its targets."""
    if columns.shape[1] <= MAX_SPLIT_TARGETS:
        return columns
    axes = np.linalg.eigh(np.cov(columns, rowvar=False))[1]
    return np.asarray(columns @ axes[:, -MAX_SPLIT_TARGETS:])
