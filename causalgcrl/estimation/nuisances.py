"""The cross-fitted models of outcomes and propensities, and their share in the standard error."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.errors import InputError, suggest
from causalgcrl.estimation.study import Study
from causalgcrl.learners.catalog import LEARNERS, Kind, make_learner
from causalgcrl.learners.crossfit import CrossFit, cross_fit
from causalgcrl.learners.glm import LinearModel

MOST_LEVELS = 20
"""A numeric treatment with more values than this is continuous."""
MOST_CELLS, LEAST_ROWS = 2_000_000, 20_000
"""A model is fitted to a random sample of this many cells, but of no fewer rows."""
TRIAL_ROWS = 20_000
MOST_INTERACTING = 15
MOST_FOLDS = 100
CHUNK = 8192
TINY = 1e-12
"""Keeps a predicted probability off 0 and 1, so that it can be divided by."""


@dataclass(frozen=True, slots=True)
class Learners:
    """What fits the outcomes and the propensities, in how many folds, from which seed."""

    outcome: Any = "auto"
    propensity: Any = "auto"
    folds: int = 5
    seed: int = 0

    @classmethod
    def of(cls, outcome: Any, propensity: Any, folds: int, seed: int) -> Learners:
        """The user's choices, checked."""
        if propensity is None:
            propensity = outcome if isinstance(outcome, str) else "auto"
        names = ["auto", *LEARNERS]
        for learner in (outcome, propensity):
            if isinstance(learner, str) and learner not in names:
                raise InputError(f"Unknown learner {learner!r}. {suggest(learner, names)}")
        if not isinstance(outcome, str) and not (hasattr(outcome, "fit") and is_regressor(outcome)):
            raise InputError("learner must be a name or a scikit-learn regressor.")
        if not isinstance(propensity, str) and not hasattr(propensity, "predict_proba"):
            raise InputError("propensity_learner must be a name or have predict_proba.")
        if not 2 <= folds <= MOST_FOLDS:
            raise InputError(f"folds must be from 2 to {MOST_FOLDS}.")
        return cls(outcome, propensity, folds, seed)


