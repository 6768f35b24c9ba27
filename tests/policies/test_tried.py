"""Policies on a corridor whose episodes end at its far end, long before any time limit."""

import numpy as np
import pytest

import causalgcrl as cg
from causalgcrl.data import History, Schema
from causalgcrl.policies import Debiased, ModelBased, load_policy
from causalgcrl.policies.tried import Tried

FORWARD, BACK, BUMP = range(3)
CELLS = 8


def corridor(seed, cost=1.0, episodes=150, steps=200):
    """Nobody goes back from the first cell."""
    rng = np.random.default_rng(seed)
    states, actions = np.zeros((episodes, steps + 1)), np.zeros((episodes, steps))
    for t in range(steps):
        drawn = rng.choice(3, episodes, p=[0.5, 0.3, 0.2])
        actions[:, t] = np.where((drawn == BACK) & (states[:, t] == 0), FORWARD, drawn)
        move = (actions[:, t] == FORWARD) * 1 - (actions[:, t] == BACK)
        states[:, t + 1] = states[:, t] + move * (states[:, t] < CELLS)
    lengths = (states[:, :-1] < CELLS).sum(axis=1)
    terminal = np.concatenate([np.arange(n + 1) == n - 1 for n in lengths])
    rewards = np.full(actions.shape, -cost)
    return cg.Trajectories.from_arrays(states, actions, rewards, lengths=lengths, terminal=terminal)


def at(cells):
    return History(np.reshape(cells, (-1, 1, 1)).astype(float), np.empty((len(cells), 0, 1)))


def test_untried_and_stalling_actions_come_last():
    log = corridor(0)
    tried, states = Tried(log, Schema.of(log), returns=True), np.array([[0.0], [3], [99]])
    assert tried.among(states).tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert tried.among(states[:1], np.array([[False, True, True]])).tolist() == [[0, 1, 0]]


def test_waiting_stays_where_it_is_free():
    log = corridor(0, cost=0)
    assert Tried(log, Schema.of(log), returns=True).among(np.array([[3.0]])).all()


@pytest.mark.parametrize("seed", range(5))
def test_debiased_never_stalls_at_a_cost(seed):
    policy = Debiased(relabel="return").fit(corridor(seed, episodes=30))
    assert BUMP not in policy.act(at(range(CELLS)))


def test_model_based_takes_no_deadline_from_the_longest_episode(tmp_path):
    policy = ModelBased(relabel="return", rounds=2).fit(corridor(0))
    policy.save(tmp_path / "policy.safetensors")
    policy, history = load_policy(tmp_path / "policy.safetensors"), at(range(CELLS))
    assert np.array_equal(policy._current(history, None, 3), policy._current(history, None, 500))
    assert BUMP not in policy.act(history)
