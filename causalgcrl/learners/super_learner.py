"""The Super Learner of van der Laan, Polley and Hubbard (2007), with the library of Table 1."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_consistent_length

from causalgcrl.arrays import Floats, Numbers
from causalgcrl.learners.base import Classifier, Regressor
from causalgcrl.learners.catalog import Kind, fit_learner, make_learner
from causalgcrl.learners.crossfit import assign_folds, cross_predict
from causalgcrl.learners.shallow import ShallowClassifier, ShallowRegressor

TREES = (
    {"forest": True, "trees": 50, "depth": 4},
    {"forest": True, "trees": 30, "depth": 8},
    {"trees": 25, "depth": 2, "eta": 0.5},
    {"trees": 20, "depth": 5, "eta": 0.2},
)
"""The paper varies these settings without giving their values."""
NETWORKS = {"Classifier": ShallowClassifier, "Regressor": ShallowRegressor}


def default_library(kind: Kind, seed: int) -> list[Any]:
    """A GLM, a GAM, a network of one hidden layer, two random forests and two boosted models."""
    return [
        make_learner("glm", kind),
        make_learner("gam", kind),
        NETWORKS[kind](random_state=seed),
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
        seed, kind = self.random_state or 0, self._kind()
        library = self.library or default_library(kind, seed)
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        check_consistent_length(y, groups)
        fold = assign_folds(groups, self.folds, seed)

        def held_out(learner: Any) -> Floats:
            if hasattr(learner, "predict_held_out"):
                return np.asarray(learner.predict_held_out(X, y, fold))
            return cross_predict(learner, kind, X, y, groups, folds=fold, seed=seed)

        # With a single group nothing can be held out, and the first learner is the answer.
        self.weights_ = np.eye(len(library))[0]
        if fold.any():
            truth = np.eye(len(self.classes_))[y] if is_classifier(self) else y
            errors = [(held_out(learner) - truth).ravel() for learner in library]
            self.weights_ = convex_weights(np.column_stack(errors))
        used = np.flatnonzero(self.weights_).tolist()
        self.members_ = {i: fit_learner(library[i], kind, X, y, groups, seed) for i in used}

    def _predict(self, X: Floats) -> Floats:
        method = "predict_proba" if is_classifier(self) else "predict"
        terms = [self.weights_[i] * getattr(model, method)(X) for i, model in self.members_.items()]
        return np.asarray(np.sum(terms, axis=0))

    def _kind(self) -> Kind:
        return "Classifier" if is_classifier(self) else "Regressor"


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
