"""A Stable-Baselines3 agent on the ledge, with the stock hindsight buffer and with ours.

pip install stable-baselines3; python examples/sb3_agent.py
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from stable_baselines3 import SAC, HerReplayBuffer

from causalgcrl.envs import GymnasiumEnv, Ledge
from causalgcrl.relabelling import NeighborReplayBuffer


class LedgeGoals(gymnasium.Wrapper):
    """The ledge as hindsight replay wants it: with goals, and -1 for each step away from one."""

    def __init__(self):
        super().__init__(GymnasiumEnv(Ledge()))
        line = Box(-np.inf, np.inf, (1,))
        self.observation_space = Dict(observation=line, achieved_goal=line, desired_goal=line)

    def reset(self, **options):
        return self.observed(self.env.reset(**options)[0]), {}

    def step(self, action):
        place, reward, *rest = self.env.step(action)
        return self.observed(place), reward - 1, *rest

    def observed(self, place):
        return {"observation": place, "achieved_goal": place, "desired_goal": np.ones(1)}

    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired)[..., 0] <= Ledge.tolerance) - 1.0


def train(buffer, seed=0, steps=4000):
    agent = SAC(
        "MultiInputPolicy",
        LedgeGoals(),
        replay_buffer_class=buffer,  # The only line that changes.
        buffer_size=steps,
        learning_starts=steps // 2,
        learning_rate=3e-3,
        gamma=0.9,
        tau=0.05,
        policy_kwargs={"net_arch": [64, 64]},
        seed=seed,
    )
    return agent.learn(steps)


def first_stride(agent):
    action, _ = agent.predict(LedgeGoals().observed(np.zeros(1)), deterministic=True)
    return Ledge.strides(action)[0]


if __name__ == "__main__":
    for buffer in (HerReplayBuffer, NeighborReplayBuffer):
        stride = first_stride(train(buffer))
        route = "a gamble" if stride > Ledge.longest_safe else "safe"
        print(f"With {buffer.__name__}, the first stride is {stride:.2f}: {route}.")
