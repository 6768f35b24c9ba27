"""The format of saved policies."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from causalgcrl import InputError
from causalgcrl.intervals import Estimate
from causalgcrl.learners import LEARNERS, make_learner
from causalgcrl.policies.packing import pack, saveable_class, unpack
from causalgcrl.policies.saveable import CLASSES


def copied(value):
    described, arrays = pack(value)
    return unpack(json.loads(json.dumps(described)), arrays)


def test_every_listed_class_exists():
    assert all(saveable_class(name).__name__ == name.partition(".")[2] for name in CLASSES)


def test_plain_data_comes_back():
    plain = {1: (None, np.float32(2.5), "text"), ("a", 2): [Estimate(1, 0, np.inf), {"array": "0"}]}
    assert copied(plain) == plain
    table = pd.DataFrame({"name": ["a", "b"], "value": [Estimate(1, 0, 2), None], "n": [1, 2]})
    pd.testing.assert_frame_equal(copied(table), table)
    assert (copied(csr_array(np.eye(3))) == np.eye(3)).all()


@pytest.mark.parametrize("name", LEARNERS)
def test_every_named_learner_predicts_the_same(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    model = make_learner(name, "Classifier")
    small = {"hidden": (4,), "epochs": 1, "folds": 2}
    model.set_params(**{k: v for k, v in small.items() if k in model.get_params()})
    model.fit(X, (X[:, 0] * X[:, 1] > 0).astype(int))
    assert np.array_equal(copied(model).predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_users_pipeline_of_listed_estimators_predicts_the_same():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = make_pipeline(SplineTransformer(), MLPRegressor(max_iter=2)).fit(X, X[:, 0])
    assert np.array_equal(copied(model).predict(X), model.predict(X))


def test_what_is_not_listed_is_refused():
    for value in KNeighborsClassifier(), print:
        with pytest.raises(InputError, match="cannot be saved"):
            pack([value])
    with pytest.raises(KeyError):
        unpack({"class": "pathlib.Path", "number": 0, "state": {}}, {})
