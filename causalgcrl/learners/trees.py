"""Gradient boosting and random forests, both grown by xgboost."""

from itertools import count
from math import ceil
from typing import Any

import numpy as np
import xgboost
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, is_classifier

from causalgcrl.arrays import Bools, Floats, Ints, Numbers
from causalgcrl.learners.base import Classifier, Regressor, Weighted

SUBSAMPLE = 0.632
"""The share of the rows that a bootstrap sample would hold."""


class _Trees(BaseEstimator):
    def __init__(
        self,
        trees: int = 100,
        depth: int = 4,
        eta: float = 0.1,
        forest: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.trees = trees
        self.depth = depth
        self.eta = eta
        self.forest = forest
        self.random_state = random_state

    def predict_held_out(self, X: Floats, y: Numbers, fold: Ints) -> Floats:
        """Predict each row by trees grown on the other folds, far sooner than by `fit` on each.

        One booster has an output for each fold, so the columns are binned once, without `y`.

        Parameters
        ----------
        X, y : arrays
            The features and the target. A classifier's labels are 0, 1, ...
        fold : array of shape (rows,)
            Each row's fold, numbered from 0.
        """
        targets = y[:, None]
        if is_classifier(self) and y.max() > 1:
            targets = np.eye(y.max() + 1)[y]
        grow = self._bag_folds if self.forest else self._boost_folds
        outputs = grow(X, targets.astype(np.float32), fold).squeeze()
        return _shares(outputs) if is_classifier(self) else outputs

    def _bag_folds(self, X: Floats, targets: Floats, fold: Ints) -> Floats:
        """Out-of-bag predictions (Breiman 1996), by trees that each leave out several folds."""
        folds, rng = fold.max() + 1, np.random.default_rng(self.random_state or 0)
        hidden, rounds = max(2 * folds // 5, 1), ceil(self.trees / folds)
        # A tree gets as many rows as it would if only one fold were left out.
        subsample = min(SUBSAMPLE * (folds - 1) / (folds - hidden), 1)
        batch = _Batch(X, folds, targets.shape[1], self._settings() | {"subsample": subsample})
        total = np.zeros(targets.shape)
        before: Floats | float = 0.0
        for _ in range(rounds):
            seen = ((rng.permutation(folds)[:, None] + np.arange(folds)) % folds >= hidden)[fold]
            mean, shown = _means(targets, seen)
            after = batch.grow((mean - targets[:, None]) * shown, shown)
            total += np.einsum("rf,rfk->rk", ~seen, mean + after - before)
            before = after
        return np.asarray(total / (rounds * hidden))

    def _boost_folds(self, X: Floats, targets: Floats, fold: Ints) -> Floats:
        folds, width = fold.max() + 1, targets.shape[1]
        batch = _Batch(X, folds, width, self._settings())
        mean, shown = _means(targets, fold[:, None] != np.arange(folds))
        copies = np.repeat(targets[:, None], folds, axis=1)
        start, classify = mean, is_classifier(self)
        if classify:
            mean = mean.clip(1e-6, 1 - 1e-6)
            start = logit(mean) if width == 1 else np.log(mean)
        fitted = mean
        for _ in range(self.trees):
            # As in xgboost's own objectives, where the softmax's curvature is doubled.
            curvature = fitted * (1 - fitted) * min(width, 2) if classify else 1
            fitted = start + batch.grow((fitted - copies) * shown, curvature * shown)
            if classify:
                fitted = expit(fitted) if width == 1 else softmax(fitted, axis=2)
        return np.asarray(fitted[np.arange(len(X)), fold], dtype=float)

    def _settings(self) -> dict[str, Any]:
        settings = {"max_depth": self.depth, "eta": self.eta, "seed": self.random_state or 0}
        if self.forest:
            # Each tree is grown on a sample of the rows, and each split on a sample of the columns.
            settings |= {"eta": 1, "lambda": 1e-5, "min_child_weight": 5}
            settings |= {"subsample": SUBSAMPLE, "colsample_bynode": 0.8}
        return settings | {"max_bin": 64}

    def _grow(self, X: Floats, y: Floats, weight: Floats | None, **settings: Any) -> None:
        if self.forest:
            settings["num_parallel_tree"] = self.trees
        rounds = 1 if self.forest else self.trees
        rows = xgboost.DMatrix(X, y, weight=weight)
        self.booster_ = xgboost.train(settings | self._settings(), rows, rounds)

    def _outputs(self, X: Floats) -> Floats:
        return np.asarray(self.booster_.inplace_predict(X), dtype=float)


class TreesRegressor(Weighted, Regressor, _Trees):
    """`trees` boosted at the rate `eta` or, with `forest`, averaged as a random forest.

    Parameters
    ----------
    trees, depth : int
        How many trees to grow, and how deep.
    eta : float
        The learning rate of boosting.
    forest : bool
        Whether to grow a random forest instead.
    random_state : int or None
        Seeds a forest's samples.
    """

    def _fit(self, X: Floats, y: Floats, weight: Floats | None) -> None:
        self._grow(X, y, weight)

    def _predict(self, X: Floats) -> Floats:
        return self._outputs(X)


class TreesClassifier(Weighted, Classifier, _Trees):
    """Trees for the chance of each class. A forest averages the class shares in its leaves.

    Parameters
    ----------
    trees, depth, eta, forest, random_state
        As for `TreesRegressor`.
    """

    def _fit(self, X: Floats, y: Any, weight: Floats | None) -> None:
        count = len(self.classes_)
        if count == 2:
            self._grow(
                X, y, weight, objective="reg:squarederror" if self.forest else "binary:logistic"
            )
        elif self.forest:
            self._grow(X, np.eye(count)[y], weight)
        else:
            self._grow(X, y, weight, objective="multi:softprob", num_class=count)

    def _predict(self, X: Floats) -> Floats:
        return _shares(self._outputs(X))


class _Batch:
    """Models that share their rows and bins, and grow from gradients of their own."""

    def __init__(self, X: Floats, models: int, width: int, settings: dict[str, Any]) -> None:
        self.rows = xgboost.DMatrix(X, np.zeros((len(X), models * width), dtype=np.float32))
        self.booster = xgboost.Booster(settings | {"base_score": 0}, [self.rows])
        self.rounds = count()

    def grow(self, gradient: Floats, curvature: Floats) -> Floats:
        """Add a tree to each, and return all their sums. Arrays are (rows, models, outputs)."""
        flat = gradient.reshape(len(gradient), -1)
        self.booster.boost(
            self.rows, next(self.rounds), grad=flat, hess=curvature.reshape(flat.shape)
        )
        return self.booster.predict(self.rows, validate_features=False).reshape(gradient.shape)


def _means(targets: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """Each model's mean of the rows that it sees, and `seen` with a copy for each output."""
    shown = seen.astype(np.float32)
    mean = shown.T @ targets / shown.sum(axis=0)[:, None]
    return mean, np.repeat(shown[:, :, None], targets.shape[1], axis=2)


def _shares(outputs: Floats) -> Floats:
    shares = np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs
    shares = shares.clip(1e-9)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
