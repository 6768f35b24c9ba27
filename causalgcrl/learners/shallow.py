"""The Super Learner's network of one hidden layer. Its folds train side by side, as one array."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from causalgcrl.arrays import Bools, Floats, Ints, Numbers
from causalgcrl.learners.base import Classifier, Regressor, Scaling

CACHED_ROWS = 1024
"""Gradients are taken this many rows at a time, so that the hidden layer stays in the cache."""


class _Shallow(BaseEstimator):
    def __init__(self, units: int = 16, steps: int = 60, random_state: int | None = 0) -> None:
        self.units = units
        self.steps = steps
        self.random_state = random_state

    def predict_held_out(self, X: Floats, y: Numbers, fold: Ints) -> Floats:
        """Predict each row by a network fitted to the other folds.

        Parameters
        ----------
        X, y : arrays
            The features and the target. A classifier's labels are 0, 1, ...
        fold : array of shape (rows,)
            Each row's fold, numbered from 0.
        """
        networks = type(self)(**self.get_params())
        networks._train(X, y, fold != np.arange(fold.max() + 1)[:, None])
        return networks._outputs(X)[fold, np.arange(len(X))]

    def _fit(self, X: Floats, y: Numbers) -> None:
        self._train(X, y, np.ones((1, len(X)), dtype=bool))

    def _predict(self, X: Floats) -> Floats:
        return np.asarray(self._outputs(X)[0])

    def _train(self, X: Floats, y: Any, seen: Bools) -> None:
        """Fit a network to each row of `seen`, by iRprop⁻ (Igel and Hüsken 2000).

        Each weight has a step size of its own, so no network learns from another's rows. The weight
        decay is the residual variance, which amounts to a standard normal prior.
        """
        self.scaling_, shown = Scaling.of(X), seen[:, None]
        if is_classifier(self):
            targets = y == np.arange(y.max() + 1)[None, :, None]
        else:
            copies = np.broadcast_to(y, shown.shape)
            self.mean_ = copies.mean(axis=2, keepdims=True, where=shown)
            self.spread_ = copies.std(axis=2, keepdims=True, where=shown)
            targets = (copies - self.mean_) / np.where(self.spread_, self.spread_, 1)
        rng, width = np.random.default_rng(self.random_state or 0), X.shape[1] + 1
        first = rng.normal(0, width**-0.5, self.units * width)
        start = np.append(first, np.zeros(targets.shape[1] * (self.units + 1)))
        self.weights_ = np.tile(start, (len(seen), 1)).astype(np.float32)
        tables = [table.astype(np.float32) for table in (self._design(X), targets, shown)]
        parts = [
            [table[..., row : row + CACHED_ROWS].copy() for table in tables]
            for row in range(0, len(X), CACHED_ROWS)
        ]
        size, last = np.full_like(self.weights_, 0.05), np.zeros_like(self.weights_)
        for _ in range(self.steps):
            gradients, squares = zip(*(self._gradient(*part) for part in parts), strict=True)
            decay = sum(squares) / shown.sum(axis=2)
            sign = np.sign(sum(gradients) + decay * self.weights_)
            turned = sign * last < 0
            size *= np.where(turned, 0.5, np.where(sign * last > 0, 1.2, 1))
            last = sign * ~turned
            self.weights_ -= size * last

    def _design(self, X: Floats) -> Floats:
        return np.vstack([self.scaling_(X).T, np.ones(len(X))])

    def _forward(self, design: Floats) -> tuple[Floats, Floats, Floats]:
        """The hidden units, the weights above them and the outputs, with the rows last."""
        count, split = len(self.weights_), self.units * len(design)
        first = self.weights_[:, :split].reshape(count, self.units, -1)
        second = self.weights_[:, split:].reshape(count, -1, self.units + 1)
        hidden = first @ design
        # numpy is several times faster with an array of zeros than with the number.
        np.maximum(hidden, np.zeros_like(hidden[0]), out=hidden)
        outputs = second[..., 1:] @ hidden + second[..., :1]
        if is_classifier(self):
            outputs = np.exp(outputs - outputs.max(axis=1, keepdims=True))
            outputs /= outputs.sum(axis=1, keepdims=True)
        return hidden, second[..., 1:], outputs

    def _gradient(self, design: Floats, targets: Floats, shown: Floats) -> tuple[Floats, Floats]:
        """Each network's gradient, and its sum of squared residuals."""
        hidden, second, outputs = self._forward(design)
        residual = (outputs - targets) * shown
        upper = np.dstack([residual.sum(axis=2), residual @ hidden.mT])
        # With one output the two products agree, but numpy's matrix product is slow.
        back = second.mT @ residual if is_classifier(self) else second.mT * residual
        back *= hidden > 0
        lower = back @ design.T
        gradient = np.hstack([lower.reshape(len(lower), -1), upper.reshape(len(upper), -1)])
        return gradient, np.einsum("fkr,fkr->f", residual, residual)[:, None]

    def _outputs(self, X: Floats) -> Floats:
        outputs = self._forward(self._design(X))[2]
        return outputs.mT if is_classifier(self) else (self.mean_ + self.spread_ * outputs)[:, 0]


class ShallowRegressor(Regressor, _Shallow):
    """A layer of rectified linear units on standardised columns, fitted by least squares.

    Parameters
    ----------
    units : int
        How many hidden units it has.
    steps : int
        How many steps to take, each on all the rows.
    random_state : int or None
        Seeds the first weights.
    """


class ShallowClassifier(Classifier, _Shallow):
    """The logistic form of `ShallowRegressor`.

    Parameters
    ----------
    units, steps, random_state
        As for `ShallowRegressor`.
    """
