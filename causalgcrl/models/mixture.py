"""A mixture density network (Bishop 1994), used to carry one step's luck over to another.

A logged step's luck is where its outcome fell in its own predicted distribution: which component,
how many scales from that component's centre, and at which quantile of each discrete column (Dunn
and Smyth 1996). A simulated step takes the outcome that has the same place in its distribution.
"""

from __future__ import annotations

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.learners.network import Network
from causalgcrl.learners.recurrent import Recurrent
from causalgcrl.models.linear import linear, typical_size

COMPONENTS = 3
HIDDEN = (64, 64)
TAILS = 6.0
"""The degrees of freedom of each component's Student t, so that rare jumps cannot dominate."""
FEW_AMOUNTS, MOST_LABELS = 6, 32
"""A column with at most so many values is discrete. Labels that have more are copied."""
FINEST, JUDGED = 0.02, 0.1
"""The least scale in training, in a linear model's typical errors; and in judging a fit, in the
target's typical size, since errors far smaller than that are not worth explaining."""
SETTLED = 0.05
"""A model that leaves under this share of the variance ends the search for a better one."""
STAGES = (1200, 0.015, 1.0), (1200, 0.006, 0.2), (1600, 0.003, 0.05)
"""The updates, the rate and the shrinkage of each stage of training."""
PROGRESS = 0.05
"""Training goes on to another stage if the last one's second half gained this much held-out log
likelihood for each number."""


