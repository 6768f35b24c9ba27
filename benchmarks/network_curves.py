"""More iterations of Table 2's GCRL-SL and FQI with the networks, on a CPU. Needs numba.

    python benchmarks/network_curves.py FOLDER [--first 14] [--last 24]

The logs, seeds and networks are those of `reproduce returns`. Both methods have two inputs, so
`kinks` can find their gradients. FOLDER gets `runs.csv`, and a run that was stopped resumes.
"""

import argparse
from itertools import product
from pathlib import Path
from unittest.mock import patch

import kinks

from causalgcrl.experiments.returns import tasks
from causalgcrl.learners import mlp
from causalgcrl.runner import Runner

GRID = {
    "env": ("cg1", "ig1"),
    "sigma": (0.001, 0.01, 0.1, 1.0),
    "n": (50, 100, 500, 1000, 3000, 5000),
    "learner": ("mlp", "mlp_dropout"),
}


def walked(**job):
    with patch.object(mlp, "descend", kinks.descend):
        return tasks.curves(**job, methods=["gcrl_sl", "fqi"], validation=20, seed=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--first", type=int, default=14)
    parser.add_argument("--last", type=int, default=24)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    grid = {"iteration": range(args.first, args.last + 1), **GRID}
    jobs = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    Runner(args.out, args.workers).run(walked, jobs).to_csv(args.out / "runs.csv", index=False)
