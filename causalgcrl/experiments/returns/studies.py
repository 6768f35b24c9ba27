"""Table 2's protocol and the two studies beside it, from jobs to tables and figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path

import pandas as pd

from causalgcrl.envs.linear import LINEAR
from causalgcrl.errors import InputError, suggest
from causalgcrl.experiments.outputs import summarise, write_table
from causalgcrl.experiments.returns import figures, tasks
from causalgcrl.files import PathLike
from causalgcrl.learners.catalog import make_learner
from causalgcrl.runner import Job, Runner

PANEL = ["env", "sigma"]
SECONDS = {
    "glm": (0.02, 0.015),
    "gam": (0.06, 0.06),
    "boosting": (0.4, 0.2),
    "super_learner": (1.0, 1.5),
    "mlp": (2.5, 26.0),
    "mlp_dropout": (2.5, 29.0),
    "train": (8.0, 1.1),
}
"""A job's time on one core of an AMD EPYC: a fixed part, and one for every 1,000 episodes."""
VERSIONS = {"super_learner": 2}
"""Raise a learner's from 1 whenever its results change, so that its saved jobs are run again."""
MAX_JOBS = 1_000_000
MAX_EPISODES = 1_000_000


@dataclass(frozen=True, slots=True, eq=False)
class ReturnTables:
    """The tables written, under their files' names. A study that did not run is empty."""

    returns: pd.DataFrame
    gaps: pd.DataFrame
    shortfall: pd.DataFrame
    experts: pd.DataFrame
    experts_success: pd.DataFrame

    def __str__(self) -> str:
        largest = self.returns[self.returns.n == self.returns.n.max()]
        rows = ["learner", *PANEL, "iterations"]
        means = largest.pivot_table("mean", rows, "method", sort=False)
        shares = self.gaps.pivot_table("mean", "learner", "method", sort=False)
        shares["panels"] = self.gaps[self.gaps.method == "fqi"].learner.value_counts()
        return (
            f"Mean return at n = {largest.n.max():,}\n{means.to_string(float_format='%.2f')}\n\n"
            "Share of the gap from gcrl_sl to optimal that is closed, as a mean of the panels\n"
            f"{shares.to_string(float_format='{:.0%}'.format)}"
        )


def reproduce_returns(
    out: PathLike,
    *,
    learners: Sequence[str] = ("glm", "boosting", "super_learner", "mlp", "mlp_dropout"),
    envs: Sequence[str] = ("cg1", "ig1"),
    sigmas: Sequence[float] = (0.001, 0.01, 0.1, 1.0),
    sizes: Sequence[int] = (50, 100, 500, 1000, 3000, 5000),
    iterations: int = 100,
    validation: int = 20,
    seed: int = 0,
    train: bool = False,
    runner: Runner | None = None,
) -> ReturnTables:
    """Redraw Figures 2, 8 and 9 in the folder `out`, with the tables behind them.

    With the GLM come the studies of GCRL-SL's shortfall and of experts' logs, on a fifth of the
    iterations and ten times the validation episodes. `debiased_return` runs at the largest size.

    Parameters
    ----------
    out : path-like
        The folder for the tables, the figures and the finished jobs.
    learners, envs, sigmas, sizes : sequences
        The learners, environments, levels of noise and numbers of training episodes to cross.
    iterations : int
        How many logs to draw for each.
    validation : int
        How many new episodes score each policy.
    seed : int
        Fixes every log.
    train : bool
        Whether to add the policy of `causalgcrl.train`. It chooses its own learner, so it is fitted
        once to each log, and the same results stand beside every one of `learners`.
    runner : Runner, optional
        By default one worker for each core.
    """
    sigmas, sizes = sorted(set(map(float, sigmas))), sorted(set(sizes))
    if iterations * len(learners) * len(envs) * len(sigmas) * len(sizes) > MAX_JOBS:
        raise InputError(f"That is over {MAX_JOBS:,} jobs. Run fewer iterations under each seed.")
    if not (sizes and sizes[0] >= 20 and max(sizes[-1], 10 * validation) <= MAX_EPISODES):
        raise InputError(
            f"Give training sizes from 20 to {MAX_EPISODES:,}, and at most a tenth as many "
            "validation episodes."
        )
    for env, sigma in product(envs, sigmas):
        if env not in LINEAR:
            raise InputError(f"Unknown environment {env!r}. {suggest(env, LINEAR)}")
        LINEAR[env](sigma)
    for learner in learners:
        make_learner(learner, "Regressor")
    runner = runner or Runner(out)

    def grid(iterations: int, sigmas: Sequence[float], sizes: Sequence[int]) -> list[Job]:
        return [
            {"env": env, "sigma": sigma, "n": n, "iteration": iteration, "seed": seed}
            for iteration, env, sigma, n in product(range(iterations), envs, sigmas, sizes)
        ]

    def methods(job: Job) -> list[str]:
        return [m for m in tasks.METHODS if m != "debiased_return" or job["n"] == sizes[-1]]

    jobs: list[Job] = [
        {**job, "learner": learner, "methods": methods(job), "validation": validation}
        for job, learner in product(grid(iterations, sigmas, sizes), learners)
    ]
    # The GLM goes first and the rest by iteration, so that a run cut short is balanced.
    jobs.sort(key=lambda job: job["learner"] != "glm")
    on_gpu = _share_a_gpu(learners)
    seconds = None if on_gpu else _seconds
    runs = runner.run(tasks.curves, jobs, version=_version, seconds=seconds, threads=on_gpu)
    if runs.empty:
        raise InputError("No job finished, so there is nothing to report. Allow more --minutes.")
    shortfall = experts = pd.DataFrame()
    if "glm" in learners:
        few, more = ceil(iterations / 5), {"validation": 10 * validation}
        split = [{**job, **more} for job in grid(few, sigmas, sizes[-1:])]
        selected = [{**job, **more} for job in grid(few, sigmas[-1:], sizes)]
        shortfall = runner.run(tasks.shortfall, split)
        experts = runner.run(tasks.experts, selected, version=2)
    if train:
        logs = [{**job, "validation": validation} for job in grid(iterations, sigmas, sizes)]
        runs = _with_trained(runs, runner.run(tasks.trained, logs, version=2, seconds=_seconds))
    tables = ReturnTables(
        _summary(runs, [*PANEL, "n", "learner", "method"], "return", "distance"),
        _gaps(runs[runs.n == runs.n.max()]),
        _summary(shortfall, [*PANEL, "n", "cause"], "gain", "alone"),
        _summary(experts, [*PANEL, "n", "log", "method", "truth"], "return", "effect"),
        _summary(experts, [*PANEL, "n", "log", "method"], "success"),
    )
    _write(tables, Path(out))
    return tables


