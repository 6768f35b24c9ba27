import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgcrl import History, Trajectories
from causalgcrl.features.encoder import Encoder
from causalgcrl.features.history import Features
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.network import Network, categorical, logistic, squared


@pytest.mark.parametrize("step", [0, 1, 5, 32, 33, 34, 49])
@pytest.mark.parametrize("means", [False, True])
def test_a_history_has_the_features_of_its_row_in_the_log(step, means):
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(6, 51, 3)), rng.integers(3, size=(6, 50, 1)) * 1.0
    log = Trajectories.from_arrays(states, actions)
    features = Features(log, step=True, lags=3, means=means, responses=means)
    acting = features.of_history(History(states[:, : step + 1], actions[:, :step]))
    assert np.allclose(acting, features.of_log(log, np.flatnonzero(log.step == step)), atol=1e-5)


@given(st.permutations(range(4)), st.floats(1e-3, 1e6), st.floats(-1e3, 1e3))
@settings(max_examples=20, derandomize=True, deadline=None)
def test_encoding_ignores_the_order_and_units_of_columns(order, unit, origin):
    values, names = np.random.default_rng(0).standard_t(2, (200, 4)), np.array(list("abcd"))
    other = values[:, order] * unit + origin
    encoded = Encoder(other, list(names[order]))(other)
    assert np.allclose(encoded, Encoder(values, list(names))(values), atol=1e-4)


def test_rare_values_and_labels_stay_apart():
    values = np.column_stack([np.r_[np.zeros(98), 1e9, 2e9], np.arange(100)])
    encoded = Encoder(values, ["x", "id"], ["id"])(values)
    assert encoded[0, 0] < encoded[98, 0] < encoded[99, 0] < 30
    assert len(np.unique(encoded[:, 1:], axis=0)) == 100


def test_states_are_numbered_and_new_ones_share_a_number():
    states = np.array([[0.1, 2], [2, 0.1], [0.1, 2], [np.nan, 2]])
    index = StateIndex(states)
    first, second, third, fourth = index(states.astype(np.float32))
    assert first == third
    assert len({first, second, fourth, *index(np.array([[5.0, 5.0]]))}) == len(index) == 4
    assert recur(states.repeat(5, axis=0))
    assert not recur(np.random.default_rng(0).normal(size=(100, 1)))


@pytest.mark.parametrize("loss", [squared, logistic, categorical])
def test_backpropagation_matches_finite_differences(loss):
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(20, 3)), np.eye(2)[rng.integers(2, size=20)]
    network = Network(inputs, np.zeros(2), rng, (5, 4))
    network.weights += rng.normal(0, 0.3, network.weights.shape)
    direction, start = rng.normal(size=network.weights.shape), network.weights
    slope, values = network.gradient(inputs, targets, loss, None) @ direction, []
    for sign in (1, -1):
        network.weights = start + sign * 1e-3 * direction
        values.append(loss(network(inputs), targets)[0].mean())
    assert slope == pytest.approx((values[0] - values[1]) / 2e-3, rel=0.01)
