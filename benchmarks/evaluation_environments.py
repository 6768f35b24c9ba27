"""Do `evaluate`'s intervals cover the true values of learned policies, on tasks made elsewhere?

python benchmarks/evaluation_environments.py [--seeds 3] [--first-seed 0] [Taxi Pendulum ...]

ICU-Sepsis is read from the shared folder beside the checkout, and skipped without it.
"""

import argparse
import time

import pandas as pd
from environments import TASKS
from learned_policies import CASES, learned, task_of, truth

import causalgcrl as cg


def scores(case, seed):
    task, (columns, options) = task_of(case), CASES[case]
    learners = ["Cloning", "ModelBased"]
    if hasattr(task, "chances"):
        learners += ["FQI", "GCRLSL"]
    fitted = {learner: learned(case, learner) for learner in learners}
    log, start = task.log(seed), time.process_time()
    results = cg.evaluate(fitted, log, **columns, **options)
    seconds = time.process_time() - start
    spread = log.groupby("episode")["reward"].sum().std()
    for learner, result in results.items():
        for measure, outcomes in truth(case, learner, int(log["step"].max())).items():
            found = result.value if measure == "success" else result.mean_return
            true, unit = outcomes.mean(), 1 if measure == "success" else spread
            row = {"case": case, "measure": measure, "answered": bool(found), "seconds": seconds}
            if found:
                slack = 2 * outcomes.std() / len(outcomes) ** 0.5
                row["covered"] = float(found.low <= true <= found.high)
                row["nearly"] = float(found.low - slack <= true <= found.high + slack)
                row["width"] = (found.high - found.low) / unit
                row["error"] = abs(found.value - true) / unit
            mark = "" if row.get("covered") else " <-"
            print(
                f"{case}, {seed}, {learner}, {measure}: {found or result.reason}, "
                f"truly {true:.3f}; {result.outside:.0%} outside; {seconds:.1f} s{mark}",
                flush=True,
            )
            yield row


def summary(groups):
    return groups.agg(
        asked=("answered", "size"),
        answered=("answered", "sum"),
        covered=("covered", "sum"),
        within_noise=("nearly", "sum"),
        median_width=("width", "median"),
        mean_error=("error", "mean"),
        seconds=("seconds", "median"),
    ).to_string(float_format="{:.3g}".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="the beginnings of cases' names")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    cases = [c for c in CASES if c.startswith(tuple(args.names)) and c.split(":")[0] in TASKS]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    rows = pd.DataFrame([row for case in cases for seed in seeds for row in scores(case, seed)])
    print(summary(rows.groupby(["measure", "case"])))
    print(summary(rows.groupby("measure")))


if __name__ == "__main__":
    main()
