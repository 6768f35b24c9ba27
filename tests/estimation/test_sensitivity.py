from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalgcrl import InputError
from causalgcrl.estimation import confounding_bounds, crossing_gamma, mean_bounds, selection_bounds

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 7))
def test_the_extremes_are_those_of_the_corners(seed, units):
    rng = np.random.default_rng(seed)
    values = rng.integers(-3, 4, units)
    lower = rng.random(units) * (rng.random(units) < 0.7)
    upper = lower + rng.exponential(size=units)
    corners = [w for w in product(*zip(lower, upper, strict=True)) if any(w)]
    means = [np.average(values, weights=w) for w in corners]
    assert mean_bounds(values, lower, upper) == pytest.approx((min(means), max(means)))


@given(SEEDS)
def test_selection_bounds_hold_the_populations_mean(seed):
    rng = np.random.default_rng(seed)
    values, share, kept = rng.normal(size=6), rng.dirichlet(np.ones(6)), rng.uniform(0.05, 1, 6)
    low, high = selection_bounds(values, kept.max() / kept.min(), share * kept)
    assert low - 1e-12 <= share @ values <= high + 1e-12


@given(SEEDS)
def test_confounding_bounds_hold_the_mean_under_treatment(seed):
    rng = np.random.default_rng(seed)
    share = rng.dirichlet(np.ones(12)).reshape(3, 4)  # Measured by hidden.
    values, treated = rng.normal(size=(3, 4)), rng.uniform(0.1, 0.9, (3, 4))
    propensity = np.average(treated, axis=1, weights=share, keepdims=True).repeat(4, axis=1)
    gamma = np.exp(np.abs(np.log((1 / treated - 1) / (1 / propensity - 1))).max())
    low, high = confounding_bounds(values.flat, propensity.flat, gamma, (share * treated).ravel())
    assert low - 1e-12 <= (share * values).sum() <= high + 1e-12


def test_many_gammas_at_once_give_what_each_gives():
    rng = np.random.default_rng(0)
    values, propensity, gammas = rng.normal(size=50), rng.uniform(0.1, 1, 50), [1, 1.5, 4]
    each = [confounding_bounds(values, propensity, gamma) for gamma in gammas]
    assert np.transpose(confounding_bounds(values, propensity, gammas)) == pytest.approx(
        np.array(each)
    )
    assert each[0] == pytest.approx([np.average(values, weights=1 / propensity)] * 2)


def test_the_crossing_of_a_share_is_a_ratio_of_odds():
    def bounds(gamma):
        return selection_bounds([1] * 8 + [0] * 2, gamma)

    assert crossing_gamma(bounds, 0.5) == pytest.approx(4, rel=1e-5)
    assert crossing_gamma(bounds, 0.9) == pytest.approx(9 / 4, rel=1e-5)
    assert crossing_gamma(bounds, 0.8) == 1
    assert crossing_gamma(bounds, 1.1) == np.inf


@pytest.mark.parametrize("gamma", [0.5, np.nan, np.inf])
def test_a_gamma_below_1_or_not_finite_is_refused(gamma):
    with pytest.raises(InputError, match="at least 1"):
        selection_bounds([0, 1], gamma)
