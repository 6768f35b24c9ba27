"""The audit's estimators against independent ones, and its intervals against simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from causalgcrl.auditing import run
from causalgcrl.auditing.checks.confounding import _adjusted
from causalgcrl.auditing.checks.overlap import _calibrated
from causalgcrl.auditing.neighbours import systematic_share
from causalgcrl.auditing.regression import Regression
from causalgcrl.auditing.resampling import mean, share
from causalgcrl.auditing.results import Check, judge
from causalgcrl.intervals import Estimate

seeds = st.integers(0, 10**6)


@given(seed=seeds, groups=st.integers(8, 100), size=st.integers(1, 5))
def test_the_jackknife_gives_the_cluster_robust_interval(seed, groups, size):
    labels = np.repeat(np.arange(groups), size)
    values = np.random.default_rng(seed).normal(size=len(labels)) + labels % 3
    model = sm.OLS(values, np.ones(len(labels)))
    peer = model.fit(cov_type="cluster", cov_kwds={"groups": labels}, use_t=True)
    assert mean(labels, values).estimate() == pytest.approx((*peer.params, *peer.conf_int()[0]))


@pytest.mark.parametrize("hits", [0, 7, 50])
def test_a_share_of_independent_rows_has_the_exact_binomial_interval(hits):
    peer = stats.binomtest(hits, 50).proportion_ci()
    assert share(np.arange(50), np.arange(50) < hits)[1:] == pytest.approx(peer, abs=0.003)


def test_the_max_t_value_lies_between_one_test_and_sidaks():
    rng, groups = np.random.default_rng(0), np.arange(100)
    separate, copies = rng.normal(size=(100, 20)), rng.normal(size=(100, 1)).repeat(20, axis=1)
    sidak = stats.t.ppf((1 + 0.95 ** (1 / 20)) / 2, 99)
    assert mean(groups, separate).critical() == pytest.approx(sidak, abs=0.12)
    assert mean(groups, copies).critical() == pytest.approx(stats.t.ppf(0.975, 99), abs=0.12)


def test_the_interval_on_the_largest_of_many_covers():
    rng, groups = np.random.default_rng(0), np.arange(40)
    null = [mean(groups, rng.normal(size=(40, 12))).largest().low > 0 for _ in range(300)]
    one = [mean(groups, rng.normal([2, 0, 0], size=(40, 3))).largest().high < 2 for _ in range(300)]
    assert 0.02 < np.mean(null) < 0.08
    assert 0.005 < np.mean(one) < 0.05


def test_a_back_door_of_many_weak_links_is_measured_without_bias():
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        past = rng.normal(size=(400, 30))
        action, outcome = 0.06 * past.sum(axis=1)[:, None] + rng.normal(size=(2, 400, 1))
        found.append(_adjusted(np.arange(400) % 50, action, outcome, past).estimate())
    value, low, high = np.transpose(found)
    truth = 30 * 0.06**2 / (1 + 30 * 0.06**2)
    assert value.mean() == pytest.approx(truth, abs=0.015)
    assert np.mean((low < truth) & (truth < high)) > 0.9


def test_the_share_of_forced_decisions_is_covered_when_the_ranking_is_blurred():
    rng, groups, place = np.random.default_rng(0), np.arange(3000) % 100, np.linspace(0, 1, 3000)
    for _ in range(20):
        hits = rng.random(3000) < 1 - 0.02 * (place / 0.4) ** 2
        _, low, high = _calibrated(groups, -place, hits)[0]
        assert low <= 0.4 <= high < 1


def shared_by_neighbours(points, residuals):
    groups = np.arange(len(points)) % 100
    return systematic_share(
        points, residuals[:, None], groups, 0 * groups, np.random.default_rng(0)
    )


@pytest.mark.parametrize("truth", [0, 0.3, 1])
def test_neighbours_find_the_share_that_is_a_function(truth):
    rng = np.random.default_rng(0)
    points, noise = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    residuals = np.sqrt(2 * truth) * np.sin(4 * points[:, 0]) + np.sqrt(1 - truth) * noise
    value, low, high = shared_by_neighbours(points, residuals)
    assert value == pytest.approx(truth, abs=0.05)
    assert low <= truth <= high < truth + 0.15


def test_neighbours_do_not_call_a_function_noise_when_they_are_too_far_to_see_it():
    rng = np.random.default_rng(0)
    wide, narrow = rng.normal(size=(3000, 20)), rng.normal(size=(3000, 3))
    assert shared_by_neighbours(wide, np.sin(2 * wide[:, 0])).high == 1
    for width in (0.004, 0.03):
        wall = 1.0 * (np.abs(narrow[:, 0]) < width)
        assert shared_by_neighbours(narrow, wall - wall.mean()).high == 1


@pytest.mark.parametrize(
    ("lows", "status"), [((0.11, 0.08, 0.09), "inconclusive"), ((0.3,), "found")]
)
def test_a_status_near_its_threshold_is_the_median_of_several_splits(lows, status):
    class Module:
        def check(low):
            effect = Estimate(low + 0.05, low, low + 0.1)
            return Check(judge(effect, 0.1), "", "", effect, 0.1)

    assert run._repeated(Module, lows.__getitem__).status == status


def test_the_regression_learns_curves_and_jumps_wherever_they_stand_but_not_noise():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(4000, 30)), rng.normal(size=4000)
    y = np.column_stack([x[:, :3] @ [1, 2, 3], x[:, -1] * x[:, -2], x[:, -3] > 1, noise])
    gappy = np.where(rng.random(y.shape) < 0.1, np.nan, y)
    fitted = Regression(x, gappy, np.arange(4000) % 100).refined().fitted
    left = (y - fitted).std(axis=0) / y.std(axis=0)
    assert (left[:3] < [1e-4, 0.1, 0.5]).all()
    assert left[3] == pytest.approx(1, abs=0.01)
