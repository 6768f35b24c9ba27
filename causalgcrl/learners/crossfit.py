"""Cross-fitting: each row is predicted by a model that never saw its episode or cluster.

References
----------
.. [1] Chernozhukov and others (2018). Double/debiased machine learning for treatment and
   structural parameters. The Econometrics Journal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints, Numbers
from causalgcrl.errors import InputError
from causalgcrl.learners.catalog import Kind, fit_learner, make_learner


def assign_folds(groups: ArrayLike, folds: int = 5, seed: int = 0) -> Ints:
    """A fold for each row, with every group whole.

    Groups are ranked by size, and each run of `folds` of them is dealt out at random. So two folds
    differ by at most one group, and by at most the largest group's rows.

    Parameters
    ----------
    groups : array of shape (rows,)
        Each row's episode or cluster, as numbers or text.
    folds : int
        How many folds to make. With fewer groups than that, each group is a fold.
    seed : int
        Seeds the deal, which does not depend on the order of the rows.

    Returns
    -------
    array of shape (rows,)
        Folds numbered from 0, none of them empty.
    """
    if folds < 1:
        raise InputError(f"folds must be at least 1, not {folds}.")
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(sizes))
    ranked = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    folds = max(min(folds, len(sizes)), 1)
    runs = np.tile(np.arange(folds), (len(sizes) // folds + 1, 1))
    fold_of_group = np.empty(len(sizes), dtype=int)
    fold_of_group[ranked] = rng.permuted(runs, axis=1).ravel()[: len(sizes)]
    return np.asarray(fold_of_group[group_of_row])


@dataclass(frozen=True, slots=True, eq=False)
class CrossFit:
    """One model for each fold, fitted to the other folds.

    Parameters
    ----------
    models : dict
        The fitted estimators, by fold. None stands for a fold whose training rows had one class.
    fold : array of shape (rows,)
        Each row's fold.
    classes : array or None
        The sorted labels, which order a classifier's columns. None for a regressor.
    seen : dict
        For a classifier, the columns of the classes that each fold's model was shown.
    """

    models: dict[int, Any]
    fold: Ints
    classes: Numbers | None
    seen: dict[int, Ints]

    def predict(self, X: Floats, fold: Ints | None = None) -> Floats:
        """Held-out predictions: means, or the probability of each of `classes`.

        Parameters
        ----------
        X : array of shape (rows, columns)
            The rows that were fitted, perhaps with other values, such as another action.
        fold : array of shape (rows,), optional
            Which fold's model predicts each row, if the rows are not those that were fitted.
        """
        fold = self.fold if fold is None else fold
        predicted = np.zeros(len(X) if self.classes is None else (len(X), len(self.classes)))
        for number, model in self.models.items():
            rows = np.flatnonzero((fold == number) | (fold < 0))
            if not len(rows):
                continue
            if self.classes is None:
                predicted[rows] += model.predict(_take(X, rows))
            else:
                shares = [1] if model is None else model.predict_proba(_take(X, rows)).T
                for column, share in zip(self.seen[number], shares, strict=True):
                    predicted[:, column][rows] += share
        predicted[fold < 0] /= len(self.models)
        return predicted


def cross_fit(
    learner: Any,
    kind: Kind,
    X: Floats,
    y: Numbers,
    groups: Numbers,
    *,
    folds: int | Ints = 5,
    seed: int = 0,
    sample_weight: Floats | None = None,
    train: Bools | None = None,
) -> CrossFit:
    """Fit a model for each fold to the rows of the other folds.

    Parameters
    ----------
    learner : str or estimator
        A name in `LEARNERS`, or any scikit-learn estimator, which is copied.
    kind : {"Classifier", "Regressor"}
        Whether `y` holds labels or numbers.
    X : array of shape (rows, columns)
        The features.
    y : array of shape (rows,)
        The target. It is read only where `train` is true.
    groups : array of shape (rows,)
        Each row's episode or cluster.
    folds : int or array of shape (rows,)
        How many folds, or each row's fold from `assign_folds`, for models that must share them.
        A row of fold -1 is fitted by every model, and predicted by their mean.
    seed : int
        Seeds the folds and the learner.
    sample_weight : array of shape (rows,), optional
        How much each row counts in the fit. Only the ratios matter.
    train : boolean array of shape (rows,), optional
        The rows that may be fitted. Every row can still be predicted.

    Raises
    ------
    InputError
        If the rows to be fitted all lie in one fold.
    """
    fold = assign_folds(groups, int(folds), seed) if np.ndim(folds) == 0 else np.asarray(folds)
    numbers = np.flatnonzero(np.bincount(fold[fold >= 0])).tolist() or [0]
    usable = np.ones(len(X), dtype=bool) if train is None else train
    if sample_weight is not None:
        usable = usable & (sample_weight > 0)
    rows = np.flatnonzero(usable)
    X, y, groups, own = _take(X, rows), y[rows], groups[rows], fold[rows]
    if any((own == number).all() for number in numbers):
        raise InputError("too few episodes or clusters: none is left when a fold is held out.")
    weight = None if sample_weight is None else sample_weight[rows] / sample_weight[rows].mean()
    classes = None
    seen: dict[int, Ints] = {}
    if kind == "Classifier":
        classes = np.unique(y)
        y = np.searchsorted(classes, y)
        seen = {number: np.flatnonzero(np.bincount(y[own != number])) for number in numbers}
    model = make_learner(learner, kind, seed) if isinstance(learner, str) else learner
    whole = classes is None or all(1 < len(shown) == len(classes) for shown in seen.values())
    if hasattr(model, "fit_without_each") and whole and np.isfinite(X.sum() + y.sum()):
        copies = model.fit_without_each(X, y, weight, (own == number for number in numbers))
        return CrossFit(dict(zip(numbers, copies, strict=True)), fold, classes, seen)
    models: dict[int, Any] = dict.fromkeys(numbers)
    for number in numbers:
        if number in seen and len(seen[number]) == 1:
            continue
        rows = np.flatnonzero(own != number)
        # Some classifiers insist on the labels 0, 1, ...
        target = np.searchsorted(seen[number], y[rows]) if seen else y[rows]
        counts = None if weight is None else weight[rows]
        models[number] = fit_learner(
            learner, kind, _take(X, rows), target, groups[rows], seed, counts
        )
    return CrossFit(models, fold, classes, seen)


def cross_predict(
    learner: Any, kind: Kind, X: Floats, y: Numbers, groups: Numbers, **options: Any
) -> Floats:
    """Predict each row by a model fitted to the other folds.

    Parameters
    ----------
    learner, kind, X, y, groups
        As for `cross_fit`.
    **options
        Its `folds`, `seed`, `sample_weight` and `train`.

    Returns
    -------
    array
        Of shape (rows,) from a regressor. From a classifier, of shape (rows, classes): the
        probabilities of the sorted labels of the rows that were fitted.
    """
    return cross_fit(learner, kind, X, y, groups, **options).predict(X)


def _take(X: Floats, rows: Ints) -> Floats:
    """Some rows, in the table's own layout: the linear models are faster by columns."""
    return X.T.take(rows, axis=1).T if X.flags.f_contiguous else X[rows]
