from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from causalgcrl import History, InputError, Trajectories
from causalgcrl.envs import rollout
from causalgcrl.envs.finite import FiniteMDP, frozen_lake, shortcut
from causalgcrl.policies import load_policy
from causalgcrl.policies.cells import CellPlanner

COMPASS = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
WEST, EAST = np.array([1.0, 1.0]), np.array([9.0, 1.0])


def in_wall(places):
    return (np.abs(places[:, 0] - 5) < 0.5) & (places[:, 1] < 8)


def move(places, actions, rng):
    """A room of 10 by 10, split by a wall 1 thick that is open above y = 8.

    Its south-west corner is a gate, which leads east two times in three and otherwise to a pit.
    """
    push = COMPASS[actions[:, 0].astype(int)] if actions.shape[1] == 1 else actions
    ahead = (places + 0.5 * push + rng.normal(0, 0.03, places.shape)).clip(0, 10)
    blocked = in_wall(ahead)
    ahead = np.where(blocked[:, None] | (places[:, 1:] < 0), places, ahead)
    exits = np.where(rng.random((len(places), 1)) < 2 / 3, [8, 1], [5, -3])
    return np.where((ahead.sum(axis=1, keepdims=True) < 1), exits, ahead)


def play(policy, starts, steps, goals=None, width=2):
    rng = np.random.default_rng(0)
    states, actions = np.zeros((len(starts), steps + 1, 2)), np.zeros((len(starts), steps, width))
    states[:, 0] = starts
    for t in range(steps):
        actions[:, t] = policy.act(History(states[:, : t + 1], actions[:, :t]), goals)
        states[:, t + 1] = move(states[:, t], actions[:, t], rng)
    return states, actions


def wandering(width):
    """Episodes too short to walk round the wall."""
    rng = np.random.default_rng(1)
    draw = {1: lambda n: rng.integers(4, size=(n, 1)), 2: lambda n: rng.uniform(-1, 1, (n, 2))}
    behavior = SimpleNamespace(act=lambda past, goal: draw[width](len(past)))
    starts = rng.uniform(0, 10, (5000, 2))
    return Trajectories.from_arrays(*play(behavior, starts[~in_wall(starts)], 10, None, width))


@pytest.fixture(scope="module")
def planner():
    return CellPlanner(tolerance=0.3).fit(wandering(2))


@pytest.mark.parametrize("width", [1, 2])
def test_it_stitches_the_long_safe_route_to_each_episodes_own_goal(planner, width):
    policy = planner if width == 2 else CellPlanner(tolerance=0.3).fit(wandering(1))
    starts, goals = np.tile([WEST, EAST], (20, 1)), np.tile([EAST, WEST + 1], (20, 1))
    states, _ = play(policy, starts, 90, goals, width)
    assert (np.linalg.norm(states[:, -1] - goals, axis=1) < 0.6).mean() >= 0.95
    assert (states[..., 1].max(axis=1) > 8).mean() >= 0.95


def test_a_saved_planner_acts_alike_and_holds_no_rows(planner, tmp_path):
    past = History(np.random.default_rng(0).uniform(0, 10, (50, 1, 2)), np.zeros((50, 0, 2)))
    expected = planner.act(past, EAST)
    planner.save(tmp_path / "cells.safetensors")
    loaded = load_policy(tmp_path / "cells.safetensors")
    assert "_plans" not in vars(loaded)
    assert np.array_equal(loaded.act(past, EAST), expected)
    logged = wandering(2).states
    assert np.isin(loaded.achieved_, logged).mean() < 0.02


def test_a_missing_state_is_the_last_one_known(planner):
    states = np.array([[[2, 5], [np.nan, np.nan]], [[2, 5], [2, 5]]])
    gap, whole = planner.act(History(states, np.zeros((2, 1, 2))), EAST)
    assert np.array_equal(gap, whole)


def success(mdp, policy):
    return mdp.succeeded(rollout(mdp, 1000, policy).rewards).mean()


def test_discrete_states_get_the_best_policy():
    safe = CellPlanner(target=[2]).fit(rollout(shortcut(), 200).log())
    assert success(shortcut(), safe) == 1
    lake = frozen_lake()
    policy = CellPlanner(target=[15], discount=0.99).fit(rollout(lake, 10_000).log())
    assert success(lake, policy) > 0.65


def test_a_gamble_that_was_lucky_every_time_is_doubted():
    # Action 1 won its only two tries, and action 2 shows that a pit lies next to the start.
    states = [[0, 1, 2]] * 400 + [[0, 2, 2]] * 2 + [[0, 3, 3]] * 2
    actions = [[0, 0]] * 400 + [[1, 0]] * 2 + [[2, 0]] * 2
    policy = CellPlanner(target=[2]).fit(Trajectories.from_arrays(states, actions))
    assert policy.act(History(np.zeros((1, 1, 1)), np.zeros((1, 0, 1)))) == 0


def test_sampling_weights_undo_a_log_that_kept_few_falls():
    dynamics = shortcut().dynamics
    dynamics[0, 0] = 0, 0.8, 0, 0.2
    mdp = FiniteMDP(dynamics, 2, 2)
    log = rollout(mdp, 20_000).log()
    first = log.bounds[:-1]
    thinned = (log.actions[first, 0] == 1) & (log.states[first + 1, 0] == 3)
    kept = ~thinned | (np.arange(len(first)) % 10 == 0)
    log = replace(log, weight=np.where(thinned, 10.0, 1.0)[log.episode]).select(kept)
    start = History(np.zeros((1, 1, 1)), np.zeros((1, 0, 1)))
    assert CellPlanner().fit(log).act(start, 2) == 0
    assert CellPlanner().fit(replace(log, weight=None)).act(start, 2) == 1


@pytest.mark.parametrize(
    ("episodes", "columns", "controls", "settings", "message"),
    [
        (2000, 9, 1, {}, "9 state columns"),
        (2000, 2, 5, {}, "columns of amounts"),
        (30, 2, 1, {}, "longer log"),
        (2000, 2, 1, {"relabel": "return"}, "return"),
        (2000, 2, 1, {"discount": 1}, "discount"),
    ],
)
def test_logs_that_cells_cannot_cover_are_refused(episodes, columns, controls, settings, message):
    rng = np.random.default_rng(0)
    log = Trajectories.from_arrays(
        rng.normal(size=(episodes, 4, columns)), rng.normal(size=(episodes, 3, controls))
    )
    with pytest.raises(InputError, match=message):
        CellPlanner(**settings).fit(log)
