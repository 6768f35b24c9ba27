"""Ordinary learners on the relabelled rows, against exact values and simulation."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgcrl import InputError, Trajectories
from causalgcrl.data import relabel as plain_relabel
from causalgcrl.envs import FiniteMDP, Ledge, rollout, shortcut, simulate
from causalgcrl.relabelling import advantages, relabel


def backed_up(table, goal, shape, discount=0.9):
    """Weighted tabular Q-learning, from the table's columns alone."""
    table = table[table["goal.state"] == goal]
    state, action, following = (
        table[name].to_numpy(int) for name in ("state.state", "action.action", "next_state.state")
    )
    pair, weight, q = state * shape[1] + action, table.bellman_weight.to_numpy(), np.zeros(shape)
    reward, going = table.reward.to_numpy(), ~table.done.to_numpy()
    for _ in range(60):
        targets = reward + discount * going * q.max(axis=1)[following]
        q.flat = np.bincount(pair, weight * targets, q.size) / (
            np.bincount(pair, weight, q.size) + 1e-12
        )
    return q


def imitated(table, goal, shape):
    """The share of each action in each state, by weight."""
    table, shares = table[table["goal.state"] == goal], np.zeros(shape)
    at = table["state.state"].astype(int), table["action.action"].astype(int)
    np.add.at(shares, at, table.imitation_weight)
    return shares / (shares.sum(axis=1, keepdims=True) + 1e-12)


def test_both_learners_go_safely_where_plain_goals_show_a_sure_gamble():
    log = rollout(shortcut(), 10_000).log()
    table = relabel(log).to_frame()
    assert backed_up(table, 2, (4, 2))[:2] == pytest.approx(shortcut().values()[:2], abs=0.02)
    assert imitated(table, 2, (4, 2))[0] == pytest.approx([1, 0])
    plain = plain_relabel(log)
    gambled = (log.step[plain.rows] == 0) & (log.actions[plain.rows, 0] == 1)
    assert plain.success[gambled & (plain.goals[:, 0] == 2)].all()


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from(["future", "episode", "random"]))
def test_backups_are_true_and_imitation_is_optimal_in_random_mdps(seed, strategy):
    dynamics = np.random.default_rng(seed).dirichlet([1] * 5, (5, 2))
    dynamics[3:] = np.eye(5)[3:, None]
    mdp = FiniteMDP(dynamics, goal=4, horizon=6)
    table = relabel(rollout(mdp, 8000, seed=seed).log(), relabel=strategy, seed=seed).to_frame()
    visited = np.bincount(table["state.state"].astype(int), minlength=5) > 5000
    for goal in (2, 4):
        best = mdp.values(goal)
        assert backed_up(table, goal, (5, 2))[visited] == pytest.approx(best[visited], abs=0.06)
        policy = imitated(table, goal, (5, 2)).argmax(axis=1)
        assert mdp.values(goal, policy=policy)[0, policy[0]] > best[0].max() - 0.03


def test_a_goal_never_depends_on_its_own_episodes_luck():
    log = rollout(Ledge(), 301).log()
    rows = relabel(log)
    assert (log.episode[rows.goal_rows] != log.episode[rows.rows]).all()
    assert np.array_equal(log.achieved[rows.goal_rows], rows.goals)


@pytest.fixture(scope="module")
def ledge():
    return rollout(Ledge(), 3000).log()


def test_continuous_rows_show_the_true_risk_and_favour_safe_strides(ledge):
    rows = relabel(ledge, target=1, tolerance=0.2)
    asked = (ledge.step[rows.rows] == 0) & (np.abs(rows.goals[:, 0] - 1) < 0.2)
    strides = Ledge.strides(ledge.actions[rows.rows, 0])
    leaps = asked & (strides > Ledge.longest_safe)
    assert np.mean(ledge.states[rows.following[leaps]] == Ledge.pit) == pytest.approx(
        0.25, abs=0.04
    )
    assert leaps.sum() > asked.sum() / 3
    assert rows.imitation_weights[leaps].sum() < 0.05 * rows.imitation_weights[asked].sum()


