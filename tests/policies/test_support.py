"""What a log rules out, and what it does not."""

from dataclasses import replace

import numpy as np
import pytest

from causalgcrl import History, Trajectories
from causalgcrl.policies.support import Boxes, Support


def logged(chance, seed, n=4000, steps=5, columns=4):
    """Action 1 is taken with `chance(states, last action)`."""
    rng = np.random.default_rng(seed)
    states, actions = rng.normal(size=(n, steps + 1, columns)), np.zeros((n, steps + 1))
    for t in range(steps):
        actions[:, t] = rng.random(n) < chance(states[:, t], actions[:, t - 1])
    return Trajectories.from_arrays(states, actions[:, :-1])


def test_a_treatment_that_never_stops_is_not_stopped():
    data = logged(lambda s, last: np.maximum(last, 0.2), 0, n=1000)
    treated = (data.step > 0) & (np.roll(data.actions[:, 0], 1) == 1)
    support = Support(data)
    assert np.array_equal(support.allowed_in(data), np.column_stack([~treated, treated | True]))
    past = History(np.zeros((2, 2, 4)), np.array([[[0.0]], [[1.0]]]))
    assert support.allowed(past).tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    "banned",
    [
        lambda s: s[:, 0] > 1,
        lambda s: abs(s[:, 2]) < 0.3,
        lambda s: (s[:, 0] > 0) & (s[:, 1] < 0),
    ],
)
def test_a_contraindication_is_found_and_holds_on_new_patients(banned):
    data, new = (logged(lambda s, last: 0.3 * ~banned(s), seed) for seed in (0, 1))
    support = Support(data)
    assert support.allowed_in(data)[data.decisions, data.action_codes[data.decisions]].all()
    rows = new.decisions
    assert np.mean(support.allowed_in(new, rows)[:, 1] == banned(new.states[rows])) < 0.01


@pytest.mark.parametrize(
    "chance", [lambda s, last: 1 / 200, lambda s, last: np.where(s[:, 0] > 0, 1 / 200, 0.5)]
)
def test_a_rare_action_is_not_ruled_out(chance):
    found = [Support(logged(chance, seed, n=2000)).exclusions for seed in range(20)]
    assert sum(map(bool, found)) <= 1


def test_a_small_cell_counts_only_if_the_log_says_that_it_had_no_choice():
    data = logged(lambda s, last: 0.5 * (s[:, 0] < 1), 0, n=100)
    assert not Support(data).exclusions
    eligible = data.states[:, 0] < 1
    allowed = Support(replace(data, eligible=eligible)).allowed_in(data)
    assert np.mean(allowed[:, 1] == eligible) > 0.98


def test_labels_are_ruled_out_one_by_one():
    rng = np.random.default_rng(0)
    ward = rng.integers(5, size=(10_000, 2))
    actions = rng.integers(2, size=10_000) * (ward[:, 0] % 2)
    data = Trajectories.from_arrays(ward, actions[:, None], categories={"s0": tuple("abcde")})
    past = History(np.array([0, 1, 2, 3, 4, np.nan])[:, None, None], np.empty((6, 0, 1)))
    assert Support(data).allowed(past)[:, 1].tolist() == [False, True, False, True, False, True]


def test_boxes_keep_gaps_and_combinations_out_of_bounds():
    rng = np.random.default_rng(0)
    doses = rng.uniform(0.5, 1, (3000, 1)) * np.eye(2)[rng.integers(2, size=3000)]
    boxes = Boxes(doses)
    moved = boxes(rng.random((500, 2)))
    assert (moved.min(axis=1) == 0).all()
    assert (moved.max(axis=1) >= 0.5).all()
    assert np.abs(boxes(doses) - doses).max() < 0.01
