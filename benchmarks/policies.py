"""What the default policies achieve on slippery FrozenLake, and what they cost.

    python benchmarks/policies.py

Times are CPU seconds on one thread.
"""

import time
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causalgcrl import Trajectories
from causalgcrl.envs import rollout
from causalgcrl.envs.finite import FiniteMDP, frozen_lake
from causalgcrl.policies import FQI, GCRLSL, Debiased, Support

BEST = np.eye(4)[[0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]]
BEHAVIORS = {
    "uniform": np.full((16, 4), 0.25),
    "mostly down and right": np.tile([0.1, 0.4, 0.4, 0.1], (16, 1)),
    "half optimal": 0.5 * BEST + 0.125,
}


@dataclass(eq=False)
class Lake(FiniteMDP):
    behavior: np.ndarray

    def behave(self, history, hidden, rng):
        chances = self.behavior[history.states[:, -1, 0].astype(int)]
        actions = rng.multinomial(1, chances).argmax(axis=1)
        return actions[:, None].astype(float), chances[np.arange(len(actions)), actions]


def successes(behavior, episodes, seed):
    env = Lake(frozen_lake().dynamics, 15, 50, BEHAVIORS[behavior])
    log = rollout(env, episodes, seed=seed).log()
    policies = {"behaviour": None} | {p.__name__: p().fit(log) for p in (GCRLSL, Debiased, FQI)}
    runs = {k: rollout(env, 2000, p, goal=[15], seed=10**6) for k, p in policies.items()}
    return {"behavior": behavior, "episodes": episodes} | {
        k: r.rewards.sum() / 2000 for k, r in runs.items()
    }


def costs(steps, discrete):
    """Episodes of 10 steps with 4 actions: 100 discrete states, or 5 continuous columns."""
    rng, n = np.random.default_rng(0), steps // 10
    states = rng.integers(100, size=(n, 11, 1)) if discrete else rng.normal(size=(n, 11, 5))
    actions, rewards = rng.integers(4, size=(n, 10)), rng.random((n, 10))
    log = Trajectories.from_arrays(states, actions, rewards, goal_names=["s0"])
    start = time.process_time()
    support = Support(log)
    fitted = time.process_time()
    support.allowed_in(log)
    times = {"fit": fitted - start, "scores": time.process_time() - fitted}
    yield {"discrete": discrete, "steps": steps, "policy": "Support", **times}
    for policy in (GCRLSL(), Debiased(), FQI()):
        start = time.process_time()
        policy.fit(log)
        fitted = time.process_time()
        policy.scores(log, 1)
        times = {"fit": fitted - start, "scores": time.process_time() - fitted}
        tracemalloc.start()
        policy.fit(log)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        yield {
            "discrete": discrete,
            "steps": steps,
            "policy": type(policy).__name__,
            **times,
            "MiB": peak,
        }


if __name__ == "__main__":
    list(costs(1000, False))  # Keep imports off the clock.
    with threadpool_limits(1):
        rows = [
            successes(h, n, seed)
            for h in BEHAVIORS
            for n in (500, 5000, 50_000)
            for seed in range(100, 105)
        ]
        print(pd.DataFrame(rows).groupby(["behavior", "episodes"], sort=False).mean().round(3))
        rows = [row for d in (True, False) for n in (30_000, 300_000) for row in costs(n, d)]
        print(pd.DataFrame(rows).round(3).to_string(index=False))
