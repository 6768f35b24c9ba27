"""The Super Learner of van der Laan, Polley and Hubbard (2007), with the library of Table 1."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn import neural_network
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from causalgcrl.arrays import Floats, Numbers
from causalgcrl.learners.base import Classifier, Regressor
from causalgcrl.learners.catalog import Kind, make_learner

TREES = (
    {"forest": True, "trees": 50, "depth": 4},
    {"forest": True, "trees": 30, "depth": 8},
    {"trees": 50, "depth": 2, "eta": 0.3},
    {"trees": 40, "depth": 5, "eta": 0.1},
)
"""The paper varies these settings without giving their values."""


def default_library(kind: Kind, seed: int) -> list[Any]:
    """A GLM, a GAM, a network of one hidden layer, two random forests and two boosted models."""
    network = getattr(neural_network, f"MLP{kind}")
    shallow = network(hidden_layer_sizes=(16,), solver="lbfgs", max_iter=30, random_state=seed)
    return [
        make_learner("glm", kind),
        make_learner("gam", kind),
        make_pipeline(StandardScaler(), shallow),
        *(make_learner("boosting", kind, seed).set_params(**trees) for trees in TREES),
    ]


class _Ensemble:
    _check_and_fit: Callable[..., Self]
    classes_: Numbers

    def __init__(
        self, library: Sequence[Any] | None = None, folds: int = 10, random_state: int | None = 0
    ) -> None:
        self.library = library
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Weigh and fit the library, and return the model.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The features.
        y : array of shape (rows,)
            The target.
        groups : array of shape (rows,), optional
            Rows of one group, such as an episode, stay in one fold.
        """
        return self._check_and_fit(X, y, groups)

    def _fit(self, X: Floats, y: Any, groups: ArrayLike | None) -> None:
        seed, classify = self.random_state or 0, is_classifier(self)
        library = self.library or default_library("Classifier" if classify else "Regressor", seed)
        groups = np.arange(len(y)) if groups is None else groups
        truth = np.eye(len(self.classes_))[y] if classify else y
        # With a single group nothing can be held out, and the first learner is the answer.
        self.weights_ = np.eye(len(library))[0]
        if (folds := min(self.folds, len(np.unique(groups)))) > 1:
            errors = np.empty((len(library), *truth.shape))
            for train, test in GroupKFold(folds, shuffle=True, random_state=seed).split(
                X, y, groups
            ):
                for error, learner in zip(errors, library, strict=True):
                    model = _fitted(learner, X[train], y[train])
                    error[test] = self._outputs(model, X[test]) - truth[test]
            self.weights_ = convex_weights(errors.reshape(len(library), -1).T)
        used = np.flatnonzero(self.weights_).tolist()
        self.members_ = {i: _fitted(library[i], X, y) for i in used}

    def _predict(self, X: Floats) -> Floats:
        terms = [self.weights_[i] * self._outputs(model, X) for i, model in self.members_.items()]
        return np.asarray(np.sum(terms, axis=0))

    def _outputs(self, model: Any, X: Floats) -> Floats:
        if not is_classifier(self):
            return np.asarray(model.predict(X))
        # A fold may lack some classes, or all but one.
        chances = np.zeros((len(X), len(self.classes_)))
        chances[:, model.classes_] = model.predict_proba(X) if len(model.classes_) > 1 else 1
        return chances


class SuperLearnerRegressor(_Ensemble, Regressor, BaseEstimator):
    """The convex combination of a library with the least cross-validated squared error.

    Parameters
    ----------
    library : sequence of estimators, optional
        By default a GLM, a GAM, a small network, two random forests and two boosted models.
    folds : int
        The folds of the cross-validation.
    random_state : int or None
        Seeds the folds and the default library.

    Attributes
    ----------
    weights_ : ndarray
        Each learner's weight, in the library's order.
    """


class SuperLearnerClassifier(_Ensemble, Classifier, BaseEstimator):
    """The same combination, of class probabilities.

    Parameters
    ----------
    library, folds, random_state
        As for `SuperLearnerRegressor`.
    """


def convex_weights(errors: Floats) -> Floats:
    """The w ≥ 0 that sums to 1 and minimises ‖errors · w‖.

    Writing u = c w, the problem ‖errors · u‖² + (Σ u − 1)² has the same best w for every c > 0,
    so one non-negative least squares fit solves it exactly.
    """
    scaled = errors / (np.linalg.norm(errors, axis=0).min() or 1)
    system = np.vstack([scaled, np.ones(errors.shape[1])])
    weights = nnls(system, np.append(np.zeros(len(errors)), 1))[0]
    return np.asarray(weights / weights.sum())


def _fitted(learner: Any, X: Floats, y: Any) -> Any:
    with warnings.catch_warnings():
        # The network stops early by design; cross-validation judges the result.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return clone(learner).fit(X, y)
