"""CPU seconds and peak memory of `evaluate` and `train`, on logs of several shapes.

python benchmarks/evaluation_speed.py [--train] [SHAPE ...]

A shape is EPISODESxSTEPSxCOLUMNS. Each runs in a process of its own, with imports included.
"""

import argparse
import resource
import subprocess
import sys
import time

import numpy as np

SHAPES = ["2000x10x5", "20000x1x10", "20x1000x5", "2000x10x100", "10000x100x10"]


def log_of(episodes, steps, columns):
    """Coupled, nonlinear and noisy dynamics, with three actions that push the first column."""
    from causalgcrl import Trajectories

    rng = np.random.default_rng(0)
    states = rng.normal(size=(episodes, steps + 1, columns))
    actions = rng.integers(3, size=(episodes, steps))
    for t in range(steps):
        now = states[:, t]
        states[:, t + 1] = 0.7 * now + 0.3 * np.sin(np.roll(now, 1, 1)) + 0.2 * states[:, t + 1]
        states[:, t + 1, 0] += 0.4 * (actions[:, t] - 1)
    return Trajectories.from_arrays(states, actions, states[:, 1:, 0], goal_names=["s0"])


def measure(shape, train):
    import causalgcrl as cg

    log = log_of(*map(int, shape.split("x")))
    goal = {"relabel": "final", "target": 0.8, "tolerance": 0.3}
    if train:
        value = cg.train(log, workers=1, **goal).evaluation.value
    else:
        value = cg.evaluate(lambda states: 1 + (states[:, 0] < 0.8), log, **goal).value
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {shape} | {time.process_time():.1f} | {memory:,.0f} | {value} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--train", action="store_true")
    args = parser.parse_args()
    if len(args.shapes) == 1:
        measure(args.shapes[0], args.train)
    else:
        for shape in args.shapes:
            subprocess.run([sys.executable, __file__, shape, *["--train"] * args.train], check=True)
