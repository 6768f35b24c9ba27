"""A small network in numpy, for the models and policies that must run without torch.

scikit-learn's has neither a choice of loss nor missing targets, and at this size a step of
torch's costs several times as much.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, log_softmax

from causalgcrl.arrays import Bools, Floats, Ints, Rng

Loss = Callable[[Floats, Any], tuple[Floats, Floats]]
"""From outputs and targets: each row's loss, and its gradient in the outputs."""
BATCH, MAX_SCORED = 256, 4096
CHECKS = 8
"""How often a fit scores the held-out rows."""
DECAY, LASSO, AVERAGED = 3.0, 0.25, 50
"""A shrunken fit's weight decay, its penalty on each input, and the updates that it averages."""


def squared(outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Half the squared error. A target of NaN costs nothing."""
    errors = np.where(np.isnan(targets), 0, outputs - targets)
    return (errors**2).sum(axis=1) / 2, errors


def logistic(outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Cross-entropy of chances between 0 and 1, given log odds."""
    return (np.logaddexp(0, outputs) - targets * outputs).sum(axis=1), expit(outputs) - targets


def categorical(outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Cross-entropy of indicators, given logits."""
    logs = log_softmax(outputs, axis=1)
    return -(targets * logs).sum(axis=1), np.exp(logs) - targets


def mean_gradient(outputs: Floats, targets: Any, loss: Loss, weights: Floats | None) -> Floats:
    """The gradient of the weighted mean loss in the outputs."""
    delta = loss(outputs, targets)[1].astype(np.float32, copy=False) / len(outputs)
    return delta if weights is None else delta * weights[:, None].astype(np.float32, copy=False)


class Network:
    """Two or more layers of smooth rectifiers, whose output starts at `bias`.

    Parameters
    ----------
    inputs : ndarray of shape (rows, columns)
        Typical inputs, to standardise by.
    bias : ndarray
        The first value of each output.
    rng : numpy.random.Generator
        Draws the first weights.
    hidden : tuple of int
        The width of each hidden layer.
    """

    def __init__(
        self, inputs: Floats, bias: Floats, rng: Rng, hidden: tuple[int, ...] = (64, 64)
    ) -> None:
        spread = inputs.std(axis=0, dtype=float)
        self.center = inputs.mean(axis=0, dtype=float).astype(np.float32)
        self.factor = ((spread > 1e-6) / np.maximum(spread, 0.1)).astype(np.float32)
        self.sizes = (inputs.shape[1], *hidden, len(bias))
        self.weights = np.zeros(sum((a + 1) * b for a, b in pairwise(self.sizes)), np.float32)
        *body, (_, last) = self._layers(self.weights)
        for matrix, offset in body:
            matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(max(len(matrix), 1))
            offset[:] = 0.3 * rng.normal(size=offset.shape)
        last[:] = bias

    def __call__(self, inputs: Floats) -> Floats:
        """The outputs, (rows, outputs)."""
        starts = range(0, max(len(inputs), 1), 1024)  # Blocks that fit the processor's cache.
        return np.concatenate([self._forward(inputs[i : i + 1024])[0] for i in starts])

    def fit(
        self,
        inputs: Floats,
        targets: Floats,
        loss: Loss,
        rng: Rng,
        *,
        held: Bools,
        weights: Floats | None = None,
        updates: int = 600,
        rate: float = 0.01,
        shrinkage: float = 0.0,
    ) -> Self:
        """Train by Adam, and keep the weights that do best on the `held` rows, untrained included.

        Their loss at the start and at each check is kept as `scores`. A `shrinkage` adds weight
        decay and a group lasso on the inputs, and then the last weights are averaged.
        """
        share = np.ones(len(inputs)) if weights is None else weights / weights.mean()
        share, targets = share.astype(np.float32), targets.astype(np.float32)
        train = np.flatnonzero(~held) if not held.all() else np.arange(len(held))
        test = self._scored(np.flatnonzero(held) if held.any() else train, inputs, rng)
        batches = self._batches(train, inputs, rng)
        # Both penalties follow the log's own noise, which is this share of a batch's.
        noise = min(BATCH / len(train), 0.25)
        decay, lasso = shrinkage * DECAY * noise, shrinkage * LASSO * noise**0.5

        def score() -> float:
            return float(np.mean(share[test] * loss(self(inputs[test]), targets[test])[0]))

        self.scores = [score()]
        best, average, optimizer = self.weights.copy(), self.weights.copy(), Adam(self)
        for update, rows in zip(range(1, updates + 1), batches, strict=False):
            decayed = rate * min(update / 20, 1.5 * (1 - update / (updates + 1)), 1)
            optimizer.step(inputs[rows], targets[rows], loss, decayed, share[rows])
            if shrinkage:
                self._shrink(decayed * decay, decayed * lasso)
                average += (self.weights - average) / AVERAGED
            if not update % max(updates // CHECKS, 1):
                latest = self.weights.copy()
                self.weights[:] = average if shrinkage else latest
                self.scores.append(score())
                if self.scores[-1] < min(self.scores[:-1]):
                    best = self.weights.copy()
                self.weights[:] = latest
        self.weights[:] = best
        return self

    @classmethod
    def mean_of(cls, members: "Sequence[Network]") -> "Network":
        """One wider network whose output is the mean of some that share inputs and sizes."""
        first = members[0]
        whole = first.copy()
        whole.sizes = (
            first.sizes[0],
            *(len(members) * n for n in first.sizes[1:-1]),
            first.sizes[-1],
        )
        layers = list(zip(*(one._layers(one.weights) for one in members), strict=True))
        blocks = [np.hstack([np.vstack(layer) for layer in layers[0]])]
        for matrices, offsets in (zip(*layer, strict=True) for layer in layers[1:-1]):
            blocks.append(np.vstack([block_diag(*matrices), np.hstack(offsets)]))
        matrices, offsets = zip(*layers[-1], strict=True)
        blocks.append(np.vstack([*matrices, sum(offsets)]) / len(members))
        whole.weights = np.concatenate([block.ravel() for block in blocks])
        return whole

    def copy(self) -> Self:
        """An independent network with the same weights."""
        return deepcopy(self)

    def gradient(self, inputs: Floats, targets: Any, loss: Loss, weights: Floats | None) -> Floats:
        """The gradient of the mean loss, by backpropagation."""
        outputs, *trace = self._forward(inputs)
        return self._backward(mean_gradient(outputs, targets, loss, weights), *trace)[0]

    def _scored(self, rows: Ints, inputs: Floats, rng: Rng) -> Ints:
        return rng.permutation(rows)[:MAX_SCORED]

    def _batches(self, rows: Ints, inputs: Floats, rng: Rng) -> Iterator[Ints]:
        while True:
            yield rows[rng.integers(len(rows), size=BATCH)]

    def _shrink(self, decay: float, lasso: float) -> None:
        layers = self._layers(self.weights)
        for matrix, _ in layers:
            matrix *= 1 - decay
        first = layers[0][0]
        sizes = np.sqrt(np.einsum("ij,ij->i", first, first) / first.shape[1]) + 1e-9
        first *= np.maximum(1 - lasso / sizes, 0)[:, None]

    def _backward(
        self, delta: Floats, seen: list[Floats], slopes: list[Floats]
    ) -> tuple[Floats, Floats]:
        """From the gradient in the outputs, those in the weights and in the first layer's sums."""
        gradient = np.empty_like(self.weights)
        layers = zip(self._layers(self.weights), self._layers(gradient), seen, strict=True)
        for (matrix, _), (by_matrix, by_offset), below in reversed(list(layers)):
            np.matmul(below.T, delta, out=by_matrix)
            delta.sum(axis=0, out=by_offset)
            if slopes:
                delta = (delta @ matrix.T) * (below / slopes.pop())
        return gradient, delta

    def _forward(self, inputs: Floats) -> tuple[Floats, list[Floats], list[Floats]]:
        """The outputs, each layer's input, and each rectifier's root.

        The rectifier is squareplus (Barron 2021), whose slope is its value over its root.
        """
        seen, roots = [((inputs - self.center) * self.factor).astype(np.float32, copy=False)], []
        *body, (matrix, offset) = self._layers(self.weights)
        for weights, bias in body:
            total = seen[-1] @ weights
            total += bias
            root = total * total
            root += 0.25
            np.sqrt(root, out=root)
            total += root
            total *= 0.5
            roots.append(root)
            seen.append(total)
        return seen[-1] @ matrix + offset, seen, roots

    def _layers(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        layers, start = [], 0
        for a, b in pairwise(self.sizes):
            block = flat[start : (start := start + (a + 1) * b)].reshape(a + 1, b)
            layers.append((block[:-1], block[-1]))
        return layers


class Adam:
    """Adam (Kingma and Ba 2015) on one network."""

    def __init__(self, network: Network) -> None:
        self.network, self.steps = network, 0
        self.mean, self.square = np.zeros_like(network.weights), np.zeros_like(network.weights)

    def step(
        self, inputs: Floats, targets: Any, loss: Loss, rate: float, weights: Floats | None = None
    ) -> None:
        """One update on a batch."""
        gradient = self.network.gradient(inputs, targets, loss, weights)
        self.steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.01 * (gradient**2 - self.square)
        size = rate * (1 - 0.99**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        self.network.weights -= size * self.mean / (np.sqrt(self.square) + 1e-8)
