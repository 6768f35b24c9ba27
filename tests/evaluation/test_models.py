"""The pieces of a fitted model, each against something independent."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import causalgcrl as cg
from causalgcrl.learners.network import squared
from causalgcrl.learners.recurrent import SIZE, Recurrent
from causalgcrl.models.density import COMPONENTS, TAILS, Density
from causalgcrl.models.identities import Identities
from causalgcrl.models.mixture import Mixture

SEEDS = st.integers(0, 2**31)


def random_density(rng, rows=6):
    density = Density(np.array([0.1, 0.3]), np.array([2, 3]))
    labels = np.eye(2)[rng.integers(2, size=rows)], np.eye(3)[rng.integers(3, size=rows)]
    seen = np.hstack([rng.normal(size=(rows, 2)), *labels])
    return density, 0.5 * rng.normal(size=(rows, (1 + COMPONENTS) * 10)), seen


@settings(max_examples=10, deadline=None, derandomize=True)
@given(SEEDS)
def test_the_likelihood_is_scipys_up_to_a_constant(seed):
    density, outputs, seen = random_density(np.random.default_rng(seed))
    shares, centres, scales, chances = density(outputs)
    numbers = stats.t.pdf(seen.T[:2], TAILS, centres, scales).prod(axis=1)
    expected = np.log((shares * numbers * (chances ** seen.T[2:]).prod(axis=1)).sum(axis=0))
    constant = 2 * stats.t.logpdf(0, TAILS)
    assert constant - density.loss(outputs, seen)[0] == pytest.approx(expected, abs=1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(SEEDS)
def test_its_gradient_is_numerical_but_for_the_centres_scaling(seed):
    density, outputs, seen = random_density(np.random.default_rng(seed))
    seen[0, 1] = np.nan
    nudges = 1e-6 * np.eye(outputs.shape[1])
    losses = [density.loss(outputs + nudge, seen)[0] for nudge in nudges]
    numerical = (losses - density.loss(outputs, seen)[0]).reshape(1 + COMPONENTS, 10, -1) / 1e-6
    numerical[1:, :2] *= density(outputs)[2]
    numerical[0] = numerical[1:].sum(axis=0)
    assert pytest.approx(numerical.reshape(40, -1), abs=1e-4) == density.loss(outputs, seen)[1].T


def random_recurrent(rng):
    episode = np.repeat([0, 1, 2], [5, 1, 9])
    inputs, outcomes = rng.normal(size=(15, 3)), rng.normal(size=(15, 2))
    rows = Recurrent.sequence(inputs, outcomes, episode)
    network = Recurrent(rows, 3, np.zeros(2), rng)
    network.weights += 0.1 * rng.normal(size=network.weights.shape)
    return network, rows, outcomes


@settings(max_examples=10, deadline=None, derandomize=True)
@given(SEEDS)
def test_a_memory_is_the_same_step_by_step_as_over_a_log(seed):
    network, rows, outcomes = random_recurrent(np.random.default_rng(seed))
    memory = np.zeros((1, SIZE))
    for t in range(6, 15):
        assert memory[0] == pytest.approx(network.memories(rows)[t], abs=1e-4)
        memory = network.after(memory, rows[None, t, :3], outcomes[None, t])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(SEEDS)
def test_backpropagation_through_time_gives_the_numerical_slope(seed):
    rng = np.random.default_rng(seed)
    network, rows, outcomes = random_recurrent(rng)
    gradient = network.gradient(rows, outcomes, squared, None)
    direction = np.zeros_like(gradient)
    cell = slice(len(network.head.weights), None)
    direction[cell] = np.sign(gradient[cell]) * rng.random(len(gradient[cell]))
    losses = []
    for step in 1e-4, -2e-4:
        network.weights += step * direction
        losses.append(squared(network(rows), outcomes)[0].mean())
    assert (losses[0] - losses[1]) / 2e-4 == pytest.approx(gradient @ direction, rel=0.02)


def test_any_donors_luck_gives_the_distribution_at_new_inputs():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (6000, 1)).astype(np.float32)
    event = rng.random(6000) < (1 + x[:, 0]) / 2
    targets = np.column_stack([event, 5 * event + x[:, 0] + 0.2 * rng.normal(size=6000)])
    train = np.arange(6000) % 4 > 0
    mixture = Mixture(x, 0, targets, np.array([False, True]), np.ones(6000), train, rng)
    (drawn,) = mixture.values(np.full((6000, 1), 0.6, np.float32), [np.arange(6000)], rng)
    assert drawn[:, 0].mean() == pytest.approx(0.8, abs=0.04)
    assert np.mean(np.abs(drawn[:, 1] - 5 * drawn[:, 0] - 0.6) < 0.6) > 0.97


def test_states_return_to_the_logs_equations_and_no_others():
    rng = np.random.default_rng(0)
    angle, a, b = rng.uniform(0, 7, 500), rng.normal(size=500), rng.normal(size=500)
    states = np.column_stack([np.cos(angle), np.sin(angle), a, b, 3 - a - b])
    moved = states + 0.01 * rng.normal(size=states.shape)
    found = Identities(states.round(6))(moved)
    assert np.hypot(found[:, 0], found[:, 1]) == pytest.approx(1, abs=1e-3)
    assert found[:, 2:].sum(axis=1) == pytest.approx(3, abs=1e-3)
    assert np.abs(found - moved).max() < 0.05
    assert np.array_equal(Identities(moved)(states), states)


def test_a_policy_that_filters_a_noisy_sensor_gets_its_due():
    def run(n, choose, rng):
        offset, states, actions = rng.normal(size=n), np.zeros((n, 11, 2)), np.zeros((n, 10, 1))
        states[:, 0, 1] = offset + rng.normal(size=n)
        for t in range(10):
            actions[:, t, 0] = choose(states[:, : t + 1])
            right = (2 * actions[:, t, 0] - 1) * offset > 0
            states[:, t + 1, 0] = states[:, t, 0] + (rng.random(n) < 0.2 + 0.6 * right)
            states[:, t + 1, 1] = offset + rng.normal(size=n)
        return states, actions

    class Averaging:
        def act(self, history, goal=None, remaining=None):
            return (history.states[:, :, 1].mean(axis=1) > 0)[:, None] * 1.0

    rng = np.random.default_rng(0)
    states, actions = run(2000, lambda past: rng.integers(2, size=len(past)), rng)
    log = cg.Trajectories.from_arrays(states, actions, np.diff(states[:, :, 0]))
    truth = run(50_000, lambda past: past[:, :, 1].mean(axis=1) > 0, rng)[0][:, -1, 0] >= 7
    result = cg.evaluate(Averaging(), log, relabel="return", target=7)
    assert result.value.low < truth.mean() < result.value.high < result.value.low + 0.2
    assert "incomplete" in " ".join(result.assumptions)
