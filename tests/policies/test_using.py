"""Recommending from a saved policy, and running one in Gymnasium."""

import io
import json
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import TransformObservation

from causalgcrl import InputError
from causalgcrl.envs import IG1, GymnasiumEnv, rollout, simulate
from causalgcrl.policies import FQI, GCRLSL, Agent, Debiased, load_policy, recommend


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "policy.safetensors"
    Debiased(target=2.4).fit(simulate(IG1(), 500)).save(path)
    return path


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize(
    "policy", [GCRLSL(sampled=True), Debiased(relabel="future"), FQI(stages=1, sweeps=1)]
)
def test_a_saved_policy_scores_the_same_and_does_not_grow_with_its_log(
    messy, policy, discrete, tmp_path
):
    sizes = []
    for n in 2000, 8000:
        policy.fit(messy(0, discrete, n)).save(path := tmp_path / "policy")
        sizes.append(path.stat().st_size)
    other = messy(1, discrete)
    assert np.array_equal(load_policy(path).scores(other, 2), policy.scores(other, 2))
    assert sizes[1] < 1.3 * sizes[0]


def test_loading_needs_no_torch(saved):
    code = "import sys; from causalgcrl.gift import load_policy; load_policy(sys.argv[1]);"
    subprocess.run(
        [sys.executable, "-c", code + "assert 'torch' not in sys.modules", saved], check=True
    )


def test_each_episode_gets_the_action_for_its_own_history(saved):
    table = simulate(IG1(), 60, seed=1)
    table = table[table.step <= table.episode % 6]
    policy = load_policy(saved)
    best = policy.scores(table).argmax(axis=1)[table.step == table.episode % 6]
    found = recommend(saved, table)
    assert found.iloc[:, 2].tolist() == best.tolist()
    assert found.step.tolist() == [episode % 6 for episode in range(60)]
    assert found.iloc[:, 2].isna().tolist() == [False] * 60
    assert recommend(saved, table, horizon=3).iloc[:, 2].isna().equals(found.step >= 3)


def test_the_command_takes_new_episodes_and_flags_strange_ones(saved, run, tmp_path):
    (log := tmp_path / "new.csv").write_text("episode,step,state.S\n=1+1,0,0.8\nb,0,90\n")
    result = run("recommend", saved, log, "--format", "json", "--strict")
    rows = json.loads(result.stdout)["recommendations"]
    assert (result.exit_code, [row["supported"] for row in rows]) == (1, [True, False])
    table = pd.read_csv(io.StringIO(run("recommend", saved, log, "--format", "csv").stdout))
    assert table.episode.tolist() == ["'=1+1", "b"]
    refused = run("recommend", saved, log, "--target", "1e6")
    assert refused.exit_code == 2
    assert "state.S = 1e+06 lies far outside" in refused.stderr


def test_taxi_is_driven_on_its_own_observations():
    """The log's labels sort as text and omit some states, so they are not their own codes."""
    env = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi")))
    moves, values = env.unwrapped.P, np.zeros(500)
    after, reward, ends = np.array([[moves[s][a][0][1:] for a in range(6)] for s in range(500)]).T
    for _ in range(30):
        values = (q := reward + (1 - ends) * values[after]).max(axis=0)
    rng, rows = np.random.default_rng(0), []
    for episode, state in enumerate(np.flatnonzero(env.unwrapped.initial_state_distrib).repeat(5)):
        for step in range(40):
            action = q[:, state].argmax() if rng.random() < 0.9 else rng.integers(6)
            rows.append((episode, step, state, action, reward[action, state], ends[action, state]))
            if ends[action, state]:
                break
            state = after[action, state]
    log = pd.DataFrame(rows, columns=["episode", "step", "state", "action", "reward", "terminal"])
    agent = Agent(GCRLSL(relabel="return").fit(log, categorical="state"), env, horizon=40)
    assert np.mean([agent.play(seed)[0] > 0 for seed in range(20)]) >= 0.9


def test_a_dictionary_is_matched_by_name_and_gives_its_goal():
    world, policy = IG1(), Debiased().fit(simulate(IG1(), 500))
    plain = GymnasiumEnv(world)
    nested = TransformObservation(
        GymnasiumEnv(world), lambda s: {"noise": [1, 2], "S": s, "desired_goal": [2.4]}, None
    )
    for seed in range(3):
        assert Agent(policy, nested).play(seed) == Agent(policy, plain, goal=2.4).play(seed)
        assert np.array_equal(nested.env.history.actions, plain.history.actions)
    with pytest.raises(InputError, match="has 2 values"):
        Agent(policy, plain, goal=2.4).act([1, 2])


def test_the_return_to_come_falls_with_each_reward(monkeypatch):
    policy, goals = FQI("glm", relabel="return", target=4).fit(rollout(IG1(), 200).log()), []
    act = policy.act
    monkeypatch.setattr(policy, "act", lambda past, g, *rest: goals.append(g[0]) or act(past, g))
    env = GymnasiumEnv(IG1())
    Agent(policy, env).play(0)
    earned = np.cumsum(env.history.states[0, 1:-1, 0] > IG1().cutoff)
    assert goals == [4, *(4 - earned)]
