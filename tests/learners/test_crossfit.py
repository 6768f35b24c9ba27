import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from causalgcrl import InputError
from causalgcrl.learners import assign_folds, cross_fit, cross_predict, make_learner


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.integers(1, 7), st.integers(0, 99))
def test_folds_hold_whole_groups_evenly_in_any_row_order(sizes, folds, seed):
    groups = np.repeat([f"id{i}" for i in range(len(sizes))], sizes)
    fold = assign_folds(groups, folds, seed)
    assert len(set(zip(groups, fold, strict=True))) == len(sizes)
    rows = np.bincount(fold)
    assert len(rows) == min(folds, len(sizes))
    assert rows.min() > 0
    assert np.ptp(rows) <= max(sizes)
    order = np.random.default_rng(seed).permutation(len(groups))
    assert (assign_folds(groups[order], folds, seed) == fold[order]).all()


def test_predictions_match_scikit_learns():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(90, 2)), rng.choice(["a", "b", "c"], 90), np.arange(90) // 3
    split = PredefinedSplit(assign_folds(groups, 4, 1))
    expected = cross_val_predict(LogisticRegression(), X, y, cv=split, method="predict_proba")
    found = cross_predict(LogisticRegression(), "Classifier", X, y, groups, folds=4, seed=1)
    assert found == pytest.approx(expected)


def test_no_row_is_predicted_from_its_own_group():
    groups = np.repeat(np.arange(20), 3)
    X, y = groups[:, None].astype(float), groups.astype(float)
    assert (cross_predict(KNeighborsRegressor(1), "Regressor", X, y, groups) != y).all()


def test_rows_outside_the_mask_are_predicted_but_not_read():
    X = np.arange(40.0)[:, None]
    train = np.arange(40) % 2 == 0
    y = np.where(train, 3 * X[:, 0], np.nan)
    fitted = cross_fit("glm", "Regressor", X, y, np.arange(40), train=train)
    assert fitted.predict(X + 1) == pytest.approx(3 * X[:, 0] + 3, abs=0.1)


def test_a_class_that_one_group_holds_gets_no_chance_in_its_fold():
    y = np.array([0] + [1] * 9)
    found = cross_predict(LogisticRegression(), "Classifier", np.ones((10, 1)), y, np.arange(10))
    assert found[0].tolist() == [0, 1]
    assert found.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("learner", ["glm", "gam", "boosting", KNeighborsRegressor(300)])
def test_weights_move_the_mean_whether_or_not_the_learner_takes_them(learner):
    X, y = np.random.default_rng(0).integers(2, size=(2, 1000)).astype(float)
    weight = 1e-6 * (1 + 3 * y)
    found = cross_predict(
        learner, "Regressor", X[:, None], y, np.arange(1000), sample_weight=weight
    )
    assert found.mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("name", ["glm", "gam"])
def test_a_weight_counts_as_repeated_rows(name):
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(80, 2)), rng.integers(3, size=80), rng.integers(4, size=80)
    weighted = make_learner(name, "Classifier").fit(X, y, weight)
    repeated = make_learner(name, "Classifier").fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X))


def test_one_group_cannot_be_cross_fitted():
    with pytest.raises(InputError, match="too few"):
        cross_predict("glm", "Regressor", np.ones((5, 1)), np.ones(5), np.zeros(5))
