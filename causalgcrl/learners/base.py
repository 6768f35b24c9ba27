"""What the learners share: scikit-learn's input checks around their own `_fit` and `_predict`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from causalgcrl.arrays import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Scaling:
    """Standardises columns. One that was constant stays 0, whatever it later holds."""

    mean: Floats
    factor: Floats

    @classmethod
    def of(cls, values: Floats, weight: Floats | None = None) -> Self:
        varies = np.ptp(values, axis=0) > 0
        mean = np.average(values, axis=0, weights=weight)
        spread = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weight))
        return cls(mean, varies / np.where(varies, spread, 1))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.mean) * self.factor


class Regressor(RegressorMixin):
    _fit: Callable[..., None]
    _predict: Callable[..., Floats]

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model, and return it.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        y : array of shape (rows,)
            The target.
        """
        return self._check_and_fit(X, y)

    def _check_and_fit(self, X: ArrayLike, y: ArrayLike, *extra: Any) -> Self:
        table, target = _training_data(self, X, y, y_numeric=True)
        self._fit(table, target.astype(float), *extra)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The predicted mean of each row.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        """
        table = _checked(self, X)
        return self._predict(table)


class Classifier(ClassifierMixin):
    """`_fit` gets the classes as 0, 1, ..., and only if there are at least two."""

    _fit: Callable[..., None]
    _predict: Callable[..., Floats]

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model, and return it.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        y : array of shape (rows,)
            The target.
        """
        return self._check_and_fit(X, y)

    def _check_and_fit(self, X: ArrayLike, y: ArrayLike, *extra: Any) -> Self:
        table, labels = _training_data(self, X, y)
        if labels.dtype.kind not in "biu":
            check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) > 1:
            self._fit(table, np.searchsorted(self.classes_, labels), *extra)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probability of each of `classes_`.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        """
        table = _checked(self, X)
        return self._predict(table) if len(self.classes_) > 1 else np.ones((len(table), 1))

    def predict(self, X: ArrayLike) -> Any:
        """Each row's likeliest class.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class Weighted:
    """Gives `fit` a `sample_weight`, which `_fit` gets as its third argument."""

    _check_and_fit: Callable[..., Self]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, and return it.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        y : array of shape (rows,)
            The target.
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        """
        if sample_weight is None:
            return self._check_and_fit(X, y, None)
        weight = np.asarray(sample_weight, dtype=float)
        if weight.shape != np.asarray(y).shape[:1] or not (weight >= 0).all() or not weight.any():
            raise ValueError(
                "sample_weight needs a weight of 0 or more for each row, not all zero."
            )
        if not weight.all():
            # Such rows must not set the scale, the knots or the classes either.
            X, y, weight = (_safe_indexing(rows, weight > 0) for rows in indexable(X, y, weight))
        return self._check_and_fit(X, y, weight)


def _is_plain(values: Any, ndim: int) -> bool:
    """Whether this is a finite array of numbers, which needs none of scikit-learn's checks.

    They take longer than a small GLM does to fit, and a policy fits and asks dozens of those.
    """
    plain = type(values) is np.ndarray and values.ndim == ndim and values.dtype.kind in "fi"
    return bool(plain and values.size and np.isfinite(values).all())


def _training_data(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Floats, Any]:
    if _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y):
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
    else:
        X, y = validate_data(estimator, X, y, **options)
    return np.asarray(X, dtype=float, order="F"), y


def _checked(estimator: Any, X: Any) -> Floats:
    if not (_is_plain(X, 2) and X.shape[1] == getattr(estimator, "n_features_in_", None)):
        check_is_fitted(estimator)
        X = validate_data(estimator, X, reset=False)
    return np.asarray(X, dtype=float, order="F")
