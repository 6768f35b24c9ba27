"""Ordinary learners on plain and on repaired rows of the ledge, scored by simulation."""

import runpy
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from causalgcrl.envs import Ledge, rollout
from causalgcrl.relabelling import relabel

clone = runpy.run_path(str(Path(__file__).parent / "../examples/weighted_cloning.py"))["clone"]
EFFORTS, SEEDS = np.linspace(0.025, 0.975, 20), range(100, 105)


class Hasty(Ledge):
    """A behaviour policy that leaps for the goal at its first step, four times in five."""

    def behave(self, history, hidden, rng):
        actions = rng.random((len(history), 1))
        leaps = (rng.random(actions.shape) < 0.8) & (history.step == 0)
        return np.where(leaps, 0.7 + 0.3 * actions, actions), None


def fitted_q(states, goals, actions, following, weights):
    """Fitted Q iteration with a regression tree."""
    inputs, hit = np.hstack([states, goals, actions]), np.abs(following - goals)[:, 0] <= 0.2
    tree, targets = DecisionTreeRegressor(min_samples_leaf=200, random_state=0), hit

    def scores(seen):
        return np.transpose([tree.predict(np.insert(seen, 2, a, axis=1)) for a in EFFORTS])

    for _ in range(3):
        tree.fit(inputs, targets, weights)
        targets = np.where(hit, 1, 0.9 * scores(np.hstack([following, goals])).max(axis=1))

    def act(history, goal, remaining):
        return EFFORTS[scores(np.insert(history.states[:, -1], 1, goal, axis=1)).argmax(1), None]

    return SimpleNamespace(act=act)


def policies(log, seed):
    """Plain rows have four `future` goals and the target, as the repaired ones do."""
    plain = relabel(log, "future", copies=4, seed=seed)
    at = np.append(plain.rows, log.transitions)
    goals = np.vstack([plain.goals, np.ones((len(log.transitions), 1))])
    states, actions, alike = log.states, log.actions, np.ones(len(at))
    own = plain.rows
    yield "cloning, plain", clone(states[own], plain.goals, actions[own], alike[: len(own)], seed)
    yield "fitted Q, plain", fitted_q(states[at], goals, actions[at], states[at + 1], alike)
    rows = relabel(log, target=1, tolerance=0.2, seed=seed)
    seen = states[rows.rows], rows.goals, actions[rows.rows]
    yield "cloning, repaired", clone(*seen, rows.imitation_weights, seed)
    yield "fitted Q, repaired", fitted_q(*seen, states[rows.following], rows.bellman_weights)


def main():
    for world in (Ledge(), Hasty()):
        results = {}
        for seed in SEEDS:
            for name, policy in policies(rollout(world, 4000, seed=seed).log(), seed):
                rewards = rollout(world, 2000, policy, goal=1.0, seed=0).rewards
                results.setdefault(name, []).append(f"{world.succeeded(rewards).mean():.0%}")
        for name, shares in sorted(results.items()):
            print(f"| {type(world).__name__} | {name} | {', '.join(shares)} |", flush=True)
    for episodes in (250, 250_000):
        log, start = rollout(Ledge(), episodes).log(), time.process_time()
        rows = relabel(log)
        drawn = time.process_time()
        rows.to_frame()
        weighing = time.process_time() - drawn
        print(f"{4 * episodes:,} steps: goals {drawn - start:.2f} s, weights {weighing:.1f} s")


if __name__ == "__main__":
    main()
