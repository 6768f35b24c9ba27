"""How often the audit is right: error rates, interval coverage, and how well it ranks harm.

python benchmarks/audit_evidence.py [rates] [coverage] [harm] [--out DIR]

A stopped run resumes. The default seeds played no part in development.
"""

import argparse
from pathlib import Path

import audit_scenarios
import audit_worlds as worlds
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import causalgcrl as cg
from causalgcrl.envs import CG1, IG1
from causalgcrl.runner import Runner, stream

HARMFUL = 0.05
"""A hindsight policy is counted as harmful if it loses more than this to the corrected one."""


def verdicts(family, steps, seed):
    case = getattr(audit_scenarios, family)(stream(family, steps, seed), steps)
    checks = cg.audit(case.log, checks=list(case.truth), **case.options).checks
    return [
        {"check": k, "truth": v, "status": str(checks[k].status)} for k, v in case.truth.items()
    ]


def environment(name, rng):
    """An environment, its number of episodes, and its target."""
    if name == "varied":
        n, kind = int(rng.choice([500, 1000, 2000])), rng.integers(4)
        if kind < 2:
            return (env := worlds.random_mdp(rng)), n, env.goal
        habit = rng.uniform(-1, 1), rng.uniform(0, 0.5), rng.uniform(0, 1)
        env = (CG1, IG1)[kind - 2](sigma=rng.choice([0.05, 0.1, 0.3, 1]), behavior=habit)
        return env, n, env.goal
    if name == "FrozenLake":
        return worlds.frozen_lake(), 2000, 15
    if name == "ICU-Sepsis":
        return worlds.icu_sepsis(), 3000, 714
    env = {"CG1": CG1, "IG1": IG1}[name](sigma=rng.choice([0.001, 0.01, 0.1, 1]))
    return env, 2000, env.goal


def estimates(world, seed):
    rng = stream(world, seed)
    env, n, target = environment(world, rng)
    outlook = cg.audit(worlds.log_of(env, n, rng), relabel="final", target=target).policies
    if not outlook.success:
        return [{"policy": "none"}]
    truth = worlds.true_success(env, outlook, rng)
    return [{"policy": k, "truth": truth[k], **v._asdict()} for k, v in outlook.success.items()]


def rates(runner, seeds):
    jobs = [
        {"family": family.__name__, "steps": steps, "seed": seed}
        for seed in seeds[:6]
        for steps in (200, 1000, 5000, 20_000)
        for family in audit_scenarios.FAMILIES
    ]
    runs = runner.run(verdicts, jobs)
    runs["wrong"] = runs.status.isin(["found", "clear"]) & (runs.status != runs.truth)
    runs["right"] = runs.status == runs.truth
    table = runs.groupby(["truth", "check", "steps"]).agg(
        right=("right", "sum"), wrong=("wrong", "sum"), of=("right", "size")
    )
    print(table.unstack().swaplevel(axis=1).sort_index(axis=1).to_string())
    print(table.groupby(["truth", "steps"]).sum(), runs[runs.wrong].to_string(), sep="\n")


def coverage(runner, seeds):
    names = ["FrozenLake", "CG1", "IG1", *["ICU-Sepsis"] * worlds.SEPSIS.exists()]
    runs = runner.run(estimates, [{"world": w, "seed": s} for s in seeds[:30] for w in names])
    print("No estimate:", runs[runs.policy == "none"].world.value_counts().to_dict())
    runs = runs[runs.policy != "none"]
    runs = runs.assign(covered=runs.truth.between(runs.low, runs.high), width=runs.high - runs.low)
    table = runs.groupby(["world", "policy"]).agg(
        covered=("covered", "sum"), of=("covered", "size"), width=("width", "median")
    )
    print(table.round(3), runs.groupby("world").covered.mean().round(3), sep="\n")


def harm(runner, seeds):
    runs = runner.run(estimates, [{"world": "varied", "seed": seed} for seed in seeds[:120]])
    table = runs[runs.policy != "none"].pivot(index="seed", columns="policy")
    loss, regret = (table[kind].debiased - table[kind].hindsight for kind in ("value", "truth"))
    print(
        f"{len(table)} of {runs.seed.nunique()} logs estimated, {(regret > HARMFUL).sum()} harmful:"
        f" AUROC {roc_auc_score(regret > HARMFUL, loss):.3f},"
        f" mean absolute error {np.abs(loss - regret).mean():.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["rates", "coverage", "harm"])
    parser.add_argument("--out", type=Path, default=Path("results/audit"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seeds", type=int, nargs=2, default=(2000, 2120), metavar=("FROM", "TO"))
    args = parser.parse_args()
    pd.set_option("display.width", 200)
    for study in args.studies:
        run = {"rates": rates, "coverage": coverage, "harm": harm}[study]
        run(Runner(args.out, args.workers), range(*args.seeds))
