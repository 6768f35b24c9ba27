"""Numbers that stop at a wall, and flags that report on it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalgcrl as cg
from causalgcrl.data import Goal
from causalgcrl.evaluation import Evaluator
from causalgcrl.features.history import Features
from causalgcrl.models.coverage import Coverage
from causalgcrl.models.walls import Walls


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**31))
def test_blurred_draws_reach_each_wall_as_often_as_the_log(seed):
    rng = np.random.default_rng(seed)
    logged = rng.normal(size=(2000, 2)).clip([-1, -np.inf], [0.5, np.inf])
    walls, drawn = Walls(logged), logged + 0.01 * rng.normal(size=logged.shape)
    walls.calibrate(walls(drawn), logged, widest=np.ones(2))
    for wall in -1, 0.5:
        assert np.sum(walls(drawn) == wall) == pytest.approx(np.sum(logged == wall), abs=1)
    assert np.array_equal(walls(drawn)[:, 1], drawn[:, 1])


def test_a_rare_jump_to_a_wall_draws_no_distant_state_there():
    logged = np.append(np.zeros(5), np.linspace(50, 60, 100))[:, None]
    walls = Walls(logged)
    walls.calibrate(np.where(logged, logged, 55), logged, widest=np.ones(1))
    assert walls(np.array([[40.0]])) == 40


def docking(n, choose, rng, steps=14):
    """A boat nears a quay. It docks if it touches slowly and squarely, and else it crashes."""
    states, actions = np.zeros((n, steps + 1, 4)), np.zeros((n, steps))
    states[:, 0, 1:] = rng.uniform([2, 0.3, -1], [4, 0.6, 1], (n, 3))
    for t in range(steps):
        _, gap, speed, angle = states[:, t].T
        actions[:, t] = choose(states[:, t])
        speed = 0.5 * speed + 0.5 * actions[:, t] + 0.05 * rng.normal(size=n)
        gap, angle = np.maximum(gap - speed, 0), 0.8 * angle + 0.15 * rng.normal(size=n)
        flag = (gap == 0) * np.where((speed < 0.45) & (np.abs(angle) < 0.4), 1, -1)
        moved = np.column_stack([flag, gap, speed, angle])
        states[:, t + 1] = np.where(states[:, t, :1] != 0, states[:, t], moved)
    return states, actions, (states[:, :-1, 0] == 0).sum(axis=1)


def test_a_flag_that_reports_a_contact_is_drawn_after_the_numbers():
    def careful(states):
        return 0.25 + 0.1 * states[:, 1]

    rng = np.random.default_rng(0)
    states, actions, lengths = docking(900, lambda s: rng.uniform(0.1, 0.9, len(s)), rng)
    log = cg.Trajectories.from_arrays(states, actions, lengths=lengths, goal_names=["s0"])
    evaluator = Evaluator(log, Goal.of(log, "final", 1))
    truth = np.mean(docking(20_000, careful, rng)[0][:, -1, 0] == 1)
    value = evaluator.evaluate(careful).value
    assert evaluator.method.model.reports.columns.tolist() == [0]
    assert value.low < truth < value.high
    assert value.value == pytest.approx(truth, abs=0.07)


@pytest.mark.parametrize("jumps", [0, 0.005])
def test_a_gap_between_corridors_is_doubted_even_if_some_steps_jump_it(jumps):
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (100, 101))
    along = rng.uniform(0, 20, (100, 1)) + 0.2 * np.cumsum(actions, axis=1)
    corridor = (rng.integers(3, size=(100, 1)) + np.cumsum(rng.random(along.shape) < jumps, 1)) % 3
    log = cg.Trajectories.from_arrays(np.dstack([along, 4.0 * corridor]), actions[:, 1:])
    coverage = Coverage(log, Features(log, only=log.state_names), rng)
    inside, between = coverage.doubt(np.array([[10.0, 4], [10, 2]]), np.zeros((2, 1)))
    assert inside < 0.05 and between > 0.95
