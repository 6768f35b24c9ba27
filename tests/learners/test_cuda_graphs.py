from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

from causalgcrl.learners import make_learner

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

KINDS = ("Classifier", "Regressor")


def fitted(name, kind, rows, seed=0, **settings):
    """A network's predictions for new rows, and the true mean or chance of each."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + 1000, 3))
    truth = (1 + np.tanh(X[:, 0] * X[:, 1] + X[:, 2])) / 2
    y = (rng.random(len(X)) < truth).astype(int)
    model = make_learner(name, kind, seed).set_params(**settings).fit(X[:rows], y[:rows])
    new = X[rows:]
    return model.predict(new) if kind == "Regressor" else model.predict_proba(new)[:, 1], truth[
        rows:
    ]


def without_graphs(monkeypatch):
    monkeypatch.setattr("causalgcrl.learners.mlp.free_lane", lambda device: nullcontext())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rows", "epochs"), [(40, 20), (300, 20), (512, 3)])
def test_replay_takes_the_plain_loops_steps(kind, rows, epochs, monkeypatch):
    monkeypatch.setattr("causalgcrl.learners.cuda_graphs._tensor_cores", nullcontext)
    settings = {"hidden": (32, 32), "epochs": epochs, "learning_rate": 0.003}
    fitted("mlp", kind, 700, seed=1, **settings)  # Leaves a used recording behind.
    replayed, _ = fitted("mlp", kind, rows, **settings)
    without_graphs(monkeypatch)
    assert replayed == pytest.approx(fitted("mlp", kind, rows, **settings)[0], abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["mlp", "mlp_dropout"])
def test_table_1s_network_learns_as_well_in_tf32(name, kind, monkeypatch):
    def error():
        fits = [fitted(name, kind, 3000, seed) for seed in range(6)]
        return np.mean([np.abs(predicted - truth) for predicted, truth in fits])

    replayed = error()
    assert not torch.backends.cuda.matmul.allow_tf32
    without_graphs(monkeypatch)
    assert replayed == pytest.approx(error(), rel=0.2)
    assert replayed < 0.07


@pytest.mark.skipif(torch.__version__ < "2.11", reason="older versions record in one thread only")
def test_a_fit_depends_on_its_seed_alone():
    def predict(seed):
        return fitted("mlp_dropout", KINDS[seed % 2], 100 + 50 * seed, seed)[0]

    with ThreadPoolExecutor(20) as pool:
        together = list(pool.map(predict, range(60)))
    assert np.array_equal(together, [predict(seed) for seed in range(60)])
