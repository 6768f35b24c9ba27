"""The planner: its inference, its search and the limits that the log sets."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.gift import Planner
from causalgcrl.policies import recommend
from causalgcrl.policies.deep.windows import Windows
from causalgcrl.policies.scaling import LevelScaling
from causalgcrl.policies.search import search


def fitted(log, updates=120):
    return Planner(updates=updates, hidden=8, layer=16, rate=0.03).fit(log)


@torch.no_grad()
def test_the_loss_is_the_likelihood_of_a_mixed_model(drip):
    log, rng = drip.log(), np.random.default_rng(0)
    scaling = LevelScaling.fit(log)
    model, batch = (
        Planner().build(scaling),
        Windows(log, scaling, torch.device("cpu")).sample(1, rng),
    )
    seen = batch.usable[0]
    parts = model.predict(model.memory(batch.features)[0], batch.features, batch.actions)
    mean, spread, basis = (part[0, seen, 0].numpy() for part in parts)
    law = stats.multivariate_normal(mean, basis @ basis.T + np.diag(spread**2))
    expected = -law.logpdf(batch.changes[0, seen, 0]) / seen.sum() - np.log(2 * np.pi) / 2
    assert float(model.losses(batch, rng)["outcomes"]) == pytest.approx(expected, abs=1e-4)


def test_it_spreads_the_change_over_the_steps_that_remain(drip):
    planner = fitted(drip.log())
    doses = [planner.act(drip.at(100), 101.5, remaining)[0, 0] for remaining in (1, 3)]
    assert doses == pytest.approx([45, 35], abs=1.5)


def test_it_says_when_the_target_is_out_of_reach(drip):
    planner, goals = fitted(drip.log()), [95, 101.5, 105]  # A step moves the level by 2 at most.
    reach = [planner.out_of_reach(drip.at(100, 100, 100), goals, left).tolist() for left in (1, 4)]
    assert reach == [[True, False, True], [False] * 3]
    today = pd.DataFrame({"episode": [1, 2], "s0": [100, 104]})
    advice = recommend(planner, today, target=105, horizon=1)
    assert advice.supported.tolist() == [False, True] and "out of reach" in advice.note[0]


def test_it_infers_each_patients_sensitivity():
    rng = np.random.default_rng(0)
    doses, gain = rng.uniform(-1, 1, (200, 12)), rng.choice([-1, 1, 2], (200, 1))
    levels = np.cumsum(
        np.c_[np.zeros(200), gain * doses + rng.normal(0, 0.02, doses.shape)], axis=1
    )
    planner = fitted(Trajectories.from_arrays(levels, doses), updates=200)
    chosen = planner.act(History(levels[:, :9, None], doses[:, :8, None]), levels[:, 8] + 0.5, 1)
    assert np.median(abs(gain * chosen - 0.5)) < 0.05


def test_it_keeps_out_of_combinations_that_were_never_logged(drip):
    def one_at_a_time(level, rng):
        return rng.uniform(0, 60, level.shape) * np.eye(2)[rng.integers(2, size=len(level))]

    planner = fitted(drip.log(one_at_a_time), updates=40)
    doses = planner.act(drip.at(*[100] * 9, columns=2), np.linspace(96, 104, 9), 1)
    assert doses.min(axis=1).max() < 1


def test_it_gives_only_the_logged_dose_levels(drip):
    log = drip.log(lambda level, rng: rng.choice([10.0, 20, 50], level.shape))
    doses = fitted(log, updates=60).act(drip.at(100, 100, 100), np.array([97, 99.2, 103]), 1)
    assert doses[:, 0] == pytest.approx([10, 20, 50])


def test_it_keeps_to_the_doses_given_in_such_states(drip):
    log = drip.log(
        lambda level, rng: np.where(level > 100, 10, 35) + rng.uniform(0, 15, level.shape)
    )
    assert fitted(log, updates=200).act(drip.at(104), 110, 1)[0, 0] < 30


@given(st.lists(st.floats(-0.5, 1.5), min_size=1, max_size=3))
def test_the_search_finds_the_nearest_point_of_its_box(target):
    low = np.zeros((1, len(target)))
    best = search(lambda x: ((x - target) ** 2).sum(2), low, low + 1, candidates=40, rounds=8)
    assert np.linalg.norm(best - target) < np.linalg.norm(np.clip(target, 0, 1) - target) + 0.02


@torch.no_grad()
def test_planning_chains_the_model_that_was_trained(ward):
    log, goal = ward.log(), torch.ones(3, 2)
    scaling = LevelScaling.fit(log)
    model = Planner(updates=5, device="cpu").fit(log).network_
    batch = Windows(log, scaling, torch.device("cpu")).sample(3, np.random.default_rng(0))
    features, actions = batch.features[:, :4], batch.actions[:, 4]
    state = model.summarise(features)
    for _ in range(3):
        mean, spread, basis = model.predict(
            model.memory(features)[0][:, -1], features[:, -1], actions
        )
        mean[:, :2] += (basis * state[3]).sum(2)
        features = torch.cat(
            [features, model.following(features[:, -1], mean, actions)[:, None]], 1
        )
    variance = spread**2 + torch.einsum("ngij,ngj->ngi", state[4], basis).square().sum(2)
    expected = (features[:, -1, :2] - goal) ** 2 + variance * model.stride[:2] ** 2
    assert torch.allclose(model.cost(state, actions[:, None], goal, 3)[:, 0], expected.sum(1))


def test_a_mask_leaves_it_the_next_best_dose(drip):
    log = drip.log(lambda level, rng: rng.choice([10.0, 20, 50], level.shape))
    assert fitted(log, updates=60).act(drip.at(100), 97, 1, mask=[False, True, True]) == 20