def _share_a_gpu(learners: Sequence[str]) -> bool:
    """Whether all are networks, and threads can train them side by side on a GPU."""
    if not set(learners) <= {"mlp", "mlp_dropout"}:
        return False
    import torch

    # Older versions may refuse to replay a graph while another thread records one.
    return torch.cuda.is_available() and torch.__version__ >= "2.11"


def _version(job: Job) -> int:
    return VERSIONS.get(job["learner"], 1)


def _seconds(job: Job) -> float:
    fixed, growing = SECONDS[job.get("learner", "train")]
    return float(fixed + growing * job["n"] / 1000)


def _with_trained(runs: pd.DataFrame, trained: pd.DataFrame) -> pd.DataFrame:
    """Repeat `train`'s result on a log for each learner that has finished on that log."""
    if trained.empty:
        return runs
    finished = runs[[*PANEL, "n", "iteration", "learner"]].drop_duplicates()
    return pd.concat([runs, finished.merge(trained)], ignore_index=True)


def _summary(runs: pd.DataFrame, by: list[str], value: str, *others: str) -> pd.DataFrame:
    """`value` as the columns mean and se, and `others` beside them under their own names."""
    if runs.empty:
        return runs
    table = summarise(runs, by, value).rename(columns={"count": "iterations"})
    for other in others:
        beside = summarise(runs, by, other)
        table[other], table[f"{other}_se"] = beside["mean"], beside["se"]
    return table


def _gaps(runs: pd.DataFrame) -> pd.DataFrame:
    """Each method's share of the gap from GCRL-SL to the optimum, in the panels that have one.

    A method that finished on only some logs is compared with the gap on those logs.
    """
    by = [*PANEL, "n", "learner"]
    returns = runs.pivot_table("return", [*by, "iteration"], "method", sort=False)
    gains = returns.sub(returns.gcrl_sl, axis=0)
    gains = gains.drop(columns=["behavior", "gcrl_sl"]).reset_index()
    long = gains.melt([*by, "iteration", "optimal"], value_name="gain").dropna(subset="gain")
    gap = long.groupby([*by, "method"]).optimal.transform("mean")
    long["share"] = long.gain / gap.where(gap > 0)
    return summarise(long, [*by, "method"], "share").rename(columns={"count": "iterations"})


def _write(tables: ReturnTables, out: Path) -> None:
    write_table(tables.returns, out / "returns.csv")
    write_table(tables.gaps, out / "gaps.csv")
    for learner, table in tables.returns.groupby("learner"):
        figures.curves(table, "sigma", out / f"returns_{learner}.png")
    first = tables.returns[tables.returns.learner == tables.returns.learner.iloc[0]]
    figures.curves(first, "sigma", out / "distance.png", "distance")
    nearest = min(tables.returns.sigma, key=lambda sigma: abs(sigma - 0.1))
    figures.curves(tables.returns[tables.returns.sigma == nearest], "learner", out / "learners.png")
    if not tables.shortfall.empty:
        write_table(tables.shortfall, out / "shortfall.csv")
        figures.shortfall(tables.shortfall, out / "shortfall.png")
    if not tables.experts.empty:
        write_table(tables.experts, out / "experts.csv")
        write_table(tables.experts_success, out / "experts_success.csv")
        figures.experts(tables.experts, tables.experts_success, out / "experts.png")
