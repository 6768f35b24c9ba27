"""Decide random queries, and check every certificate with the tests' brute force.

python benchmarks/recoverability_random.py --cases 5000 --nodes 3 7
"""

import argparse
import runpy
import time
from collections import Counter
from pathlib import Path

import numpy as np

import causalgcrl as cg

BRUTE = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "graph" / "conftest.py"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5_000)
    parser.add_argument("--nodes", type=int, nargs=2, default=(3, 7), help="measured nodes")
    parser.add_argument("--seed", type=int, default=1_000_000, help="of the first case")
    parser.add_argument("--missing", action="store_true", help="hide up to four variables")
    args = parser.parse_args()
    tally, seconds = Counter(), []
    draw = BRUTE["random_missing_case" if args.missing else "random_case"]
    for seed in range(args.seed, args.seed + args.cases):
        graph, query = draw(seed, args.nodes, unusual=seed % 4 == 0)
        start = time.process_time()
        result = cg.check_recoverability(graph, query)
        seconds.append(time.process_time() - start)
        try:
            if result.verdict == "unknown":
                print(f"seed {seed}: unknown")
            else:
                BRUTE["certify"](result, seed)
            tally[str(result.verdict)] += 1
        except (AssertionError, cg.InputError) as error:
            tally["without a valid certificate"] += 1
            print(f"seed {seed}: {error}")
    median, mean, worst = (1_000 * f(seconds) for f in (np.median, np.mean, np.max))
    print(dict(tally), f"CPU ms a verdict: median {median:.2f}, mean {mean:.1f}, worst {worst:.0f}")


if __name__ == "__main__":
    main()
