"""The mixture that a network's outputs describe: Student t's for numbers, and chances for labels.

What is `seen` has a column for each number, NaN if unknown, and then an indicator for each level.
"""

import numpy as np

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.features.encoder import borrow

COMPONENTS = 3
TAILS = 6.0
"""The degrees of freedom of each Student t, so that rare jumps cannot dominate."""


class Density:
    """The outputs are what the components share, followed by each one's own departure from that.

    Parameters
    ----------
    floor : ndarray
        The least scale of each number.
    counts : ndarray
        How many levels each label has.
    """

    def __init__(self, floor: Floats, counts: Ints) -> None:
        self.floor, self.counts, self.numbers = floor.astype(np.float32), counts, len(floor)
        label = np.repeat(np.arange(len(counts)), counts)
        self._same = (label[:, None] == label).astype(np.float32)

    def __call__(self, outputs: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """By component, and with the rows last: its share, centres, scales and levels' chances."""
        parts = np.ascontiguousarray(outputs.T).reshape(1 + COMPONENTS, -1, len(outputs))
        parts, n = parts[0] + parts[1:], self.numbers
        positive = np.exp(parts[:, n:].clip(-20, 20))
        scales, odds, shares = positive[:, :n], positive[:, n:-1], positive[:, -1]
        chances = odds / (self._same @ odds)
        return shares / shares.sum(axis=0), parts[:, :n], scales + self.floor[:, None], chances

    def first_outputs(self, seen: Floats, rng: Rng) -> Floats:
        """Outputs to start training from. The last component starts rare and wide."""
        n = self.numbers
        outputs = 0.3 * rng.normal(size=(1 + COMPONENTS, seen.shape[1] + n + 1))
        outputs[0] = 0
        outputs[0, 2 * n : -1] = np.log(seen[:, n:].mean(axis=0) + 1e-4)
        outputs[:, n : 2 * n], outputs[:, -1] = -0.15, 0
        outputs[-1, n : 2 * n], outputs[-1, -1] = 1.5, -2
        return outputs.ravel()

    def by_column(self, levels: Floats) -> list[Floats]:
        """Split an array that has a row for each level by label."""
        return np.split(levels, np.cumsum(self.counts))[:-1]

    def loss(self, outputs: Floats, seen: Floats) -> tuple[Floats, Floats]:
        """Each row's negative log likelihood, up to a constant, and its gradient.

        A centre's gradient is multiplied by its scale (Seitzer et al. 2022), or else the columns
        and states that are easiest to predict would drown the rest.
        """
        return self._judged(outputs, seen)[:2]

    def places(self, outputs: Floats, seen: Floats, rng: Rng) -> tuple[Floats, Floats, Floats]:
        """Where each row fell, in a component drawn from its posterior.

        That is each number's standard score, and the lowest and highest quantile of the component
        and of each label. An unknown label spans them all, and an unknown score is another row's.
        """
        shares, centres, scales, chances = self(outputs)
        each, n = np.arange(len(seen)), self.numbers
        k = level_at(self._judged(outputs, seen)[2], rng.random(len(seen)))
        scores = (seen[:, :n] - centres[k, :, each]) / scales[k, :, each]
        borrow(scores, rng)
        columns = shares, *self.by_column(chances[k, :, each].T)
        shown = np.eye(COMPONENTS)[k].T, *self.by_column(seen[:, n:].T)
        low, high = np.empty((2, len(seen), len(columns)))
        for j, (chance, level) in enumerate(zip(columns, shown, strict=True)):
            reached = level.cumsum(axis=0)
            low[:, j] = (chance * (reached[-1] - reached)).sum(axis=0)
            high[:, j] = 1 - (chance * (reached - level)).sum(axis=0)
        return scores, low, high

    def _judged(self, outputs: Floats, seen: Floats) -> tuple[Floats, Floats, Floats]:
        """The loss, its gradient, and each component's posterior."""
        shares, centres, scales, chances = self(outputs)
        n, seen = self.numbers, np.ascontiguousarray(seen.T)
        known, shown = np.isfinite(seen[:n]), seen[n:]
        scores = (centres - np.where(known, seen[:n], 0)) * known / scales
        tails = 1 + scores * scores / TAILS
        logs = np.log(shares) + (np.log(chances) * shown).sum(axis=1)
        logs -= (np.log(scales) * known + (TAILS + 1) / 2 * np.log(tails)).sum(axis=1)
        top = logs.max(axis=0)
        posterior = np.exp(np.maximum(logs - top, -30))
        total = posterior.sum(axis=0)
        posterior /= total

        gradient = np.zeros((1 + COMPONENTS, len(seen) + n + 1, len(outputs)), outputs.dtype)
        own, pull = gradient[1:], (TAILS + 1) / TAILS * scores / tails
        own[:, :n] = pull
        own[:, n : 2 * n] = (known - pull * scores) * (1 - self.floor[:, None] / scales)
        own[:, 2 * n : -1] = chances * (self._same @ shown) - shown
        own *= posterior[:, None]
        own[:, -1] = shares - posterior
        gradient[0] = own.sum(axis=0)
        return -top - np.log(total), gradient.reshape(-1, len(outputs)).T, posterior


def level_at(chances: Floats, quantile: Floats) -> Ints:
    """The level at each quantile, where `chances` has a row for each level."""
    return np.asarray((chances[:-1].cumsum(axis=0) < quantile).sum(axis=0))
