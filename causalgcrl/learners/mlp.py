"""The network of Table 1, in torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor
from torch.nn import functional

from causalgcrl.arrays import Floats, Ints
from causalgcrl.learners.base import Classifier, Regressor, Scaling
from causalgcrl.learners.cuda_graphs import free_lane
from causalgcrl.learners.descent import descend

CHUNK = 8192


class _Network(BaseEstimator):
    def __init__(
        self,
        hidden: tuple[int, ...] = (1024, 1024),
        dropout: float = 0.0,
        learning_rate: float = 1e-3,
        epochs: int = 20,
        batch_size: int = 256,
        device: str | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.device = device
        self.random_state = random_state

    def _train(self, X: Floats, y: Tensor, outputs: int, loss: Callable[..., Tensor]) -> None:
        device = torch.device(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.scaling_ = Scaling.of(X)
        with free_lane(device) as lane:
            # A generator of its own keeps a fit apart from other threads and from global seeds.
            rng = torch.Generator(device).manual_seed(self.random_state or 0)
            inputs = torch.tensor(self.scaling_(X), dtype=torch.float32, device=device)
            weights = [
                torch.empty(shape, device=device).uniform_(-(wide**-0.5), wide**-0.5, generator=rng)
                for wide, tall in pairwise((X.shape[1], *self.hidden, outputs))
                for shape in ((tall, wide), (tall,))
            ]
            if lane is None:
                learn = partial(descend, loss=loss, dropout=self.dropout)
            else:
                learn = partial(lane.descend, losses=_Losses(loss, self.dropout))
            learned = learn(
                weights,
                inputs,
                y.to(device),
                rng,
                rate=self.learning_rate,
                epochs=self.epochs,
                batch_size=self.batch_size,
            )
            self.weights_ = [weight.detach().cpu() for weight in learned]

    def _outputs(self, X: Floats) -> Tensor:
        """In double precision, so that a row's result does not depend on its batch."""
        device = torch.device((self.device or "cuda") if torch.cuda.is_available() else "cpu")
        with free_lane(device):
            weights = [weight.to(device).double() for weight in self.weights_]
            batches = torch.split(torch.tensor(self.scaling_(X)), CHUNK)
            return torch.cat([_forward(weights, batch.to(device)).cpu() for batch in batches])


class MLPRegressor(Regressor, _Network):
    """ReLU layers trained by Adam, on a GPU if there is one and `device` does not say otherwise.

    The defaults are those of Table 1, but for `batch_size`, which the paper omits. On a CUDA
    GPU, training multiplies matrices in TF32, and fits in different threads run side by side.
    On a CPU it uses bfloat16 if there are instructions for that, and prunes the units that die.

    Parameters
    ----------
    hidden : tuple of int
        The width of each hidden layer.
    dropout : float
        The share of hidden units dropped in training.
    learning_rate : float
        Adam's step size.
    epochs, batch_size : int
        The passes over the rows, and the rows in each step.
    device : str or None
        A torch device, such as "cpu".
    random_state : int or None
        Seeds the weights and the order of the rows.
    """

    def _fit(self, X: Floats, y: Floats) -> None:
        self.center_, self.spread_ = y.mean(), y.std()
        scaled = torch.tensor((y - self.center_) / (self.spread_ or 1), dtype=torch.float32)
        self._train(X, scaled[:, None], 1, functional.mse_loss)

    def _predict(self, X: Floats) -> Floats:
        return np.asarray(self._outputs(X)[:, 0].numpy() * self.spread_ + self.center_)


class MLPClassifier(Classifier, _Network):
    """The same network with a softmax.

    Parameters
    ----------
    hidden, dropout, learning_rate, epochs, batch_size, device, random_state
        As for `MLPRegressor`.
    """

    def _fit(self, X: Floats, y: Ints) -> None:
        self._train(X, torch.tensor(y), len(self.classes_), functional.cross_entropy)

    def _predict(self, X: Floats) -> Floats:
        return self._outputs(X).softmax(dim=1).numpy()


@dataclass(frozen=True)
class _Losses:
    """Each row's loss in training on a GPU."""

    loss: Callable[..., Tensor]
    dropout: float

    def __call__(
        self, weights: list[Tensor], inputs: Tensor, targets: Tensor, rng: torch.Generator
    ) -> Tensor:
        outputs = _forward(weights, inputs, self.dropout, rng)
        return self.loss(outputs, targets, reduction="none").flatten()


def _forward(
    weights: list[Tensor], x: Tensor, dropout: float = 0.0, rng: torch.Generator | None = None
) -> Tensor:
    for layer in range(0, len(weights) - 2, 2):
        x = functional.linear(x, *weights[layer : layer + 2]).relu()
        if dropout:
            x = x * torch.empty_like(x).bernoulli_(1 - dropout, generator=rng).div_(1 - dropout)
    return functional.linear(x, *weights[-2:])
