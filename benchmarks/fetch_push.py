"""`train` beside goal-conditioned cloning, on FetchPush logs of a scripted noisy pusher.

pip install gymnasium-robotics "mujoco==3.3.*"; python benchmarks/fetch_push.py [--seed 0]

Logs are kept in ~/.cache/causalgcrl-benchmarks.
"""

import argparse
import time

import gymnasium
import gymnasium_robotics
import numpy as np
import pandas as pd
from environments import cached
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import causalgcrl as cg
from causalgcrl.policies import Agent, Cloning

gymnasium.register_envs(gymnasium_robotics)
NAME, HORIZON = "FetchPush-v4", 50
JUDGING_SEED = 10**6


def pusher(observation):
    """Go over the block to its far side from the goal, drop, and push."""
    gripper, block = observation["observation"][:3], observation["achieved_goal"]
    ahead = (observation["desired_goal"] - block) * [1, 1, 0]
    distance = np.linalg.norm(ahead)
    heading, offset = ahead / (distance + 1e-9), (gripper - block) * [1, 1, 0]
    along = offset @ heading
    behind = along < -0.02 and np.linalg.norm(offset - along * heading) < 0.025
    if distance < 0.02:
        aim = gripper + np.array([0, 0, 0.02]) * (gripper[2] < block[2] + 0.08)
    elif behind and gripper[2] < block[2] + 0.025:
        aim = block + heading * (min(distance, 0.05) - 0.035)
    elif behind and along < -0.045:
        aim = block - 0.065 * heading
    elif gripper[2] < block[2] + 0.045 and np.linalg.norm(offset) < 0.09:
        aim = gripper + np.array([0, 0, 0.06])
    else:
        aim = block - 0.065 * heading + [0, 0, 0.065]
    return np.append(15 * (aim - gripper), 0).clip(-1, 1)


@cached
def logged(seed, episodes, noise):
    """A table of the pusher's episodes, and the share that end at their goal."""
    env, rng, rows, wins = gymnasium.make(NAME), np.random.default_rng(seed), [], 0
    for episode in range(episodes):
        observation, _ = env.reset(seed=int(rng.integers(JUDGING_SEED)))
        for step in range(HORIZON):
            action = (pusher(observation) + noise * rng.normal(size=4)).clip(-1, 1)
            following, reward, *_, info = env.step(action)
            rows.append([episode, step, *np.hstack(list(observation.values())), *action, reward])
            observation = following
        rows.append([episode, HORIZON, *np.hstack(list(observation.values())), *[np.nan] * 5])
        wins += info["is_success"]
    widths = {key: len(values) for key, values in observation.items()} | {"action": 4}
    names = [f"{key}.{j}" for key, width in widths.items() for j in range(width)]
    return pd.DataFrame(rows, columns=["episode", "step", *names, "reward"]), wins / episodes


def plain_cloning(log, seed):
    """The textbook method, apart from the toolkit: regress the action on a state and later goal."""
    rng = np.random.default_rng(seed)
    rows = np.tile(np.flatnonzero(log["step"] < HORIZON), 4)
    later = rows + rng.integers(1, HORIZON + 1 - log["step"].to_numpy()[rows])
    states, places, actions = (
        log.filter(like=key).to_numpy() for key in ("observation", "achieved_goal", "action")
    )
    inputs = np.hstack([states[rows], places[later] - places[rows]], dtype=np.float32)
    network = MLPRegressor(hidden_layer_sizes=(128, 128), max_iter=20, random_state=seed)
    model = make_pipeline(StandardScaler(), network).fit(inputs, actions[rows])

    def act(seen):
        given = np.append(seen["observation"], seen["desired_goal"] - seen["achieved_goal"])
        return model.predict(given[None])[0]

    return act


def successes(policy, episodes):
    """Whether each episode ends at its goal, by the environment's own test."""
    env, won = gymnasium.make(NAME), []
    for seed in range(JUDGING_SEED, JUDGING_SEED + episodes):
        act = policy if callable(policy) else Agent(policy, env).act
        observation, _ = env.reset(seed=seed)
        for _ in range(HORIZON):
            observation, *_, info = env.step(act(observation))
        won.append(bool(info["is_success"]))
    return np.array(won)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=500, help="in the log")
    parser.add_argument("--noise", type=float, default=0.4, help="the actions' deviation")
    parser.add_argument("--trials", type=int, default=100, help="episodes that judge each policy")
    parser.add_argument("names", nargs="*", default=["plain", "Cloning", "train"])
    args = parser.parse_args()
    log, behavior = logged(args.seed, args.episodes, args.noise)
    print(f"The behaviour policy succeeds in {behavior:.0%} of {args.episodes} episodes.")
    learners = {
        "plain": lambda: plain_cloning(log, args.seed),
        "Cloning": lambda: Cloning().fit(log),
        "train": lambda: cg.train(log, workers=1),
    }
    for name in args.names:
        start = time.process_time()
        policy = learners[name]()
        seconds, won = time.process_time() - start, successes(policy, args.trials)
        if name == "train":
            print(policy)
        print(f"{name}: {won.sum()} of {len(won)}, fitted in {seconds:.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
