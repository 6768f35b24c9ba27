"""The learners by name, and one way to fit any estimator to rows of a log."""

from importlib import import_module
from typing import Any, Literal

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.errors import InputError, require, suggest

Kind = Literal["Classifier", "Regressor"]

LEARNERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "glm": ("glm", "GLM", {}),
    "gam": ("glm", "GAM", {}),
    "boosting": ("trees", "Trees", {}),
    "super_learner": ("super_learner", "SuperLearner", {}),
    "mlp": ("mlp", "MLP", {}),
    "mlp_dropout": ("mlp", "MLP", {"dropout": 0.1}),
}
"""Each name's module, the stem of its two classes, and its settings."""


def make_learner(name: str, kind: Kind, seed: int = 0) -> Any:
    """A new estimator.

    Parameters
    ----------
    name : str
        A key of `LEARNERS`.
    kind : {"Classifier", "Regressor"}
        Whether it will predict labels or numbers.
    seed : int
        Its `random_state`, if it has one.
    """
    if name not in LEARNERS:
        raise InputError(f"Unknown learner {name!r}. {suggest(name, LEARNERS)}")
    module, stem, settings = LEARNERS[name]
    if module == "mlp":
        require("torch", "deep")
    model = getattr(import_module(f"causalgcrl.learners.{module}"), stem + kind)(**settings)
    if hasattr(model, "random_state"):
        model.random_state = seed
    return model


def fit_learner(
    learner: Any,
    kind: Kind,
    X: Floats,
    y: Any,
    groups: Ints,
    seed: int,
    sample_weight: Floats | None = None,
) -> Any:
    """Fit a named learner or a copy of an estimator, and return it.

    Parameters
    ----------
    learner : str or estimator
        A name in `LEARNERS`, or any scikit-learn estimator.
    kind : {"Classifier", "Regressor"}
        Whether `y` holds labels or numbers.
    X, y : arrays
        The features and the target.
    groups : array of shape (rows,)
        Each row's episode, for a learner that takes `groups`.
    seed : int
        Seeds a learner that has no seed of its own.
    sample_weight : array of shape (rows,), optional
        How many times each row counts. A learner that takes no weights is given each row that
        many times, rounded up or down at random. One row of each class is always kept.
    """
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(learner, str):
        model = make_learner(learner, kind, seed)
    else:
        model = clone(learner)
        unseeded = (k for k, v in model.get_params().items() if "random_state" in k and v is None)
        model.set_params(**dict.fromkeys(unseeded, seed))
    options: dict[str, Any] = {}
    if sample_weight is not None and has_fit_parameter(model, "sample_weight"):
        options["sample_weight"] = sample_weight
    elif sample_weight is not None:
        copies = (sample_weight + np.random.default_rng(seed).random(len(X))).astype(int)
        if kind == "Classifier":
            first = np.unique(y, return_index=True)[1]
            copies[first] = np.maximum(copies[first], 1)
        X, y, groups = (np.repeat(rows, copies, axis=0) for rows in (X, y, groups))
    if has_fit_parameter(model, "groups"):
        options["groups"] = groups
    return model.fit(X, y, **options)
