"""A conditional distribution: a mean, plus the rescaled residual of a similar logged step."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.models.donors import Counts, Forest
from causalgcrl.models.means import Mean, typical_size

DRAWS = 8
MAX_SCORED = 3000
MAX_SPLIT_TARGETS = 6
CLOSE, FAR = 0.01, 0.05
"""A model is dropped if its held-out score is surely worse than the best by the first share, or
is worse by the second."""
FINE = 8
"""The fewest donors in a fine leaf. A coarse one has half the square root of the rows."""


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
    discrete : bool
        Whether the targets are whole numbers that may be mere names, so that a near miss is a miss.
    """

    inputs: Floats
    targets: Floats
    alike: Floats
    weights: Floats
    train: Bools
    discrete: bool

    def fit(
        self,
        name: str,
        mean: Mean | None,
        rng: Rng,
        scale: Mean | None = None,
        *,
        fine: bool = False,
    ) -> Conditional:
        """The distribution around a mean, or with None, that of the donors' own targets.

        The name `trees` asks for the best splits, which suit targets that jump at a threshold.
        """
        sharp = name == "trees"
        leaf = 3 if sharp else FINE if fine else max(int(self.train.sum() ** 0.5 / 2), FINE)
        residuals = self.targets - (0 if mean is None else mean(self.inputs))
        residuals /= 1 if scale is None else scale(self.inputs)
        for column in residuals.T:  # An unknown residual is borrowed from any other row.
            unknown = np.isnan(column)
            column[unknown] = 0 if unknown.all() else rng.choice(column[~unknown], unknown.sum())
        centered = residuals - np.median(residuals, axis=0)
        shape = np.arcsinh(centered / typical_size(centered))
        # Splitting on the residuals' size as well makes the noise's spread follow the inputs.
        parts = [shape] if sharp else [shape, np.abs(shape), self.alike]
        split_on = np.hstack([_narrowed(part) for part in parts if part.any()] or [shape])
        donors = Forest(
            self.inputs, split_on, self.weights, self.train, rng, leaf=leaf, sharp=sharp
        )
        return Conditional(name, mean, scale, residuals, donors)

    def matched(self, mean: Mean, rng: Rng) -> Conditional:
        """Donors with the same action and much the same predicted targets, copied as they are.

        This is predictive mean matching (Little 1988). It suits targets that a mean cannot shift,
        such as flags.
        """
        spread = np.sqrt(np.nanvar(self.targets, axis=0)) + 1e-9

        def keys(inputs: Floats) -> Floats:
            return np.hstack(
                [mean(inputs) / spread, inputs[:, inputs.shape[1] - self.alike.shape[1] :]],
                dtype=np.float32,
            )

        points = keys(self.inputs)
        alike = np.hstack([self.alike, 4 * points[:, : len(spread)]])
        return replace(
            replace(self, inputs=points, alike=alike).fit("matched", None, rng), keys=keys
        )

    def closest(self, candidates: list[Conditional], rng: Rng) -> list[Conditional]:
        """The candidates that held-out rows cannot tell from the best, best first.

        Each column's continuous ranked probability score (Gneiting and Raftery 2007) or, if
        discrete, its Brier score is taken relative to the best candidate's.
        """
        held = np.flatnonzero(~self.train)
        held = held[:: len(held) // MAX_SCORED + 1]
        if len(candidates) == 1 or len(held) < 2:
            return candidates
        for one in candidates:
            if one.scores is None:
                one.scores = self._scores(one, held, rng)
        scores = np.array([one.scores for one in candidates])
        least = scores.mean(axis=1).min(axis=0).clip(0) + 1e-3 * (
            1 if self.discrete else typical_size(self.targets)
        )
        relative = (scores / least).mean(axis=2)
        ranked = np.argsort(relative.mean(axis=1), kind="stable")
        excess = relative - relative[ranked[0]]
        allowed = np.clip(2 * excess.std(axis=1) / np.sqrt(len(held)), CLOSE, FAR)
        return [candidates[k] for k in ranked if excess[k].mean() <= allowed[k]]

    def _scores(self, model: Conditional, rows: Ints, rng: Rng) -> Floats:
        drawn = np.sort([values for values, _ in model.draw(self.inputs[rows], rng, DRAWS)], axis=0)
        targets, pairs = self.targets[rows], DRAWS * (DRAWS - 1)
        if self.discrete:
            drawn = drawn.round()
            miss = (drawn != targets).mean(axis=0) + 0 * targets
            spread = (drawn[:, None] != drawn).sum(axis=(0, 1)) / (2 * pairs)
        else:
            miss = np.abs(drawn - targets).mean(axis=0)
            spread = np.tensordot(np.arange(1 - DRAWS, DRAWS, 2), drawn, 1) / pairs
        weights = self.weights[rows, None] / self.weights[rows].mean()
        return np.asarray(np.nan_to_num(miss - spread) * weights)


@dataclass(eq=False)
class Conditional:
    """Draws targets given inputs. `residuals` has a row for each possible donor."""

    name: str
    mean: Mean | None
    scale: Mean | None
    residuals: Floats
    donors: Forest | Counts
    keys: Mean | None = None
    """What donors are matched on, if not the inputs."""
    scores: Floats | None = None

    def draw(self, inputs: Floats, rng: Rng, draws: int = 1) -> list[tuple[Floats, Ints]]:
        """Independent draws for each input: the values, and their donors."""
        mean = 0 if self.mean is None else self.mean(inputs)
        scale = 1 if self.scale is None else self.scale(inputs)
        keys = inputs if self.keys is None else self.keys(inputs)
        lent = [self.donors.draw(keys, rng) for _ in range(draws)]
        return [(mean + scale * self.residuals[donors], donors) for donors in lent]

    def lent_by(self, name: str, donors: Forest | Counts) -> Conditional:
        """The same residuals, with another notion of similar steps."""
        return replace(self, name=name, donors=donors, scores=None)


def _narrowed(columns: Floats) -> Floats:
    """The leading principal components, since a tree's cost grows with its targets."""
    if columns.shape[1] <= MAX_SPLIT_TARGETS:
        return columns
    axes = np.linalg.eigh(np.cov(columns, rowvar=False))[1]
    return np.asarray(columns @ axes[:, -MAX_SPLIT_TARGETS:])