class Mixture:
    """The distribution of some targets, given inputs and perhaps a memory of the episode.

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
    luck : ndarray
        Each logged row's place in its distribution, which `values` takes.
    scores : ndarray
        The same as standard scores, with a column for each number or label.
    losses : ndarray
        Each row's negative log likelihood, for comparing fits.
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
        discrete = np.flatnonzero(~self.smooth & (counts > 1) & (counts <= MOST_LABELS))
        self.levels = {int(j): levels[j] for j in discrete}
        self.targets, self.width = np.nan_to_num(targets), inputs.shape[1]
        column = np.repeat(discrete, counts[discrete])
        self._same = (column[:, None] == column).astype(np.float32)

        numbers = targets[:, self.smooth]
        self._line = linear(inputs, numbers, weights, train, actions)
        errors, self._size = numbers - self._line(inputs), typical_size(numbers)
        self._scale = np.maximum(typical_size(errors), self._size / 100)
        whole = ~(np.nan_to_num(numbers) % 1).any(axis=0)
        self._floor = np.maximum(FINEST, 0.3 * whole / self._scale).astype(np.float32)[:, None]
        seen = np.hstack([errors / self._scale, self._indicators(targets)], dtype=np.float32)

        bias = self._first_outputs(seen, rng)
        self._seen, self._weights, self._train = seen, weights, train
        self.recurrent, self.inputs, self._rows = None, inputs, inputs
        if episode is None:
            self.network = Network(inputs, bias, rng, HIDDEN)
        else:
            self._rows = Recurrent.sequence(inputs, self._remembered(targets), episode)
            self.recurrent = Recurrent(self._rows, self.width, bias, rng, HIDDEN)
            self.network = self.recurrent.head
        exact = not self.levels and (np.nanstd(errors, axis=0) < self._size / 1000).all()
        self._gain = 0.0 if exact else self._fit(*STAGES[0], rng)
        self._place(rng)

    @property
    def settled(self) -> bool:
        """Whether its errors are too small to be worth explaining."""
        return bool((self.scores.var(axis=0) < SETTLED).all())

    def refine(self, rng: Rng) -> bool:
        """Train on for as long as that still pays, as it does where there is little noise."""
        if self._gain < PROGRESS:
            return False
        for stage in STAGES[1:]:
            if self._fit(*stage, rng) < PROGRESS:
                break
        self._place(rng)
        return True

    def values(self, inputs: Floats, lent: list[Ints], rng: Rng) -> list[Floats]:
        """The outcomes at some inputs, with the luck of each set of `lent` rows."""
        outputs, line = self.network(inputs), self._line(inputs[:, -self.width :])
        shares, centres, scales, chances = self._distribution(outputs, self._floor)
        each, count, results = np.arange(len(inputs)), len(self._scale), []
        for donors in lent:
            scores, (low, high) = self.luck[donors, :count], np.hsplit(self.luck[donors, count:], 2)
            quantiles = (low + (high - low) * rng.random(low.shape)).T
            k = _level(shares, quantiles[0])
            values = self.targets[donors]
            drawn = centres[k, :, each] + scales[k, :, each] * scores
            values[:, self.smooth] = line + self._scale * drawn
            columns = self._by_column(chances[k, :, each].T)
            for j, column, quantile in zip(self.levels, columns, quantiles[1:], strict=True):
                values[:, j] = self.levels[j][_level(column, quantile)]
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

    def _by_column(self, levels: Floats) -> list[Floats]:
        return np.split(levels, np.cumsum([len(x) for x in self.levels.values()], dtype=int))[:-1]

    def _first_outputs(self, seen: Floats, rng: Rng) -> Floats:
        """What the components share, then each one's own part. The last starts rare and wide."""
        count = len(self._scale)
        bias = 0.3 * rng.normal(size=(1 + COMPONENTS, seen.shape[1] + count + 1))
        bias[0] = 0
        bias[0, 2 * count : -1] = np.log(seen[:, count:].mean(axis=0) + 1e-4)
        bias[:, count : 2 * count], bias[:, -1] = -0.15, 0
        bias[-1, count : 2 * count], bias[-1, -1] = 1.5, -2
        return bias.ravel()

    def _fit(self, updates: int, rate: float, shrinkage: float, rng: Rng) -> float:
        """One stage of training, and what its second half gained."""

        def loss(outputs: Floats, seen: Floats) -> tuple[Floats, Floats]:
            return self._loss(outputs, seen, self._floor)[:2]

        network = self.recurrent or self.network
        options = {"held": ~self._train, "weights": self._weights, "updates": updates, "rate": rate}
        network.fit(self._rows, self._seen, loss, rng, shrinkage=shrinkage, **options)
        best = np.minimum.accumulate(network.scores)
        return float(best[len(best) // 2] - best[-1]) / max(len(self._scale), 1)

    def _distribution(self, outputs: Floats, floor: Floats) -> tuple[Floats, ...]:
        """By component, and with rows last: its share, centres, scales and levels' chances."""
        count = len(self._scale)
        parts = np.ascontiguousarray(outputs.T).reshape(1 + COMPONENTS, -1, len(outputs))
        parts = parts[0] + parts[1:]
        positive = np.exp(parts[:, count:].clip(-20, 20))
        odds, shares = positive[:, count:-1], positive[:, -1]
        chances = odds / (self._same @ odds)
        return shares / shares.sum(axis=0), parts[:, :count], positive[:, :count] + floor, chances

    def _loss(self, outputs: Floats, seen: Floats, floor: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's negative log likelihood, its gradient, and each component's posterior.

        A centre's gradient is multiplied by its scale (Seitzer et al. 2022), or else the columns
        and states that are easiest to predict would drown the rest.
        """
        shares, centres, scales, chances = self._distribution(outputs, floor)
        count, seen = len(self._scale), np.ascontiguousarray(seen.T)
        known, shown = np.isfinite(seen[:count]), seen[count:]
        scores = (centres - np.where(known, seen[:count], 0)) * known / scales
        tails = 1 + scores * scores / TAILS
        logs = np.log(shares) + (np.log(chances) * shown).sum(axis=1)
        logs -= (np.log(scales) * known + (TAILS + 1) / 2 * np.log(tails)).sum(axis=1)
        top = logs.max(axis=0)
        posterior = np.exp(np.maximum(logs - top, -30))
        total = posterior.sum(axis=0)
        posterior /= total
        gradient = np.zeros(
            (1 + COMPONENTS, outputs.shape[1] // (1 + COMPONENTS), len(outputs)), "f"
        )
        own, pull = gradient[1:], (TAILS + 1) / TAILS * scores / tails
        own[:, :count] = pull
        own[:, count : 2 * count] = (known - pull * scores) * (1 - floor / scales)
        own[:, 2 * count : -1] = chances * (self._same @ shown) - shown
        own *= posterior[:, None]
        own[:, -1] = shares - posterior
        gradient[0] = own.sum(axis=0)
        return -top - np.log(total), gradient.reshape(-1, len(outputs)).T, posterior

    def _place(self, rng: Rng) -> None:
        """A discrete outcome's place is an interval of quantiles, and an unknown one's is all."""
        if self.recurrent:
            memories = self.recurrent.memories(self._rows)
            self.inputs = np.hstack([memories, self._rows[:, : self.width]])
        outputs, seen = self.network(self.inputs), self._seen
        coarse = np.maximum(self._floor, (JUDGED * self._size / self._scale)[:, None], dtype="f")
        self.losses = self._loss(outputs, seen, coarse)[0]
        shares, centres, scales, chances = self._distribution(outputs, self._floor)
        each, count = np.arange(len(seen)), len(self._scale)
        k = _level(self._loss(outputs, seen, self._floor)[2], rng.random(len(seen)))
        scores = (seen[:, :count] - centres[k, :, each]) / scales[k, :, each]
        for column in scores.T:  # An unknown score is borrowed from any other row.
            unknown = np.isnan(column)
            column[unknown] = rng.choice(column[~unknown], unknown.sum())
        columns = shares, *self._by_column(chances[k, :, each].T)
        shown = np.eye(COMPONENTS)[k].T, *self._by_column(seen[:, count:].T)
        below = [
            (p * (x[::-1].cumsum(axis=0)[::-1] > x)).sum(axis=0)
            for p, x in zip(columns, shown, strict=True)
        ]
        above = [
            (p * (x.cumsum(axis=0) > x)).sum(axis=0) for p, x in zip(columns, shown, strict=True)
        ]
        low, high = np.transpose(below), 1 - np.transpose(above)
        centred = 2 * (low + high - 1)
        # Which component it was says little by itself, so numbers are scored against their mean.
        spread = np.sqrt((shares[:, None] * scales**2).sum(axis=0)).T
        mean = (shares[:, None] * centres).sum(axis=0).T
        errors, self.expected = seen[:, :count] - mean, np.zeros_like(self.targets)
        self.expected[:, self.smooth] = (
            self._line(self.inputs[:, -self.width :]) + self._scale * mean
        )
        spread = np.maximum(spread, coarse.T)
        self.luck = np.hstack([scores, low, high])
        self.scores = np.hstack([np.nan_to_num(errors / spread), centred[:, 1:]])


def _level(chances: Floats, quantile: Floats) -> Ints:
    """The level at each quantile, where `chances` has a row for each level."""
    return np.asarray((chances[:-1].cumsum(axis=0) < quantile).sum(axis=0))
