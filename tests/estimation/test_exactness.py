"""On infinite studies of random graphs, estimates are exact and bounds hold."""

from collections import Counter

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

from causalgcrl.estimation import counting, estimate


class CellMeans(RegressorMixin, BaseEstimator):
    """The saturated model of binary columns or, if `blind`, the wrong one that ignores them."""

    def __init__(self, blind=False):
        self.blind = blind

    def cell(self, X):
        return (X @ 2 ** np.arange(X.shape[1])).astype(int) * (not self.blind)

    def fit(self, X, y, sample_weight=None):
        weight, cells = np.ones(len(y)) if sample_weight is None else sample_weight, 2 ** X.shape[1]
        total, mass = (np.bincount(self.cell(X), w, cells) for w in (weight * y, weight))
        self.means_ = total / np.maximum(mass, 1e-300)
        return self

    def predict(self, X):
        return self.means_[self.cell(X)]

    def predict_proba(self, X):
        return np.column_stack([1 - self.predict(X), self.predict(X)])


def run(graph, query, study, blind=(False, False), **options):
    outcome, propensity = map(CellMeans, blind)
    return estimate(
        graph, query, learner=outcome, propensity_learner=propensity, **study, **options
    )


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(counting, "RESAMPLES", 2)


def test_estimates_are_exact_even_with_one_wrong_model_and_bounds_hold(exact):
    methods = Counter()
    for seed in range(150):
        graph, *parts = exact.random_case(seed)
        query, truth = exact.query(*parts), exact.truth(graph, seed, *parts)
        study = exact.observed(graph, seed, nested=seed % 3 == 0)
        found = run(graph, query, study)
        methods[found.method] += 1
        if found.value is None:
            assert found.bounds[0] - 1e-9 <= truth <= found.bounds[1] + 1e-9, seed
            continue
        assert found.value.value == pytest.approx(truth, abs=1e-8), seed
        needs_weights = any("must be right" in note for note in found.notes)
        blind = (True, False) if seed % 2 or needs_weights else (False, True)
        assert run(graph, query, study, blind).value.value == pytest.approx(truth, abs=1e-8), seed
    assert min(methods[name] for name in ("doubly robust", "bounds", "counting")) > 0


def test_bounds_under_a_true_gamma_hold_and_lie_within_the_widest(exact):
    """Every chance lies from 0.45 to 0.55, so odds differ by under 1.5 times, as do two chances."""
    narrowed = 0
    for seed in range(150, 250):
        graph, *parts = exact.random_case(seed)
        query, study = exact.query(*parts), exact.observed(graph, seed, least=0.45)
        found = run(graph, query, study, gamma=1.9)
        if found.value is None:
            widest, truth = run(graph, query, study).bounds, exact.truth(graph, seed, *parts, 0.45)
            assert widest[0] <= found.bounds[0] <= truth <= found.bounds[1] <= widest[1], seed
            narrowed += found.bounds != widest
    assert narrowed > 10
