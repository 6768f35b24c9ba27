"""Gradient boosting and random forests, both grown by xgboost."""

from typing import Any

import numpy as np
import xgboost
from sklearn.base import BaseEstimator

from causalgcrl.arrays import Floats
from causalgcrl.learners.base import Classifier, Regressor, Weighted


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

    def _grow(self, X: Floats, y: Floats, weight: Floats | None, **settings: Any) -> None:
        settings |= {"max_depth": self.depth, "eta": self.eta, "seed": self.random_state or 0}
        if self.forest:
            # One round of many trees, each on a sample of the rows and each split on the columns.
            settings |= {"num_parallel_tree": self.trees, "eta": 1, "lambda": 1e-5}
            settings |= {"subsample": 0.632, "colsample_bynode": 0.8, "min_child_weight": 5}
        rounds = 1 if self.forest else self.trees
        rows = xgboost.DMatrix(X, y, weight=weight)
        self.booster_ = xgboost.train(settings | {"max_bin": 64}, rows, rounds)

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
        shares = self._outputs(X)
        shares = np.column_stack([1 - shares, shares]) if shares.ndim == 1 else shares
        shares = shares.clip(1e-9)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))
