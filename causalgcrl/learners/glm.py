"""Generalised linear and additive models."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from causalgcrl.arrays import Floats, Ints
from causalgcrl.learners.base import Classifier, Regressor, Scaling, Weighted

NEWTON_WEIGHTS = 200


class _Linear(BaseEstimator):
    def __init__(self, penalty: float = 0.01) -> None:
        self.penalty = penalty

    def _learn_basis(self, X: Floats, weight: Floats | None) -> None:
        self.scaling_ = Scaling.of(X, weight)

    def _basis(self, X: Floats) -> Floats:
        return self.scaling_(X)

    def _design(self, X: Floats) -> Floats:
        """The basis and an intercept, transposed: products are faster along contiguous rows."""
        return np.vstack([self._basis(X).T, np.ones(len(X))])

    def _ridge(self, columns: int) -> Floats:
        return np.diag([self.penalty] * (columns - 1) + [0.0])


class GLMRegressor(Weighted, Regressor, _Linear):
    """Least squares on main terms.

    `penalty` is a slight ridge on standardised columns, so that collinear ones have a solution.
    """

    def _fit(self, X: Floats, y: Floats, weight: Floats | None) -> None:
        self._learn_basis(X, weight)
        design = self._design(X)
        weighted = design if weight is None else design * weight
        self.weights_ = np.linalg.solve(
            weighted @ design.T + self._ridge(len(design)), weighted @ y
        )

    def _predict(self, X: Floats) -> Floats:
        return np.asarray(self.weights_ @ self._design(X))


class GLMClassifier(Weighted, Classifier, _Linear):
    """Logistic regression on main terms, with the same slight ridge."""

    def _fit(self, X: Floats, y: Any, weight: Floats | None) -> None:
        self._learn_basis(X, weight)
        design = self._design(X)
        if (len(self.classes_) - 1) * len(design) <= NEWTON_WEIGHTS:
            self.weights_ = _newton(design, y, self._ridge(len(design)), weight)
        else:
            model = LogisticRegression(C=1 / self.penalty, max_iter=1000).fit(
                design[:-1].T, y, weight
            )
            weights = np.column_stack([model.coef_, model.intercept_])
            # With two classes, scikit-learn leaves out the first one's zeros.
            self.weights_ = np.pad(weights, [(len(self.classes_) - len(weights), 0), (0, 0)])

    def _predict(self, X: Floats) -> Floats:
        return _softmax(self.weights_ @ self._design(X)).T


class _Additive(_Linear):
    def __init__(self, penalty: float = 1.0, knots: int = 5) -> None:
        self.penalty = penalty
        self.knots = knots

    def _learn_basis(self, X: Floats, weight: Floats | None) -> None:
        super()._learn_basis(X, weight)
        self.curved_ = [j for j, column in enumerate(X.T) if len(np.unique(column)) > self.knots]
        if self.curved_:
            self.splines_ = SplineTransformer(n_knots=self.knots).fit(X[:, self.curved_])

    def _basis(self, X: Floats) -> Floats:
        curves = [self.splines_.transform(X[:, self.curved_])] if self.curved_ else []
        return np.hstack([super()._basis(X), *curves])


class GAMRegressor(_Additive, GLMRegressor):
    """A line and a penalised cubic spline for each column. Past the data, only the line goes on."""


class GAMClassifier(_Additive, GLMClassifier):
    """The logistic form of `GAMRegressor`."""


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _newton(design: Floats, y: Ints, ridge: Floats, weight: Floats | None) -> Floats:
    """Penalised multinomial weights, with those of the first class held at 0.

    On the many small fits of a policy, a general solver's set-up costs more than all of this.
    """
    others, width = int(y.max()), len(design)
    weights = np.zeros((others + 1, width))
    taken = y == np.arange(1, others + 1)[:, None]
    curvature = np.empty((others, width, others, width))
    weighted = design if weight is None else design * weight
    for _ in range(100):
        chance = _softmax(weights @ design)[1:]
        gradient = ((taken - chance) @ weighted.T - weights[1:] @ ridge).ravel()
        for i, j in combinations_with_replacement(range(others), 2):
            block = (design * (chance[i] * ((i == j) - chance[j]) + 1e-9 * (i == j))) @ weighted.T
            curvature[i, :, j] = curvature[j, :, i] = block + ridge * (i == j)
        step = np.linalg.solve(curvature.reshape(gradient.size, -1), gradient)
        change = step.reshape(others, width)
        # A step that moves some logit far has left the quadratic approximation behind.
        weights[1:] += change / max(1, np.abs(change @ design).max() / 10)
        if step @ gradient < 1e-3:
            break
    return weights
