import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from causalgcrl.envs import Ledge
from causalgcrl.gift import audit_relabeling

sb3 = pytest.importorskip("stable_baselines3")
envs = pytest.importorskip("stable_baselines3.common.envs")
NeighborReplayBuffer = pytest.importorskip("causalgcrl.relabelling.sb3").NeighborReplayBuffer
LedgeGoals = runpy.run_path(str(Path(__file__).parents[2] / "examples/sb3_agent.py"))["LedgeGoals"]


def filled(buffer, make, steps, agent=sb3.SAC, **settings):
    """The buffer of an agent on two environments, after it has wrapped around."""
    model = agent(
        "MultiInputPolicy",
        sb3.common.vec_env.DummyVecEnv([make] * 2),
        replay_buffer_class=buffer,
        replay_buffer_kwargs=settings,
        buffer_size=steps - 102,
        learning_starts=10**6,
        policy_kwargs={"net_arch": [4]},
        seed=0,
    )
    return model.learn(steps).replay_buffer


def falls(buffer):
    """How often a leap falls, among the sampled rows whose goal is on the ledge."""
    batch = buffer.sample(20_000)
    here, goal = (batch.observations[key].numpy() for key in ("achieved_goal", "desired_goal"))
    leaps = Ledge.strides((batch.actions.numpy() + 1) / 2) > Ledge.longest_safe
    fell = batch.next_observations["achieved_goal"].numpy() == Ledge.pit
    return fell[leaps & (here != Ledge.pit) & (goal != Ledge.pit)].mean()


def test_its_samples_show_the_true_risk_which_the_stock_buffer_hides():
    ours, stock = (filled(b, LedgeGoals, 3000) for b in (NeighborReplayBuffer, sb3.HerReplayBuffer))
    assert falls(ours) == pytest.approx(0.25, abs=0.04)
    assert falls(stock) < 0.1
    assert not audit_relabeling(ours).structure.biased
    restored = pickle.loads(pickle.dumps(ours))  # As the agent's `save_replay_buffer` does.
    restored.set_env(ours.env)
    assert falls(restored) == pytest.approx(0.25, abs=0.04)


class SlippingBits(envs.BitFlippingEnv):
    def step(self, action):
        return super().step(self.np_random.integers(5) if self.np_random.random() < 0.1 else action)


@pytest.mark.parametrize(("kind", "expected"), [(envs.BitFlippingEnv, True), (SlippingBits, False)])
def test_it_keeps_its_own_goals_only_without_luck(kind, expected):
    buffer = filled(NeighborReplayBuffer, lambda: kind(5), 600, sb3.DQN)
    buffer.sample(8)
    assert buffer.deterministic == expected


@pytest.mark.parametrize(("steps", "copies"), [(5, 4), (40, 0)])
def test_one_episode_or_no_hindsight_keeps_the_real_goals(steps, copies):
    settings = {"replay_buffer_kwargs": {"n_sampled_goal": copies}, "buffer_size": 100}
    model = sb3.SAC(
        "MultiInputPolicy", LedgeGoals(), replay_buffer_class=NeighborReplayBuffer, **settings
    )
    goals = model.learn(steps).replay_buffer.sample(16).observations["desired_goal"]
    assert np.all(goals.numpy() == 1)