def test_propensities_undo_a_hidden_confounder():
    # Treatment helps, but the sick get it, and the log does not say who is sick.
    rng = np.random.default_rng(0)
    sick = rng.random(20_000) < 0.5
    treated = rng.random(len(sick)) < np.where(sick, 0.9, 0.1)
    well = rng.random(len(sick)) < 0.7 - 0.6 * sick + 0.2 * treated
    states = np.column_stack([np.zeros(len(sick)), 1 + well])
    names = {"state_names": ["state"], "action_names": ["action"]}
    chance = np.where(sick == treated, 0.9, 0.1)[:, None]
    log = Trajectories.from_arrays(states, treated[:, None], propensity=chance, **names)
    table = relabel(log, target=2).to_frame()
    assert backed_up(table, 2, (3, 2))[0] == pytest.approx([0.4, 0.6], abs=0.03)
    assert imitated(table, 2, (3, 2))[0].argmax() == 1
    blind = relabel(replace(log, propensity=None), target=2).to_frame()
    assert imitated(blind, 2, (3, 2))[0].argmax() == 0


def test_sampling_weights_restore_the_falls_that_were_dropped():
    log = rollout(shortcut(), 20_000).log()
    fell = log.states[log.bounds[1:] - 1, 0] == 3
    weighted = replace(log, weight=np.where(fell, 5.0, 1.0)[log.episode])
    table = relabel(weighted.select(~fell | (np.arange(len(fell)) % 5 == 0))).to_frame()
    assert backed_up(table, 2, (4, 2))[0] == pytest.approx([0.9, 0.75], abs=0.03)
    assert "Every episode succeeds" in str(relabel(log.select(~fell), target=2))


@pytest.mark.parametrize(("horizon", "best"), [(1, 1), (2, 0)])
def test_under_final_the_best_action_depends_on_the_steps_left(horizon, best):
    log = rollout(shortcut(), 2000).log()
    table = relabel(log, relabel="final", target=2, horizon=horizon).to_frame()
    assert imitated(table, 2, (4, 2))[0, best] == pytest.approx(1)
    assert table.done[table.remaining == 1].all()


def test_under_return_a_sure_payment_beats_a_lottery(monkeypatch):
    monkeypatch.setattr(advantages, "UPDATES", 500)
    rng = np.random.default_rng(0)
    gambles = rng.random((2000, 2)) < 0.8
    rewards = np.where(gambles, 2 * (rng.random(gambles.shape) < 0.3), 1)
    log = Trajectories.from_arrays(np.zeros((2000, 2)), gambles, rewards)
    table = relabel(log, relabel="return", target=2).to_frame()
    first = table[(table.step == 0) & (table["goal.return"] == 2)]
    assert np.average(first["action.a0"], weights=first.imitation_weight) < 0.05
    assert set(first["next_goal.return"]) == {0, 1, 2}
    assert set(table["goal.return"][1 * 5 :: 10]) == {0, 1, 2}


def test_plain_strategies_are_as_they_were_and_take_a_table():
    log = rollout(shortcut(), 50).log()
    options = {"copies": 3, "radius": 1, "seed": 4}
    ours = relabel(simulate(shortcut(), 50), "future", **options)
    theirs = plain_relabel(log, "future", **options)
    assert np.array_equal(ours.goals, theirs.goals)
    assert np.array_equal(ours.success, theirs.success)


@pytest.mark.parametrize(
    ("episodes", "options", "message"),
    [
        (1, {}, "two episodes"),
        (9, {"strategy": "neighbour"}, "Did you mean 'neighbor'"),
        (9, {"strategy": "final", "target": 2}, "no goal options"),
        (9, {"copies": 10**9}, "Ask for 0 to"),
        (9, {"discount": 1}, "discount"),
    ],
)
def test_bad_input(episodes, options, message):
    with pytest.raises(InputError, match=message):
        relabel(rollout(shortcut(), episodes).log(), **options)


def test_the_command_keeps_labels_and_guards_its_output(run, tmp_path):
    table, log, out = simulate(shortcut(), 500), tmp_path / "log.csv", tmp_path / "rows.parquet"
    table["state.state"] = table["state.state"].map(dict(enumerate(["in", "mid", "out", "pit"])))
    table.to_csv(log, index=False)
    result = run("relabel", log, "--out", out, "--target", "out", "--format", "json")
    rows = pd.read_parquet(out)
    assert json.loads(result.stdout) == rows.attrs
    start = rows[(rows["state.state"] == "in") & (rows["goal.state"] == "out")]
    assert set(start["next_state.state"][start.imitation_weight > 0]) == {"mid"}
    assert run("relabel", log, "--out", log).exit_code == 2
    assert ".parquet" in run("relabel", log, "--out", tmp_path / "rows.csv").output
