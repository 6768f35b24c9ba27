from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgcrl import InputError, Trajectories
from causalgcrl.envs import rollout, simulate
from causalgcrl.gift.relabelling import FiniteMDP, HindsightQ, frozen_lake, shortcut
from causalgcrl.policies import FQI, load_policy


def random_mdp(seed):
    return FiniteMDP(np.random.default_rng(seed).dirichlet([0.5] * 5, (5, 2)), goal=4, horizon=6)


def test_plain_relabelling_gambles_and_the_repair_goes_safely():
    mdp = shortcut()
    log = rollout(mdp, 40_000).log()
    plain, repaired = (HindsightQ(repair=r, targets=[mdp.goal]).fit(log) for r in (False, True))

    assert mdp.values()[0] == pytest.approx([0.9, 3 / 4])
    assert plain.values(0)[0] == pytest.approx([0.9, 15 / 16], abs=0.005)
    assert repaired.values(0)[0] == pytest.approx([0.9, 3 / 4], abs=0.01)
    arrivals = [rollout(mdp, 2000, q).history.states[:, -1] == mdp.goal for q in (plain, repaired)]
    assert np.mean(arrivals, axis=(1, 2)) == pytest.approx([3 / 4, 1], abs=0.03)


def test_the_repair_wins_in_gymnasiums_own_frozen_lake():
    log = rollout(frozen_lake(), 10_000).log()
    env, wins, claims = gym.make("FrozenLake-v1"), [0, 0], []
    for repair in (False, True):
        q = HindsightQ(repair=repair).fit(log).values(np.arange(16), 15)
        claims.append(q[0].max())
        for seed in range(300):
            (state, _), over = env.reset(seed=seed), False
            while not over:
                state, reward, ended, cut, _ = env.step(q[state].argmax())
                wins[repair], over = wins[repair] + reward, ended or cut

    best = frozen_lake().values()[0].max()
    assert wins[True] > wins[False] + 30
    assert claims[False] > best + 0.1
    assert claims[True] == pytest.approx(best, abs=0.015)


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from(["future", "final", "episode", "random"]))
def test_the_weights_give_the_values_of_a_buffer_that_relabels_nothing(seed, strategy):
    log = rollout(random_mdp(seed), 50, seed=seed).log()
    repaired = HindsightQ(relabel=strategy, seed=seed).fit(log)
    assert repaired.q_ == pytest.approx(HindsightQ(copies=0, repair=False).fit(log).q_)


def test_without_noise_plain_relabelling_is_unbiased():
    lake = frozen_lake(slippery=False)
    plain = HindsightQ(repair=False).fit(rollout(lake, 3000).log())
    assert plain.values(np.arange(15), 15) == pytest.approx(lake.values()[:15])


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_true_values_solve_the_linear_bellman_equation(seed):
    mdp, policy = random_mdp(seed), np.random.default_rng(seed).integers(2, size=5)
    misses = mdp.dynamics[np.arange(5), policy] * (np.arange(5) != mdp.goal)
    expected = np.linalg.solve(
        np.eye(5) - 0.9 * misses, mdp.dynamics[np.arange(5), policy, mdp.goal]
    )
    assert mdp.values(policy=policy)[np.arange(5), policy] == pytest.approx(expected, abs=1e-8)


def test_targets_default_to_the_logs_desired_goals():
    log = rollout(shortcut(), 100).log()
    learner = HindsightQ().fit(replace(log, desired=np.full_like(log.achieved, 2)))
    assert learner.targets_.tolist() == [[2]]
    assert learner.values(-1)[0] == pytest.approx([0, 0])
    with pytest.raises(InputError, match="not among the targets"):
        learner.values(0, goal=3)


def test_logs_that_are_not_tables_are_refused():
    states = np.random.default_rng(0).normal(size=(50, 4))
    with pytest.raises(InputError, match="discrete states"):
        HindsightQ().fit(Trajectories.from_arrays(states, states[:, 1:] > 0))
    with pytest.raises(InputError, match="discount"):
        HindsightQ(discount=1).fit(rollout(shortcut(), 10).log())


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_best_values_are_those_of_the_best_of_all_policies(seed):
    mdp = random_mdp(seed)
    each = [mdp.values(policy=np.array(policy)) for policy in product(range(2), repeat=5)]
    assert mdp.values() == pytest.approx(np.max(each, axis=0))


@pytest.mark.parametrize("mdp", [shortcut(), frozen_lake(), replace(random_mdp(0), horizon=80)])
def test_values_are_the_mean_discounted_rewards(mdp):
    best = mdp.values().argmax(axis=1)
    greedy = SimpleNamespace(act=lambda past, *_: best[past.states[:, -1].astype(int)])
    returns = rollout(mdp, 3000, greedy).rewards @ 0.9 ** np.arange(mdp.horizon)
    assert returns.mean() == pytest.approx(mdp.values()[0].max(), abs=0.01)


def test_a_learner_of_rewards_keeps_out_of_the_holes():
    lake = frozen_lake(slippery=False)
    policy = FQI().fit(rollout(lake, 2000).log())
    assert (rollout(lake, 5, policy).history.states[:, -1] == lake.goal).all()


def test_it_takes_a_table_with_labels_and_survives_saving(tmp_path):
    table = simulate(shortcut(), 2000)
    table["state.state"] = table["state.state"].map(dict(enumerate(["in", "mid", "out", "pit"])))
    HindsightQ(targets=["out"]).fit(table).save(tmp_path / "q.safetensors")
    values = load_policy(tmp_path / "q.safetensors").values(["in", "pit"])
    assert values.ravel() == pytest.approx([0.9, 0.75, 0, 0], abs=0.04)
