"""The cross-fitted regression behind every check, of many outputs at once.

Ridge regression on a `Basis` is exact for linear systems. It costs one pass for all folds, outputs
and penalties, since a fold's Gram matrix is a subtraction. A small network, which does better on
thresholds and in many dimensions, is stacked with it where that helps on held-out episodes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.auditing.basis import Basis
from causalgcrl.auditing.resampling import members, ratio, sums
from causalgcrl.learners.network import Network, squared

FOLDS = 4
"""A row's fold is its group's number modulo this."""
MAX_TRAINING_ROWS = 60_000
CHUNK = 1000
NEVER = np.inf
PENALTIES = [
    *((linear, NEVER, NEVER) for linear in (NEVER, 1e4, 1e3, 30, 1e-4)),
    *((1e-4, second, NEVER) for second in (3e4, 3e3, 300, 10, 1e-2)),
    *((1e-4, both, both / 3) for both in (3e3, 100, 3, 3e-3)),
]
"""On the linear, second-order and Fourier features; simplest first."""


class Regression:
    """E[y | x] for each column of y, which is NaN where unknown.

    Rows of one group share a fold, and `fitted` predicts each row from the other folds. The last
    `focus` columns are the action's. A `learner` takes the place of the ridge and the network.
    """

    def __init__(
        self, x: Floats, y: Floats, groups: Ints, *, focus: int = 0, learner: Any = None
    ) -> None:
        self.x, self.y, self.groups, self.learner = x, y, groups, learner
        self.networks: list[Network] = []
        self.scale: Floats = np.zeros(y.shape[1])
        self.blend: Floats = np.zeros(y.shape[1])
        rng = np.random.default_rng(0)
        train = rng.permutation(len(x))[:MAX_TRAINING_ROWS]
        inputs, targets = x[train], y[train].astype(float)
        if learner is None:
            self.basis = Basis(inputs, targets, focus, rng)
            self._fit_ridge(inputs, targets, groups[train] % FOLDS)
        else:
            self.fits = [_cross_fit(learner, inputs, column, groups[train]) for column in targets.T]
        self.fitted = self.predict(x, groups)

    def predict(self, x: Floats, groups: Ints) -> Floats:
        """Predictions by the models that never saw each row's group."""
        if self.learner is not None:
            columns = [fit.predict(x, groups % FOLDS) if fit else 0 * groups for fit in self.fits]
            return np.array(columns, dtype=np.float32).T
        predicted = self._ridge(x, groups, self.weights)
        if self.networks:
            predicted += self.blend * (self._networked(x, groups) - predicted)
        return predicted

    def refined(self, updates: int = 600) -> Self:
        """This ridge regression, stacked with a network for each half of the groups."""
        residual = np.nan_to_num(self.y - self.fitted)
        variance = (residual**2).mean(axis=0)
        if self.learner is not None or len(np.unique(self.groups % 2)) < 2:
            return self
        # A network is tried only on a sign of curvature, or of rare jumps.
        curved = self.weights[:, self.line.shape[1] :].any(axis=(0, 1))
        jumpy = (residual**4).mean(axis=0) > 6 * variance**2
        if not ((curved | jumpy) & (variance > 1e-8)).any():
            return self
        stacked, rng = copy(self), np.random.default_rng(0)
        targets = self.y - self._ridge(self.x, self.groups, self.line)
        stacked.scale = np.sqrt((np.nan_to_num(targets) ** 2).mean(axis=0)).clip(1e-4)
        stacked.networks = []
        for half in (0, 1):
            other = self.groups % 2 != half
            x, y = self.x[other], targets[other] / stacked.scale
            held = self.groups[other] // 2 % 6 == 0
            network = Network(x, np.zeros(y.shape[1]), rng)
            stacked.networks.append(network.fit(x, y, squared, rng, held=held, updates=updates))
        change = stacked._networked(self.x, self.groups) - self.fitted
        spread = (change**2 * np.isfinite(self.y)).mean(axis=0)
        blend = ratio((change * residual).mean(axis=0), spread).clip(0, 1)
        stacked.blend = blend * (blend**2 * spread > 0.01 * variance)
        stacked.fitted = self.fitted + stacked.blend * change
        return stacked if stacked.blend.any() else self

    def _ridge(self, x: Floats, groups: Ints, weights: Floats) -> Floats:
        predicted = np.zeros((len(x), self.y.shape[1]), dtype=np.float32)
        for fold, rows in _chunks(groups % FOLDS):
            predicted[rows] = self.basis(x[rows], weights.shape[1]).T @ weights[fold]
        return predicted

    def _networked(self, x: Floats, groups: Ints) -> Floats:
        """The linear fit, and the networks' correction of it."""
        predicted = self._ridge(x, groups, self.line)
        for half, rows in members(groups % 2):
            predicted[rows] += self.scale * self.networks[half](x[rows])
        return predicted

    def _fit_ridge(self, x: Floats, y: Floats, folds: Ints) -> None:
        block = self.basis.block
        weights = np.zeros((FOLDS, len(block), y.shape[1]))
        self.line = weights[:, block < 2]
        patterns: dict[bytes, list[int]] = {}
        for column, known in enumerate(np.isfinite(y).T):
            patterns.setdefault(known.tobytes(), []).append(column)
        for columns in patterns.values():
            gram = np.zeros((FOLDS, len(block), len(block)))
            cross = np.zeros((FOLDS, len(block), len(columns)))
            # Each pattern of gaps takes a pass of its own, so many patterns share a budget of rows.
            budget = max(3 * MAX_TRAINING_ROWS // len(patterns), 3000)
            seen = np.flatnonzero(np.isfinite(y[:, columns[0]]))[:budget]
            targets = y[seen][:, columns]
            for fold, rows in _chunks(folds[seen]):
                design = self.basis(x[seen[rows]], len(block))
                gram[fold] += design @ design.T
                cross[fold] += design @ targets[rows]
            moments = gram, cross, (targets**2).sum(axis=0)
            weights[:, :, columns] = _best_weights(*moments, block, PENALTIES)
            self.line[:, :, columns] = _best_weights(*moments, block, PENALTIES[:5])[:, block < 2]
        self.weights = weights[:, : np.flatnonzero(weights.any(axis=(0, 2))).max(initial=0) + 1]


def _cross_fit(learner: Any, x: Floats, y: Floats, groups: Ints) -> Any:
    """The user's learner on one output, or None if too little of that is known."""
    from causalgcrl.learners.crossfit import cross_fit

    known, folds = np.isfinite(y), groups % FOLDS
    if len(np.unique(folds[known])) < 2:
        return None
    return cross_fit(learner, "Regressor", x, y, groups, folds=folds, train=known)


def _chunks(folds: Ints) -> Iterator[tuple[int, Ints]]:
    """Each fold's rows, in pieces whose features fit the processor's cache."""
    for fold, rows in members(folds):
        yield from ((fold, part) for part in np.array_split(rows, len(rows) // CHUNK + 1))


def _best_weights(
    gram: Floats, cross: Floats, squares: Floats, block: Ints, choices: Sequence[Sequence[float]]
) -> Floats:
    """Each fold's weights, under the penalty that predicts each output best when held out."""
    best, weights = np.full(len(squares), np.inf), np.zeros_like(cross)
    for penalties in choices:
        penalty = np.array([1e-9, *penalties])[block]
        width = np.isfinite(penalty).sum()
        square, target = gram[:, :width, :width], cross[:, :width]
        system = square.sum(axis=0) - square + np.diag(penalty[:width])
        trial = np.linalg.solve(system, target.sum(axis=0) - target)
        loss = squares + (trial * (square @ trial - 2 * target)).sum(axis=(0, 1))
        better = loss < best * (1 - 2e-4)
        best[better], weights[:, :width, better] = loss[better], trial[:, :, better]
    return weights


def add_cell_means(fitted: Floats, y: Floats, cells: Ints, groups: Ints) -> Floats:
    """Correct predictions by the shrunken mean error of each row's cell in the other folds."""
    known, size = np.isfinite(y), cells.max() + 1
    errors, slots = np.nan_to_num(y - fitted), cells * FOLDS + groups % FOLDS
    total, count = (
        sums(cells, x, size)[cells] - sums(slots, x, size * FOLDS)[slots] for x in (errors, known)
    )
    best, loss = fitted.copy(), (errors**2).sum(axis=0)
    for prior in (100, 20, 4, 1, 1e-6):
        correction = total / (count + prior)
        trial = (known * (errors - correction) ** 2).sum(axis=0)
        better = trial < loss
        loss[better], best[:, better] = trial[better], (fitted + correction)[:, better]
    return best
