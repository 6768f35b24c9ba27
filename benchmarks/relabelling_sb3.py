"""Stable-Baselines3 agents with the stock hindsight buffer and with ours, over five seeds.

python benchmarks/relabelling_sb3.py [shortcut] [ledge] [bits]
"""

import runpy
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv

from causalgcrl.envs import shortcut
from causalgcrl.relabelling import NeighborReplayBuffer

EXAMPLE = runpy.run_path(str(Path(__file__).parent / "../examples/sb3_agent.py"))
SEEDS, BITS = range(11, 16), 10


class ShortcutGoals(gymnasium.Env):
    """`shortcut()` with indicators for states. Each step away from the goal costs 0.1.

    Episodes go on in the pit until the time limit, so falling does not escape that cost. DQN's
    Huber loss ignores rare errors above 1, whatever the buffer, so values are kept within 1.
    """

    mdp, states, place = shortcut(), np.eye(4, dtype=np.float32), Box(0, 1, (4,))
    observation_space = Dict(observation=place, achieved_goal=place, desired_goal=place)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.steps = 0
        return self.observed(), {}

    def step(self, action):
        self.state = self.np_random.choice(4, p=self.mdp.dynamics[self.state, action])
        self.steps += 1
        reward = ((self.state == self.mdp.goal) - 1) / 10
        return self.observed(), reward, False, self.steps == self.mdp.horizon, {}

    def observed(self):
        here, goal = self.states[[self.state, self.mdp.goal]]
        return {"observation": here, "achieved_goal": here, "desired_goal": goal}

    def compute_reward(self, achieved, desired, info):
        return ((achieved * desired).sum(axis=-1) - 1) / 10


def dqn(env, buffer, seed, **settings):
    shared = {"gamma": 0.9, "batch_size": 128, "buffer_size": 50_000, "learning_rate": 3e-3}
    return DQN("MultiInputPolicy", env, replay_buffer_class=buffer, seed=seed, **shared, **settings)


def shortcut_route(buffer, seed):
    settings = {"train_freq": 1, "learning_starts": 1500, "target_update_interval": 25}
    agent = dqn(ShortcutGoals(), buffer, seed, **settings).learn(2500)
    action, _ = agent.predict(ShortcutGoals().reset()[0], deterministic=True)
    return ("safe", "gamble")[action]


def ledge_stride(buffer, seed):
    return f"{EXAMPLE['first_stride'](EXAMPLE['train'](buffer, seed)):.2f}"


def steps_to_flip(buffer, seed):
    """The steps until the greedy policy solves nine new episodes in ten."""
    agent = dqn(
        BitFlippingEnv(BITS),
        buffer,
        seed,
        target_update_interval=100,
        exploration_initial_eps=0.2,
        exploration_final_eps=0.2,
    )
    starts = np.random.default_rng(seed).integers(2, size=(100, BITS))
    while agent.num_timesteps < 20_000:
        agent.learn(200, reset_num_timesteps=False)
        bits, goals = starts.copy(), np.ones_like(starts)
        for _ in range(BITS):
            seen = {"observation": bits, "achieved_goal": bits, "desired_goal": goals}
            bits[np.arange(100), agent.predict(seen, deterministic=True)[0]] ^= ~bits.all(axis=1)
        if bits.all(axis=1).mean() >= 0.9:
            break
    return f"{agent.num_timesteps:,}"


TASKS = {"shortcut": shortcut_route, "ledge": ledge_stride, "bits": steps_to_flip}

if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        for buffer in (HerReplayBuffer, NeighborReplayBuffer):
            start = time.process_time()
            results = "; ".join(TASKS[task](buffer, seed) for seed in SEEDS)
            seconds = time.process_time() - start
            print(f"| {task} | {buffer.__name__} | {results} | {seconds:.0f} |", flush=True)
