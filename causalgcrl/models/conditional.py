"""A conditional distribution: the outcome of a similar logged step, or else only its luck."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.features.encoder import Encoder, borrow
from causalgcrl.models.donors import Counts, Forest
from causalgcrl.models.linear import typical_size
from causalgcrl.models.mixture import Mixture

DRAWS = 8
MAX_SCORED = 3000
MAX_SPLIT_TARGETS, LABEL_NUMBERS = 6, 8
CLOSE, FAR = 0.01, 0.05
"""A model is dropped if its held-out score is surely worse than the best by the first share, or
is worse by the second."""
NEAREST = 8
"""The fewest donors in a leaf. If they lend whole outcomes, it has half the root of the rows."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The logged rows that a distribution is fitted to.

    Parameters
    ----------
    names : tuple of str
        The blocks of features among the inputs.
    inputs : ndarray
        Single-precision features, with the action's last.
    actions : ndarray
        Those last ones.
    targets : ndarray
        What is drawn, with NaN where it is unknown.
    amounts : boolean ndarray
        Which targets are numbers, and not labels.
    weights : ndarray
        How much each row counts.
    train : boolean ndarray
        The rows that are not held out.
    discrete : bool
        Whether the numbers too may be mere names, so that a near miss is a miss.
    """

    names: tuple[str, ...]
    inputs: Floats
    actions: Floats
    targets: Floats
    amounts: Bools
    weights: Floats
    train: Bools
    discrete: bool

    def indicators(self, columns: Bools) -> Floats:
        """Some of the targets, taken as labels, in a few numbers each."""
        codes = np.zeros((len(self.targets), columns.sum()))
        for code, column in zip(codes.T, self.targets.T[columns], strict=True):
            code[:] = np.unique(column, return_inverse=True)[1]
        names = [str(j) for j in range(codes.shape[1])]
        return Encoder(codes, names, names, LABEL_NUMBERS)(codes).astype(float)

    def mixture(self, rng: Rng, episode: Ints | None = None) -> Mixture:
        """A network, with a memory if it is told each row's episode."""
        fitted = self.targets, self.amounts, self.weights, self.train
        return Mixture(self.inputs, self.actions.shape[1], *fitted, rng, episode)

    def transported(self, mixture: Mixture, rng: Rng, *, local: bool = True) -> Conditional:
        """A network's distribution. `local` donors' luck corrects what it gets wrong near them."""
        copied = np.sqrt(LABEL_NUMBERS) * self.indicators(mixture.copied)
        shape = np.hstack([np.arcsinh(mixture.scores), copied])
        # Weights need more donors to even out, in proportion to their spread.
        uneven = self.weights.std() / self.weights.mean()
        leaf = max(int(min(2 * uneven, 1) * self._many), NEAREST)
        leaf = leaf if local or mixture.copied.any() else len(self.inputs)
        donors = self._forest(mixture.inputs, shape, leaf, rng)
        name = "recurrent" if mixture.recurrent else "network"
        return Conditional(name, self, donors, mixture.targets, mixture)

    def copied(self, rng: Rng, *, sharp: bool = False) -> Conditional:
        """The donors' own targets. `sharp` trees suit targets that jump at a threshold."""
        targets = self.targets.copy()
        borrow(targets, rng)
        centered = np.hstack([targets[:, self.amounts], self.indicators(~self.amounts)])
        centered -= np.median(centered, axis=0)
        shape = np.arcsinh(centered / typical_size(centered))
        if not sharp:
            return Conditional(
                "donors", self, self._forest(self.inputs, shape, self._many, rng), targets
            )
        trees = Forest(
            self.inputs, _narrowed(shape), self.weights, self.train, rng, leaf=3, sharp=True
        )
        return Conditional("trees", self, trees, targets)

    def counted(self, width: int, rng: Rng) -> Conditional:
        """The targets of rows with the same inputs, of which the first `width` are the state's."""
        plain = self.copied(rng)
        assert isinstance(plain.donors, Forest)
        counts = Counts(self.inputs, width, self.weights, self.train, plain.donors)
        counts.concentration = counts.likeliest_concentration(self.targets)
        return replace(plain, name="counts", donors=counts)

    def closest(self, candidates: list[Conditional], rng: Rng) -> list[Conditional]:
        """The candidates that held-out rows cannot tell from the best, best first.

        Each number's continuous ranked probability score (Gneiting and Raftery 2007), and the
        labels' total Brier score, is taken relative to the best candidate's.
        """
        held = np.flatnonzero(~self.train)
        held = held[:: len(held) // MAX_SCORED + 1]
        if len(candidates) == 1 or len(held) < 2:
            return candidates
        numbers = self.amounts & (not self.discrete)
        scores = np.array([self._scores(one, held, numbers, rng) for one in candidates])
        sizes = np.append(typical_size(self.targets[:, numbers]), 1)
        relative = (scores / (scores.mean(axis=1).min(axis=0).clip(0) + 1e-2 * sizes)).sum(axis=2)
        relative /= max(relative.mean(axis=1).min(), 1)
        ranked = np.argsort(relative.mean(axis=1), kind="stable")
        excess = relative - relative[ranked[0]]
        allowed = np.clip(2 * excess.std(axis=1) / np.sqrt(len(held)), CLOSE, FAR)
        return [candidates[k] for k in ranked if excess[k].mean() <= allowed[k]]

    @property
    def _many(self) -> int:
        return max(int(self.train.sum() ** 0.5 / 2), NEAREST)

    def _scores(self, model: Conditional, rows: Ints, numbers: Bools, rng: Rng) -> Floats:
        drawn = np.array(
            [values for values, _ in model.draw(model.donors.inputs[rows], rng, DRAWS)]
        )
        targets, pairs = self.targets[rows], DRAWS * (DRAWS - 1)
        labels, true = drawn[..., ~numbers], targets[:, ~numbers]
        labels = np.where(true % 1 == 0, labels.round(), labels)
        drawn = np.sort(drawn[..., numbers], axis=0)
        spread = np.tensordot(np.arange(1 - DRAWS, DRAWS, 2), drawn, 1) / pairs
        crps = np.nan_to_num(np.abs(drawn - targets[:, numbers]).mean(axis=0) - spread)
        weights = self.weights[rows, None] / self.weights[rows].mean()
        return np.asarray(np.column_stack([crps, brier(labels, true)]) * weights)

    def _forest(self, inputs: Floats, shape: Floats, leaf: int, rng: Rng) -> Forest:
        # Donors should have taken much the same action, whether or not their outcomes show why.
        alike = 2 * self.actions / np.sqrt(self.actions.var(axis=0).sum() + 1e-9)
        # Splitting on the outcomes' size as well makes the noise's spread follow the inputs.
        parts = [_narrowed(part) for part in (shape, np.abs(shape), alike) if part.any()]
        split_on = np.hstack(parts or [np.zeros((len(inputs), 1))])
        return Forest(inputs, split_on, self.weights, self.train, rng, leaf=leaf)


@dataclass(frozen=True, eq=False)
class Conditional:
    """Draws targets given inputs. `targets` has a row for each possible donor."""

    name: str
    sample: Sample
    donors: Forest | Counts
    targets: Floats
    mixture: Mixture | None = None

    def draw(self, inputs: Floats, rng: Rng, draws: int = 1) -> list[tuple[Floats, Ints]]:
        """Independent draws for each input: the values, and their donors."""
        lent = [self.donors.draw(inputs, rng) for _ in range(draws)]
        if self.mixture:
            return list(zip(self.mixture.values(inputs, lent, rng), lent, strict=True))
        return [(self.targets[donors], donors) for donors in lent]


def brier(drawn: Floats, true: Floats) -> Floats:
    """Each row's Brier score over its known labels, estimated without bias from several draws."""
    differ = (drawn[:, None] != drawn).sum(axis=(0, 1)) / (2 * len(drawn) * (len(drawn) - 1))
    return np.asarray(np.nansum((drawn != true).mean(axis=0) - differ + 0 * true, axis=1))


def _narrowed(columns: Floats) -> Floats:
    """The leading principal components, since a tree's cost grows with its targets."""
    if columns.shape[1] <= MAX_SPLIT_TARGETS:
        return columns
    axes = np.linalg.eigh(np.cov(columns, rowvar=False))[1]
    return np.asarray(columns @ axes[:, -MAX_SPLIT_TARGETS:])
