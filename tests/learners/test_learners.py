import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import check_estimator

from causalgcrl import InputError, learners
from causalgcrl.learners import cross_predict, glm, make_learner
from causalgcrl.learners.super_learner import NETWORKS, convex_weights, default_library
from causalgcrl.policies.packing import pack, unpack

KINDS = ("Classifier", "Regressor")


def small(name, kind):
    model = make_learner(name, kind)
    if name == "super_learner":
        return model.set_params(library=[make_learner(n, kind) for n in ("glm", "gam")], folds=3)
    if name == "mlp_dropout":
        pytest.importorskip("torch")
        return model.set_params(hidden=(16, 16), learning_rate=0.03, device="cpu")
    return model.set_params(trees=15) if name == "boosting" else model


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["glm", "gam", "boosting", "super_learner", "mlp_dropout"])
def test_passes_scikit_learns_checks(name, kind):
    check_estimator(small(name, kind))


@pytest.mark.parametrize("newton_weights", [0, 200])
@pytest.mark.parametrize("classes", [2, 4])
def test_glm_is_the_maximum_likelihood_fit(classes, newton_weights, monkeypatch):
    monkeypatch.setattr(glm, "NEWTON_WEIGHTS", newton_weights)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3)) * [1, 100, 0.01]
    y = (
        X / X.std(axis=0) @ rng.normal(size=(3, classes)) + rng.gumbel(size=(600, classes))
    ).argmax(1)
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False).predict()
    assert learners.GLMClassifier().fit(X, y).predict_proba(X) == pytest.approx(expected, abs=5e-3)
    line = sm.OLS(y, sm.add_constant(X)).fit().predict()
    assert learners.GLMRegressor().fit(X, y).predict(X) == pytest.approx(line, abs=1e-3)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_glm_survives_separable_collinear_and_heavy_tailed_columns(seed, classes):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(60)
    y = np.argsort(np.argsort(x)) * classes // 60
    X = np.column_stack([x, 2 * x, np.ones(60), np.arcsinh(x)])
    model = learners.GLMClassifier().fit(X, y)
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("forest", [False, True])
def test_trees_give_calibrated_chances_of_three_classes(forest):
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=3000)
    chances = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
    y = rng.multinomial(1, chances[side]).argmax(axis=1)
    model = learners.TreesClassifier(40, eta=0.3, forest=forest).fit(side[:, None], y)
    assert model.predict_proba([[0], [1]]) == pytest.approx(chances, abs=0.04)


@given(st.integers(0, 10**6))
def test_convex_weights_match_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(30, 1)) + rng.normal(size=(30, 4)) * rng.uniform(0.1, 2, 4)

    def loss(w):
        return np.mean((errors @ w) ** 2)

    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(loss, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=total)
    weights = convex_weights(errors)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert loss(weights) <= best.fun + 1e-6


def test_super_learner_keeps_episodes_whole():
    """Rows of an episode are copies, so only a leak lets a nearest neighbour look perfect."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 4)
    X, y = rng.normal(size=(100, 2))[groups], rng.normal(size=100)[groups]
    model = learners.SuperLearnerRegressor([learners.GLMRegressor(), KNeighborsRegressor(1)])
    assert model.fit(X, y).weights_[1] > 0.9
    assert model.fit(X, y, groups).weights_[1] < 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_default_super_learner_finds_what_main_terms_cannot(kind):
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    model = make_learner("super_learner", kind).set_params(folds=3).fit(X[:400], y[:400])
    assert len(model.weights_) == 7
    assert model.score(X[400:], y[400:]) > 0.7


def noisy_problem(classes):
    """Columns of few values, so that every fold has the same bins. No classes means numbers."""
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(400, 2)).astype(float)
    y = np.abs(X[:, 0] - 2) + X[:, 1] / 2 + rng.normal(0, 0.5, 400)
    if classes:
        return "Classifier", X, np.argsort(np.argsort(y)) * classes // 400
    return "Regressor", X, y


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("member", "tolerance"), [(2, 0.02), (3, 0.04), (5, 0.003)])
def test_folds_fitted_together_match_folds_fitted_in_turn(member, tolerance, classes):
    kind, X, y = noisy_problem(classes)
    model, fold = default_library(kind, 0)[member], np.arange(400) % 5
    if member == 3:
        model.set_params(trees=500)  # Two forests agree only up to their sampling error.
    expected = cross_predict(model, kind, X, y, fold, folds=fold)
    assert np.abs(model.predict_held_out(X, y, fold) - expected).mean() < tolerance


@pytest.mark.parametrize("member", [2, 4, 6])
def test_folds_fitted_together_never_see_their_own_targets(member):
    _, X, y = noisy_problem(0)
    model, fold = default_library("Regressor", 0)[member], np.arange(400) % 10
    before = model.predict_held_out(X, y, fold)
    change = np.abs(model.predict_held_out(X, y + 1000 * (fold == 3), fold) - before)
    # A forest's samples of the columns change with the other folds' trees.
    assert change[fold == 3].max() < (1 if member == 4 else 1e-6)
    assert change[fold != 3].mean() > 10


@pytest.mark.parametrize("classes", [2, 3])
def test_super_learner_takes_a_class_that_only_one_fold_shows(classes):
    X, y = np.arange(12.0)[:, None], np.append(np.arange(11) % (classes - 1), classes - 1)
    chances = learners.SuperLearnerClassifier(folds=3).fit(X, y).predict_proba(X)
    assert chances.shape == (12, classes)
    assert chances.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("classes", [0, 3])
def test_a_stored_super_learner_keeps_its_network(classes):
    kind, X, y = noisy_problem(classes)
    model = make_learner("super_learner", kind).set_params(folds=3).fit(X, y)
    stored = unpack(*pack(model))
    assert isinstance(stored.members_[2], NETWORKS[kind])
    assert (stored.predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("classes", [0, 3])
def test_the_small_networks_gradient_matches_finite_differences(classes):
    kind, X, y = noisy_problem(classes)
    model = NETWORKS[kind](units=3, steps=3).fit(X, y)
    design, targets = model._design(X), np.eye(classes)[y].T if classes else y

    def loss(weights):
        model.weights_ = weights[None]
        outputs = model._forward(design)[2]
        return (-targets * np.log(outputs) if classes else (outputs - targets) ** 2 / 2).sum()

    gradient = model._gradient(design, targets, 1)[0][0]
    assert gradient == pytest.approx(approx_fprime(model.weights_[0].astype(float), loss), abs=0.01)


def test_the_network_is_table_1s_and_leaves_global_seeds_alone():
    torch = pytest.importorskip("torch")
    before = torch.get_rng_state()
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = make_learner("mlp_dropout", "Regressor").fit(X, X[:, 0] * X[:, 1])
    assert [tuple(w.shape) for w in model.weights_[::2]] == [(1024, 2), (1024, 1024), (1, 1024)]
    assert model.score(X, X[:, 0] * X[:, 1]) > 0.8
    assert torch.equal(before, torch.get_rng_state())


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="super_learner"):
        make_learner("superlearner", "Regressor")
