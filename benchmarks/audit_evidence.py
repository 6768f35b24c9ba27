"""How often the audit is right, on families and worlds that played no part in its design.

python benchmarks/audit_evidence.py [planted] [worlds] [--seeds N] [--out DIR]

A stopped run resumes.
"""

import argparse
from pathlib import Path

import further_planted
import numpy as np
import pandas as pd
from further_worlds import WORLDS

import causalgcrl as cg
from causalgcrl.runner import Runner

EPISODES = 2000
"""A fitted policy's true success is taken from this many new episodes."""


def verdicts(report, truth):
    return [
        {"check": name, "truth": status, "status": str(report.checks[name].status)}
        for name, status in truth.items()
    ]


def planted(family, seed):
    case = getattr(further_planted, family)(np.random.default_rng(seed))
    options = {flag[2:]: value for flag, value in np.reshape(case.options, (-1, 2)).tolist()}
    options |= {"episode": "episode", "time": "t", "reward": "reward"}
    state, action = (list(case.table.filter(regex=rf"^{kind}\d+$")) for kind in "sa")
    report = cg.audit(case.table, checks=list(case.truth), state=state, action=action, **options)
    return verdicts(report, case.truth)


def simulated(name, seed):
    world = WORLDS[name]
    log = world.log(seed)
    report = cg.audit(log, **world.options(log))
    outlook = report.policies
    row = {
        "check": "opening",
        "status": outlook.verdict,
        "step": " ".join(outlook.step.split()[:2]),
    }
    if outlook.loss:
        hindsight, repair = (
            np.mean([world.true_success(fit, EPISODES) for fit in outlook.fitted[learner]])
            for learner in ("hindsight", outlook.repair)
        )
        row |= outlook.loss._asdict() | {"loss": repair - hindsight, "hindsight": hindsight}
        row |= {"repair": repair, "behavior": world.true_success(None, EPISODES)}
    return [*verdicts(report, world.truth), row]


def tally(runs):
    print(pd.crosstab([runs.truth, runs.check], runs.status, margins=True))
    print(runs[runs.status != runs.truth].dropna(axis=1, how="all").to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["planted", "worlds"])
    parser.add_argument("--out", type=Path, default=Path("results/audit"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    runner, seeds = Runner(args.out, args.workers), range(args.seeds)
    if "planted" in args.studies:
        families = [family.__name__ for family in further_planted.SCENARIOS]
        tally(runner.run(planted, [{"family": f, "seed": s} for f in families for s in seeds]))
    if "worlds" in args.studies:
        runs = runner.run(simulated, [{"name": w, "seed": s} for w in WORLDS for s in seeds])
        tally(runs[runs.check != "opening"])
        openings = runs[runs.check == "opening"].drop(columns=["check", "truth"])
        print(openings.round(3).to_string())
        scored = openings.dropna(subset="loss")
        error, covered = (
            (scored.value - scored.loss).abs(),
            scored.loss.between(scored.low, scored.high),
        )
        print(f"Loss: mean error {error.mean():.3f}, {covered.sum()} of {len(scored)} covered")
