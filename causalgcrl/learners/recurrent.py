"""A network with a memory of the episode so far.

The memory is a gated linear recurrence (Martin and Cundy 2018). Its gates see only the last step,
so that a batch of episodes is one pass through each network. It can hold a running mean, a fading
trace or a Kalman filter's estimate.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.learners.network import BATCH, MAX_SCORED, Loss, Network, mean_gradient

SIZE = 12
"""How many numbers the memory holds."""
PIECE = 128
"""Training follows an episode for at most this many steps at a time."""


class Recurrent(Network):
    """A `Network` of consecutive rows, laid out by `sequence`.

    Parameters
    ----------
    inputs : ndarray
        Typical rows.
    width : int
        How many of their columns belong to the step itself.
    bias, rng
        As for `Network`.

    Attributes
    ----------
    head : Network
        Gives the outputs, from the memory followed by a step's own inputs.
    """

    def __init__(self, inputs: Floats, width: int, bias: Floats, rng: Rng) -> None:
        self.width, typical = width, inputs[:: len(inputs) // MAX_SCORED + 1]
        self.head = Network(
            np.hstack([rng.normal(size=(len(typical), SIZE)), typical[:, :width]]),
            bias,
            rng,
        )
        # At first the memories last from one step to twenty, and hold random traces.
        gates = np.append(np.linspace(-1, 3, SIZE), np.zeros(SIZE))
        self.cell = Network(inputs[:, width:-1], gates, rng, (32,))
        traces = self.cell._layers(self.cell.weights)[-1][0][:, SIZE:]
        traces[:] = 0.3 * rng.normal(size=traces.shape) / np.sqrt(len(traces))
        self.weights = np.append(self.head.weights, self.cell.weights)
        self.head.weights, self.cell.weights = np.split(self.weights, [len(self.head.weights)])

    @staticmethod
    def sequence(inputs: Floats, outcomes: Floats, episode: Ints) -> Floats:
        """Each row's inputs, the last row's inputs and outcomes, and how many precede it."""
        before = np.roll(np.hstack([inputs, outcomes]), 1, axis=0)
        age = np.arange(len(episode)) - np.searchsorted(episode, episode)
        return np.hstack([inputs, before, age[:, None]], dtype=np.float32)

    def __call__(self, inputs: Floats) -> Floats:
        """The outputs, (rows, outputs)."""
        return self.head(np.hstack([self.memories(inputs), inputs[:, : self.width]]))

    def memories(self, inputs: Floats) -> Floats:
        """The memory before each row."""
        return _scan(*_gated(self.cell(inputs[:, self.width : -1]), inputs[:, -1:] > 0))

    def after(self, memory: Floats, inputs: Floats, outcomes: Floats) -> Floats:
        """The memory of each of some episodes after one more step."""
        kept, added = _gated(self.cell(np.hstack([inputs, outcomes])), True)
        return kept * memory + added

    def gradient(self, inputs: Floats, targets: Any, loss: Loss, weights: Floats | None) -> Floats:
        """The gradient of the mean loss, by backpropagation through time."""
        follows = inputs[:, -1:] % PIECE > 0
        gates, *cell_trace = self.cell._forward(inputs[:, self.width : -1])
        kept, added = _gated(gates, follows)
        memory = _scan(kept, added)
        outputs, *trace = self.head._forward(np.hstack([memory, inputs[:, : self.width]]))
        by_head, delta = self.head._backward(mean_gradient(outputs, targets, loss, weights), *trace)
        delta = (
            delta @ self.head._layers(self.head.weights)[0][0][:SIZE].T * self.head.factor[:SIZE]
        )
        delta = _scan(np.roll(kept, -1, axis=0)[::-1], delta[::-1])[::-1]
        by_gates = np.hstack([delta * (memory - added) * (1 - kept), delta * follows])
        return np.append(by_head, self.cell._backward(by_gates, *cell_trace)[0])

    def _scored(self, rows: Ints, inputs: Floats, rng: Rng) -> Ints:
        return rows[:MAX_SCORED]

    def _batches(self, rows: Ints, inputs: Floats, rng: Rng) -> Iterator[Ints]:
        starts = np.flatnonzero(inputs[rows, -1] % PIECE == 0)
        lengths = np.diff(starts, append=len(rows))
        while True:
            chosen = rng.integers(len(starts), size=round(BATCH / lengths.mean()))
            ends = np.cumsum(lengths[chosen])
            first = np.repeat(starts[chosen] + lengths[chosen] - ends, lengths[chosen])
            yield rows[first + np.arange(ends[-1])]

    def _shrink(self, decay: float, lasso: float) -> None:
        self.head._shrink(decay, lasso)
        self.cell._shrink(decay, lasso)


def _gated(gates: Floats, follows: Bools | bool) -> tuple[Floats, Floats]:
    """The share of the memory that is kept, and what is added to it."""
    return expit(gates[:, :SIZE]) * follows, gates[:, SIZE:] * follows


def _scan(kept: Floats, added: Floats) -> Floats:
    """Solve h[t] = kept[t] h[t - 1] + added[t], in a logarithmic number of passes."""
    kept, total, reach = kept.copy(), added.copy(), 1
    while reach < len(kept) and kept[reach:].max() > 1e-6:
        total[reach:] += kept[reach:] * total[:-reach]
        kept[reach:] = kept[reach:] * kept[:-reach]
        reach *= 2
    return total
