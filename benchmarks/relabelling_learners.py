"""Ordinary learners on plain and on repaired rows of the ledge, scored by simulation."""

import runpy
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from causalgcrl.envs import Ledge, rollout
from causalgcrl.relabelling import relabel

clone = runpy.run_path(str(Path(__file__).parent / "../examples/weighted_cloning.py"))["clone"]
EFFORTS, EDGES = np.linspace(0.05, 0.95, 10), np.arange(-0.5, 2, 0.2)
SEEDS = range(200, 205)


class Hasty(Ledge):
    """A behaviour policy that leaps for the goal at its first step, four times in five."""

    def behave(self, history, hidden, rng):
        actions = rng.random((len(history), 1))
        leaps = (rng.random(actions.shape) < 0.8) & (history.step == 0)
        return np.where(leaps, 0.7 + 0.3 * actions, actions), None


def q_iteration(states, goals, actions, following, weights):
    """Q iteration on a grid of states and actions, from the rows whose goal is about 1."""
    kept = np.abs(goals[:, 0] - 1) < 0.05
    here, there = (np.digitize(x[kept, 0], EDGES) for x in (states, following))
    pair = here * len(EFFORTS) + (actions[kept, 0] * len(EFFORTS)).astype(int)
    hit, weights = np.abs(following - goals)[kept, 0] <= Ledge.tolerance, weights[kept]
    q = np.zeros((len(EDGES) + 1, len(EFFORTS)))
    for _ in range(30):
        targets = np.where(hit, 1, 0.9 * q.max(axis=1)[there])
        totals, mass = (np.bincount(pair, x, q.size) for x in (weights * targets, weights))
        q = (totals / np.maximum(mass, 1e-9)).reshape(q.shape)

    def act(history, goal, remaining):
        return EFFORTS[q[np.digitize(history.states[:, -1], EDGES)].argmax(axis=-1)]

    return SimpleNamespace(act=act)


def policies(log, seed):
    """Plain rows have four `future` goals and the target, as the repaired ones do."""
    plain = relabel(log, "future", copies=4, seed=seed)
    at = np.append(plain.rows, log.transitions)
    goals = np.vstack([plain.goals, np.ones((len(log.transitions), 1))])
    states, actions, alike = log.states, log.actions, np.ones(len(at))
    own = plain.rows
    yield "cloning, plain", clone(states[own], plain.goals, actions[own], alike[: len(own)], seed)
    yield "Q iteration, plain", q_iteration(states[at], goals, actions[at], states[at + 1], alike)
    rows = relabel(log, target=1, tolerance=0.2, seed=seed)
    seen = states[rows.rows], rows.goals, actions[rows.rows]
    yield "cloning, repaired", clone(*seen, rows.imitation_weights, seed)
    yield "Q iteration, repaired", q_iteration(*seen, states[rows.following], rows.bellman_weights)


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
