"""Fit `CellPlanner` on three quarters of each OGBench point maze log, and run the official tasks.

pip install ogbench; python benchmarks/mazes.py [teleport-navigate giant-stitch ...]

The logs and the score come from `acceptance/mazes.py` in the shared folder beside the checkout.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np

import causalgcrl as cg
from causalgcrl.policies.cells import CellPlanner

PROTOCOL = runpy.run_path(str(Path(__file__).resolve().parents[2] / "shared/acceptance/mazes.py"))
SETS = ["teleport-navigate", "teleport-stitch", "medium-navigate", "large-navigate", "giant-stitch"]
SEED = 20


def three_quarters(name):
    log = cg.read_trajectories(PROTOCOL["log_file"](*name.split("-")))
    return log.select(np.random.default_rng(SEED).permutation(log.n_episodes) % 4 > 0)


def main():
    print("| Log | Success | Fit, s | A new goal, s |")
    for name in sys.argv[1:] or SETS:
        log, start = three_quarters(name), time.process_time()
        policy = CellPlanner(tolerance=0.7, seed=SEED).fit(log)
        fitted, goals = time.process_time(), log.achieved[:: len(log) // 10][:10]
        policy.act(cg.History(goals[::-1, None], np.empty((10, 0, 2))), goals)
        planning = (time.process_time() - fitted) / 10
        np.random.seed(SEED)  # noqa: NPY002 (the maze draws its teleports from this generator)
        success = PROTOCOL["success"](policy, name.split("-")[0])
        print(f"| {name} | {success:.0%} | {fitted - start:.1f} | {planning:.2f} |", flush=True)


if __name__ == "__main__":
    main()
