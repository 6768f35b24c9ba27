"""Time the whole audit through the command line, with its peak memory.

python benchmarks/audit_speed.py [--skip-large]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from commands import measure
from scipy.special import expit


def log(episodes, steps, width, discrete=True):
    """Nonlinear noisy dynamics, as a table that needs no column options."""
    rng, rows = np.random.default_rng(0), []
    state = rng.normal(size=(episodes, width))
    for step in range(steps):
        chance = expit(0.5 * state[:, 0])
        action = 1.0 * (rng.random(episodes) < chance) if discrete else rng.normal(chance, 0.5)
        row = {"episode": np.arange(episodes), "step": step, "action.a": action}
        row |= {f"state.{j}": state[:, j] for j in range(width)}
        state = 0.7 * state + 0.3 * np.tanh(np.roll(state, 1, 1)) + 0.5 * (action[:, None] - 0.5)
        state += 0.4 * rng.normal(size=state.shape)
        row["reward"] = state[:, 0]
        if discrete:
            row["propensity"] = np.where(action, chance, 1 - chance)
        rows.append(pd.DataFrame(row))
    return pd.concat(rows).sort_values(["episode", "step"])


if __name__ == "__main__":
    shapes = [(1500, 20, 4, True), (1500, 20, 4, False), (1500, 20, 250, True)]
    shapes += [(20_000, 50, 10, False)] * ("--skip-large" not in sys.argv)
    with tempfile.TemporaryDirectory() as folder:
        for shape in shapes:
            log(*shape).to_parquet(path := Path(folder) / "log.parquet")
            before = sum(os.times()[2:4])
            cost = measure("-m", "causalgcrl", "audit", path, "--goal", "state.0", "--target", 1)
            used = sum(os.times()[2:4]) - before
            print(
                f"episodes, steps, columns, discrete {shape}: {cost}, {used:.1f} CPU s", flush=True
            )