@dataclass(eq=False)
class Models:
    """Fits models to the units of a study, all on the same folds."""

    study: Study
    fold: Ints
    weight: Floats
    seed: int
    treatments: Iterable[str] = ()
    levels: dict[str, Floats] = field(default_factory=dict)
    fitted: dict[object, Nuisance] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for node in self.treatments:
            values = np.unique(self.study.values[node])
            if len(values := values[~np.isnan(values)]) <= MOST_LEVELS:
                self.levels[node] = values
        for node, labels in self.study.labels.items():
            self.levels[node] = np.arange(len(labels), dtype=float)

    def features(self, nodes: Sequence[str], setting: Mapping[str, float]) -> Floats:
        """Numbers as they are, and an indicator for each label or level of a treatment."""
        rows = []
        for node in nodes:
            values = self.study.values[node]
            values = np.full(len(values), setting[node]) if node in setting else values
            levels = self.levels.get(node, np.empty(0))
            if node not in self.study.labels:
                blank = np.isnan(values)
                rows.append(np.where(blank, 0, values) if blank.any() else values)
            elif len(levels) == 2:
                rows.append(values == 1)
            if len(levels) > 2:
                rows += [values == level for level in levels]
        return np.array(rows or [np.zeros(len(self.study))], dtype=float).T

    def fit(
        self, learner: Any, kind: Kind, nodes: Sequence[str], target: Floats, train: Bools
    ) -> Nuisance:
        """The model of `target` given the nodes. The terms of a contrast share what they can."""
        target = np.where(train, target, 0).astype(float)
        key = (kind, tuple(nodes), hash(target.tobytes()), hash(train.tobytes()))
        if key not in self.fitted:
            self.fitted[key] = self._fit(learner if nodes else "glm", kind, nodes, target, train)
        return self.fitted[key]

    def _fit(
        self, learner: Any, kind: Kind, nodes: Sequence[str], target: Floats, train: Bools
    ) -> Nuisance:
        if nodes and np.count_nonzero(np.bincount(self.fold[train & (self.fold >= 0)])) < 2:
            raise InputError(
                f"{self.study.source}: too few units are left to fit a model ({train.sum():,})."
            )
        X = self.features(nodes, {})
        y = target.astype(int) if kind == "Classifier" else target
        train = self._sample(train, max(MOST_CELLS // X.shape[1], LEAST_ROWS))
        if isinstance(learner, str) and learner == "auto":
            learner = self._simplest_adequate(kind, X, y, self._sample(train, TRIAL_ROWS))
        weight = self.weight if np.ptp(self.weight) else None
        options: dict[str, Any] = {"seed": self.seed, "sample_weight": weight, "train": train}
        # A plain mean cannot overfit, and folds would only make it noisy.
        fold = self.fold if nodes else np.full(len(y), -1)
        fitted = cross_fit(learner, kind, X, y, self.study.cluster, folds=fold, **options)
        model = next(iter(fitted.models.values()))
        if not isinstance(model, LinearModel):
            model = make_learner("glm", "Regressor").learn_basis(X[train])
        counted = train * self.weight / self.weight[train].mean()
        predicted = _means(fitted, X)
        return Nuisance(
            lambda setting: self.features(nodes, setting),
            fitted,
            model,
            counted,
            predicted,
            target - predicted,
        )

    def _sample(self, rows: Bools, most: int) -> Bools:
        """About `most` of the rows, drawn by their content and not by their position."""
        if (share := most / rows.sum()) >= 1:
            return rows
        luck = np.empty(len(rows))
        order = np.argsort(self.study.cluster, kind="stable")
        luck[order] = np.random.default_rng(self.seed).random(len(rows))
        # A row that weighs as much as many, as in a census of counts, is never left to chance.
        heavy = self.weight > self.weight[rows].sum() / most
        return np.asarray(rows & ((luck < share) | heavy))

    def _simplest_adequate(self, kind: Kind, X: Floats, y: Any, rows: Bools) -> Any:
        """The first learner whose held-out loss is within a standard error of the least.

        This is the one-standard-error rule of Breiman and others (1984), on two folds.
        """
        X, y, weight, fold = X[rows], y[rows], self.weight[rows], self.fold[rows]
        halves = np.where(fold < 0, fold, np.searchsorted(np.unique(fold), fold) % 2)
        varying = np.count_nonzero(np.ptp(X, axis=0))
        candidates: list[Any] = ["glm"]
        if any(len(np.unique(column)) > 2 for column in X.T):
            candidates.append("gam")
        if 1 < varying <= MOST_INTERACTING:
            candidates.append(make_learner("gam", kind).set_params(interactions=True))
        if varying > 1 or len(candidates) > 1:
            candidates.append("boosting")
        losses = []
        for learner in candidates:
            options: dict[str, Any] = {"folds": halves, "seed": self.seed, "sample_weight": weight}
            mean = _means(cross_fit(learner, kind, X, y, halves, **options), X)
            loss = (y - mean) ** 2 if kind == "Regressor" else -np.log(np.where(y, mean, 1 - mean))
            losses.append(weight * loss)
        excess = np.array(losses) - min(losses, key=np.sum)
        adequate = excess.mean(axis=1) <= excess[:, fold >= 0].std(axis=1) / np.sqrt(len(y))
        return candidates[int(adequate.argmax())]


@dataclass(frozen=True, slots=True, eq=False)
class Nuisance:
    """A cross-fitted model of a mean or a probability, with its held-out predictions."""

    features: Callable[[Mapping[str, float]], Floats]
    fitted: CrossFit
    linear: LinearModel
    """The model itself if it is linear in some basis, and else a stand-in on the main terms."""
    counted: Floats
    """Each unit's weight in the fit."""
    predicted: Floats
    residual: Floats

    def at(self, setting: Mapping[str, float]) -> Floats:
        """The predictions with some nodes set to other values."""
        return _means(self.fitted, self.features(setting))

    def sensitivity(
        self, slope: Floats, slope_at: tuple[Floats, Mapping[str, float], Floats] | None = None
    ) -> Floats:
        """How much an estimate moves, through this fit, for each unit of each training target.

        `slope` is the estimate's derivative in each of `predicted`. `slope_at` adds its derivative
        in the predictions at a setting, with that setting and those predictions. Times `residual`,
        the result is this model's term in the sandwich variance (Stefanski and Boos 2002). It
        vanishes as the other model comes right, and keeps the interval honest if that one does not.
        """
        X, variance = self.features({}), self._variance(self.predicted)
        chunks = [slice(start, start + CHUNK) for start in range(0, len(X), CHUNK)]
        curvature = gradient = np.zeros(1)
        for rows in chunks:
            design = self.linear.design(X[rows])
            curvature = curvature + (design * (self.counted[rows] * variance[rows])) @ design.T
            gradient = gradient + design @ (slope[rows] * variance[rows])
        if slope_at:
            slope, setting, predicted = slope_at
            moved, slope = self.features(setting), slope * self._variance(predicted)
            gradient += sum(self.linear.design(moved[rows]) @ slope[rows] for rows in chunks)
        direction = np.linalg.solve(curvature + self.linear.ridge(len(gradient)), gradient)
        moves: Floats = np.concatenate([direction @ self.linear.design(X[r]) for r in chunks])
        return self.counted * moves

    def _variance(self, mean: Floats) -> Floats:
        return np.ones(len(mean)) if self.fitted.classes is None else mean * (1 - mean)


def _means(fitted: CrossFit, X: Floats) -> Floats:
    predicted = fitted.predict(X)
    if fitted.classes is None:
        return predicted
    return np.asarray(np.clip(predicted @ fitted.classes, TINY, 1 - TINY))
