"""Generalised linear and additive models."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from causalgcrl.arrays import Bools, Floats, Ints, Numbers
from causalgcrl.learners.base import Classifier, Regressor, Scaling, Weighted

NEWTON_WEIGHTS = 200
CACHED_ROWS = 4096
"""Products are taken this many rows at a time, so that their factors stay in the cache."""


class LinearModel(BaseEstimator):
    """What the models that are linear in a basis share.

    Parameters
    ----------
    penalty : float
        A slight ridge on the standardised columns, so that collinear ones have a solution.
    """

    _solve: Callable[..., Floats]

    def __init__(self, penalty: float = 0.01) -> None:
        self.penalty = penalty

    def learn_basis(self, X: Floats, weight: Floats | None = None) -> Self:
        """Learn the scales and the knots, and return the model.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        weight : array of shape (rows,), optional
            How many times each row counts.
        """
        self.scaling_ = Scaling.of(X, weight)
        return self

    def design(self, X: Floats) -> Floats:
        """The basis and then an intercept, one a row: products are faster along contiguous rows.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        """
        design = np.empty((X.shape[1] + 1, len(X)))
        np.subtract(X.T, self.scaling_.mean[:, None], out=design[:-1])
        design[:-1] *= self.scaling_.factor[:, None]
        design[-1] = 1
        return design

    def ridge(self, terms: int) -> Floats:
        """The penalty's matrix, which spares the intercept.

        Parameters
        ----------
        terms : int
            How many rows the design has.
        """
        return np.diag([self.penalty] * (terms - 1) + [0.0])

    def fit_without_each(
        self, X: Floats, y: Numbers, weight: Floats | None, held_out: Iterable[Bools]
    ) -> Iterator[Self]:
        """A fitted copy for each set of rows left out, sooner than by calling `fit` for each.

        The copies share one basis, which never sees `y`, and each starts from the last solution.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features, all finite.
        y : array of shape (rows,)
            The target. A classifier's labels are 0, 1, ..., and each copy must see them all.
        weight : array of shape (rows,) or None
            How many times each row counts.
        held_out : iterable of boolean arrays
            For each copy, the rows that it must not see.
        """
        model = clone(self).learn_basis(X, weight)
        model.n_features_in_ = X.shape[1]
        if is_classifier(model):
            model.classes_ = np.arange(y.max() + 1)
        design, start = model.design(X), None
        for hidden in held_out:
            rows, model = np.flatnonzero(~hidden), copy(model)
            counts = None if weight is None else weight[rows]
            model.weights_ = start = model._solve(design.take(rows, axis=1), y[rows], counts, start)
            yield model

    def _fit(self, X: Floats, y: Numbers, weight: Floats | None) -> None:
        self.weights_ = self._solve(self.learn_basis(X, weight).design(X), y, weight, None)


class GLMRegressor(Weighted, Regressor, LinearModel):
    """Least squares on main terms.

    Parameters
    ----------
    penalty : float
        A slight ridge on the standardised columns, so that collinear ones have a solution.
    """

    def _solve(self, design: Floats, y: Floats, weight: Floats | None, _: Floats | None) -> Floats:
        weighted = design if weight is None else design * weight
        return np.linalg.solve(weighted @ design.T + self.ridge(len(design)), weighted @ y)

    def _predict(self, X: Floats) -> Floats:
        return np.asarray(self.weights_ @ self.design(X))


class GLMClassifier(Weighted, Classifier, LinearModel):
    """Logistic regression on main terms.

    Parameters
    ----------
    penalty : float
        A slight ridge on the standardised columns, so that separated classes have a solution.
    """

    def _solve(
        self, design: Floats, y: Ints, weight: Floats | None, start: Floats | None
    ) -> Floats:
        if (len(self.classes_) - 1) * len(design) <= NEWTON_WEIGHTS:
            return _newton(design, y, self.ridge(len(design)), weight, start)
        model = LogisticRegression(C=1 / self.penalty, max_iter=1000).fit(design[:-1].T, y, weight)
        weights = np.column_stack([model.coef_, model.intercept_])
        # With two classes, scikit-learn leaves out the first one's zeros.
        return np.pad(weights, [(len(self.classes_) - len(weights), 0), (0, 0)])

    def _predict(self, X: Floats) -> Floats:
        return _softmax(self.weights_ @ self.design(X)).T


class _Additive(LinearModel):
    def __init__(self, penalty: float = 1.0, knots: int = 5, interactions: bool = False) -> None:
        self.penalty = penalty
        self.knots = knots
        self.interactions = interactions

    def learn_basis(self, X: Floats, weight: Floats | None = None) -> Self:
        self.curved_ = [j for j, column in enumerate(X.T) if len(np.unique(column)) > self.knots]
        if self.curved_:
            self.splines_ = SplineTransformer(n_knots=self.knots).fit(X[:, self.curved_])
        return super().learn_basis(X, weight)

    def design(self, X: Floats) -> Floats:
        lines, intercept = np.split(super().design(X), [-1])
        basis = [lines]
        if self.curved_:
            basis.append(self.splines_.transform(X[:, self.curved_]).T)
        if self.interactions:
            basis += [lines[j] * lines[j:] for j in range(len(lines))]
        return np.vstack([*basis, intercept])


class GAMRegressor(_Additive, GLMRegressor):
    """A line and a penalised cubic spline for each column. Past the data, only the line goes on.

    Parameters
    ----------
    penalty : float
        The ridge on every term.
    knots : int
        How many evenly spaced knots each spline has. A column with no more values has no spline.
    interactions : bool
        Whether to add the squares and the pairwise products of the standardised columns.
    """


class GAMClassifier(_Additive, GLMClassifier):
    """The logistic form of `GAMRegressor`.

    Parameters
    ----------
    penalty, knots, interactions
        As for `GAMRegressor`.
    """


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _newton(
    design: Floats, y: Ints, ridge: Floats, weight: Floats | None, start: Floats | None
) -> Floats:
    """Penalised multinomial weights, with those of the first class held at 0.

    On the many small fits of a policy, a general solver's set-up costs more than all of this.
    """
    others, width = int(y.max()), len(design)
    weights = np.zeros((others + 1, width)) if start is None else start.copy()
    taken = y == np.arange(1, others + 1)[:, None]
    curvature = np.empty((others, width, others, width))
    weighted = design if weight is None else design * weight
    parts = [slice(first, first + CACHED_ROWS) for first in range(0, len(y), CACHED_ROWS)]
    for _ in range(100):
        chance = _softmax(weights @ design)[1:]
        gradient = ((taken - chance) @ weighted.T - weights[1:] @ ridge).ravel()
        for i, j in combinations_with_replacement(range(others), 2):
            variance = chance[i] * ((i == j) - chance[j]) + 1e-9 * (i == j)
            block = sum((design[:, part] * variance[part]) @ weighted[:, part].T for part in parts)
            curvature[i, :, j] = curvature[j, :, i] = block + ridge * (i == j)
        step = np.linalg.solve(curvature.reshape(gradient.size, -1), gradient)
        change = step.reshape(others, width)
        # A step that moves some logit far has left the quadratic approximation behind.
        weights[1:] += change / max(1, np.abs(change @ design).max() / 10)
        if step @ gradient < 1e-3:
            break
    return weights
