"""A mixture density network (Bishop 1994), used to carry one step's luck over to another.

A logged step's luck is where its outcome fell in its own predicted distribution: which component,
how many scales from that component's centre, and at which quantile of each discrete column (Dunn
and Smyth 1996). A simulated step takes the outcome that has the same place in its distribution.
"""

from typing import Self

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.learners.network import Network
from causalgcrl.learners.recurrent import Recurrent
from causalgcrl.models.density import Density, level_at
from causalgcrl.models.linear import linear, typical_size

FEW_AMOUNTS, MOST_LABELS = 6, 32
"""A column with at most so many values is discrete. Labels that have more are copied."""
FINEST, JUDGED = 0.02, 0.1
"""The least scale in training, in a linear model's typical errors; and in judging a fit, in the
target's typical size, since errors far smaller than that are not worth explaining."""
SETTLED = 0.05
"""A model that leaves under this share of the variance ends the search for a better one."""
STAGES = (1200, 0.015, 1.0), (1200, 0.006, 0.2), (1600, 0.003, 0.05)
"""The updates, the rate and the shrinkage of each stage of training. A small log gets about one
update for each row."""
PROGRESS = 0.05
"""Training goes on to another stage if the last one's second half gained this much held-out log
likelihood for each number."""


class Mixture:
    """The distribution of some targets, given inputs and perhaps a memory of the episode.

    The network models what a linear regression leaves of each number, and each label's chances.

    Parameters
    ----------
    inputs : ndarray
        The features, with those of the action last.
    actions : int
        How many of them describe the action.
    targets : ndarray
        What is drawn, with NaN where it is unknown.
    amounts : boolean ndarray
        Which targets are numbers, and not labels.
    weights : ndarray
        How much each row counts.
    train : boolean ndarray
        The rows that are not held out.
    episode : ndarray, optional
        Each row's episode, if the network is to remember it.

    Attributes
    ----------
    inputs : ndarray
        The logged inputs, after the memory if there is one.
    copied : boolean ndarray
        The targets that it leaves to the donors.
    expected : ndarray
        Each logged row's predicted numbers, and 0 for its other targets.
    scores : ndarray
        Its errors, as standard scores.
    losses : ndarray
        Its negative log likelihood, for comparing fits.
    """

    def __init__(
        self,
        inputs: Floats,
        actions: int,
        targets: Floats,
        amounts: Bools,
        weights: Floats,
        train: Bools,
        rng: Rng,
        episode: Ints | None = None,
    ) -> None:
        levels = [np.unique(column[np.isfinite(column)]) for column in targets.T]
        counts = np.array([len(values) for values in levels])
        self.smooth = amounts & (counts > FEW_AMOUNTS)
        self.copied = ~self.smooth & (counts > MOST_LABELS)
        discrete = np.flatnonzero(~self.smooth & ~self.copied & (counts > 1))
        self.levels = {int(j): levels[j] for j in discrete}
        self.targets, self.width = np.nan_to_num(targets), inputs.shape[1]

        numbers = targets[:, self.smooth]
        self._line = linear(inputs, numbers, weights, train, actions)
        errors, self._size = numbers - self._line(inputs), typical_size(numbers)
        self._scale = np.maximum(typical_size(errors), self._size / 100)
        rounding = ~(np.nan_to_num(numbers) % 1).any(axis=0) / np.sqrt(12)
        self._density = Density(np.maximum(FINEST, rounding / self._scale), counts[discrete])
        self._seen = np.hstack([errors / self._scale, self._indicators(targets)], dtype=np.float32)

        bias = self._density.first_outputs(self._seen, rng)
        self.recurrent, self.inputs, self._rows = None, inputs, inputs
        if episode is None:
            self._head = Network(inputs, bias, rng)
        else:
            self._rows = Recurrent.sequence(inputs, self._remembered(targets), episode)
            self.recurrent = Recurrent(self._rows, self.width, bias, rng)
            self._head = self.recurrent.head
        self._weights, self._held = weights, ~train
        self._exact = not self.levels and (np.nanstd(errors, axis=0) < self._size / 1000).all()
        self._gain = 0.0 if self._exact else self._fit(*STAGES[0], rng)
        self._place(rng)

    @property
    def settled(self) -> bool:
        """Whether its errors are too small to be worth explaining."""
        return not self.copied.any() and bool((self.scores.var(axis=0) < SETTLED).all())

    def refined(self, rng: Rng) -> Self:
        """Train on for as long as that still pays, as it does where there is little noise."""
        for stage in STAGES[1:]:
            if self._gain >= PROGRESS:
                self._gain = self._fit(*stage, rng)
                self._place(rng)
        return self

    def values(self, inputs: Floats, lent: list[Ints], rng: Rng) -> list[Floats]:
        """The outcomes at some inputs, with the luck of each set of `lent` rows."""
        each, line, results = np.arange(len(inputs)), self._line(inputs[:, -self.width :]), []
        if self._exact and self.smooth.all():  # As for a reward that is one of the columns.
            return [line] * len(lent)
        shares, centres, scales, chances = self._density(self._head(inputs))
        for donors in lent:
            scores, low, high = (part[donors] for part in self._luck)
            quantiles = (low + (high - low) * rng.random(low.shape)).T
            k, values = level_at(shares, quantiles[0]), self.targets[donors]
            drawn = centres[k, :, each] + scales[k, :, each] * scores
            numbers = line + self._scale * drawn
            # A reward or an ending may hinge on a number's being exactly 0, as its donor's was.
            zero = (values[:, self.smooth] == 0) & (np.abs(numbers) < JUDGED * self._size)
            values[:, self.smooth] = np.where(zero, 0, numbers)
            columns = self._density.by_column(chances[k, :, each].T)
            for j, column, quantile in zip(self.levels, columns, quantiles[1:], strict=True):
                values[:, j] = self.levels[j][level_at(column, quantile)]
            results.append(values)
        return results

    def after(self, inputs: Floats, values: Floats) -> Floats:
        """The memory after a step with these outcomes."""
        assert self.recurrent
        memory, own = np.hsplit(inputs, [inputs.shape[1] - self.width])
        return self.recurrent.after(memory, own, self._remembered(values))

    def _remembered(self, values: Floats) -> Floats:
        numbers = 4 * np.arcsinh(np.nan_to_num(values[:, self.smooth]) / (4 * self._size))
        return np.hstack([numbers, self._indicators(values)], dtype=np.float32)

    def _indicators(self, values: Floats) -> Floats:
        found = [values[:, j, None] == levels for j, levels in self.levels.items()]
        return np.hstack([np.empty((len(values), 0)), *found])

    def _fit(self, updates: int, rate: float, shrinkage: float, rng: Rng) -> float:
        """One stage of training, and what its second half gained."""
        network = (self.recurrent or self._head).fit(
            self._rows,
            self._seen,
            self._density.loss,
            rng,
            held=self._held,
            weights=self._weights,
            updates=int(np.clip(len(self._seen), updates / 4, updates)),
            rate=rate,
            shrinkage=shrinkage,
        )
        best = np.minimum.accumulate(network.scores)
        return float(best[len(best) // 2] - best[-1]) / max(len(self._scale), 1)

    def _place(self, rng: Rng) -> None:
        """Find each logged row's luck, errors and likelihood."""
        if self.recurrent:
            memories = self.recurrent.memories(self._rows)
            self.inputs = np.hstack([memories, self._rows[:, : self.width]])
        density, outputs = self._density, self._head(self.inputs)
        self._luck = density.places(outputs, self._seen, rng)
        numbers = self._seen[:, : len(self._scale)]
        coarse = Density(
            np.maximum(density.floor, JUDGED * self._size / self._scale), density.counts
        )
        units = np.isfinite(numbers) @ np.log(self._scale)
        self.losses = coarse.loss(outputs, self._seen)[0] + units

        shares, centres, scales, _ = coarse(outputs)
        mean, variance = ((shares[:, None] * x).sum(axis=0).T for x in (centres, scales**2))
        line, self.expected = self._line(self.inputs[:, -self.width :]), np.zeros_like(self.targets)
        self.expected[:, self.smooth] = line + self._scale * mean
        _, low, high = self._luck
        standard = np.nan_to_num((numbers - mean) / np.sqrt(variance))
        self.scores = np.hstack([standard, 2 * (low + high - 1)[:, 1:]])
