"""From a log to a policy, with an estimate that its choice has not flattered."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causalgcrl.data.goal import Goal, Target
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.relabelling import Strategy
from causalgcrl.errors import InputError, suggest
from causalgcrl.evaluation.actors import actor
from causalgcrl.evaluation.candidates import CLONES, candidates
from causalgcrl.evaluation.contest import Contest, untried
from causalgcrl.evaluation.describing import RuleTree
from causalgcrl.evaluation.evaluator import Evaluator
from causalgcrl.evaluation.methods import MISFITTED
from causalgcrl.evaluation.results import Comparison
from causalgcrl.evaluation.trained import TrainedPolicy
from causalgcrl.files import PathLike
from causalgcrl.learners.crossfit import assign_folds
from causalgcrl.policies.base import Policy
from causalgcrl.runner import Runner

FOLDS = 5
"""Two folds fit the candidates and two choose among them. All four refit the winner, and the last
judges it."""
STITCHED, MAX_ROUTE = 5, 1000
"""A route to any goal may join several episodes, so candidates get this many times their steps."""


def train(
    data: Any,
    *,
    relabel: Strategy = "future",
    target: Target | None = None,
    tolerance: float | None = None,
    radius: float | None = None,
    horizon: int | None = None,
    population_success: float | None = None,
    gamma: float | None = None,
    learner: str | None = None,
    minutes: float | None = None,
    jobs: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    seed: int = 0,
    **columns: Any,
) -> TrainedPolicy:
    """Fit several learners to a log, and return the one that surely does best.

    If none is surely better than the behaviour policy, it returns a clone of that, and says so.

    Parameters
    ----------
    data : path, DataFrame or Trajectories
        The log, as `read_trajectories` takes it.
    relabel, target, tolerance, radius, horizon, population_success, gamma
        As for `evaluate`.
    learner : str, optional
        Train this candidate alone, whatever its estimate: `behavior`, `behavior-greedy`,
        `cloning`, `debiased`, `fqi`, `fqi-history`, `cells`, `model-based`, or on a log of
        successes `from-successes` and `from-successes-history`.
    minutes : float, optional
        Finish in about this long. No candidate starts after half of it.
    jobs : path-like, optional
        A folder that keeps each candidate's result, so that a rerun resumes.
    workers : int, optional
        How many candidates to fit at a time; by default one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to fit them on.
    progress : bool
        Whether to show a progress bar on standard error.
    seed : int
        Fixes the split into episodes, and every fit.
    **columns
        The column options of `read_trajectories`.

    Returns
    -------
    TrainedPolicy
    """
    if minutes is not None and not minutes > 0:
        raise InputError(f"minutes is {minutes}. Give a positive number.")
    runner = Runner(jobs, workers, scheduler, minutes and minutes / 2, progress)
    log = read_trajectories(data, seed=seed, **columns)
    goal = Goal.of(log, relabel, target, tolerance=tolerance, radius=radius)
    settings: dict[str, Any] = {
        "population_success": population_success,
        "gamma": gamma,
        "seed": seed,
    }
    whole = Evaluator(log, goal, horizon=horizon, **settings)
    population = whole.population
    if (groups := population.groups.max() + 1) < FOLDS:
        raise InputError(f"{log.source} has {groups} episodes or clusters. It takes {FOLDS}.")
    options = {"relabel": relabel, "target": target, "tolerance": tolerance, "radius": radius}
    makers = candidates(
        log,
        goal,
        options | {"seed": seed},
        population.horizon,
        only_successes=population.only_successes,
        minutes=minutes and minutes / 4,
    )
    if goal.kind == "any":  # A clone of the behaviour policy would ignore the goal it is given.
        makers = {name: make for name, make in makers.items() if name not in CLONES}
    if learner is not None and learner not in makers:
        raise InputError(f"{learner!r} is no learner for this log. {suggest(learner, makers)}")
    fold, problem = assign_folds(population.groups, FOLDS, seed), whole.problem()
    contest, span = None, population.horizon
    if goal.kind == "any" and relabel != "final" and horizon is None:
        span = max(span, min(STITCHED * span, MAX_ROUTE))
    if learner or problem:
        why = problem or "It was named, so nothing was compared."
        table, winner = untried([learner] if learner else list(makers), why), learner
    else:
        contest = Contest(makers, (whole.part(fold < 2, span), whole.part(fold // 2 == 1, span)))
        table, winner = contest.run(runner, repr((goal, span, settings, minutes)))
    if winner:
        why = "as asked" if learner else f"the best of {len(table)} candidates"
        reason = f"This is the {winner} learner, {why}."
    else:
        winner, reason = _fallback(table, goal, problem, log.action_table is None)
    # Where nothing can be judged, no episodes need be kept back for it.
    fitted = population.data if problem else population.data.select(fold < 4)
    judge = whole if problem else whole.part(fold == 4)

    def judged(name: str) -> tuple[Policy, RuleTree, Comparison]:
        with threadpool_limits(1):
            policy = makers[name]().fit(fitted)
            if contest and name not in CLONES:
                policy = contest.safeguarded(policy, name, table.loc[name, "gain_low"])
            act, rng = actor(policy, whole.schema, goal), np.random.default_rng(seed)
            tree = RuleTree(whole.schema, goal).fit(act, fitted, population.goals, rng)
        return policy, tree, judge.compare({"The policy": policy, "tree": tree})

    policy, tree, results = judged(winner)
    harms = results["The policy"].verdict == "harms"
    if harms and not learner and winner != CLONES[0] and CLONES[0] in makers:
        reason = f"The {winner} learner did harm on new episodes, so this clones behaviour instead."
        policy, tree, results = judged(winner := CLONES[0])
    return TrainedPolicy(
        policy,
        winner,
        reason,
        results["The policy"],
        table.drop(columns=["gain", "gain_low"]).reset_index(),
        str(tree),
        tree.agreement,
        results["tree"].value,
    )


def _fallback(table: pd.DataFrame, goal: Goal, problem: str, continuous: bool) -> tuple[str, str]:
    """What to return if no candidate surely beats the behaviour policy, and why."""
    if goal.kind == "any":
        name = next(iter(Contest.ranked(table).index), "cloning")
        return name, f"No candidate surely beats behaviour at given goals. {name} came closest."
    if goal.kind == "logged" and problem == MISFITTED:
        return "cloning", "No candidate can be judged. This imitates hindsight goals, untested."
    # A dose's spread is noise, but a choice between actions may be a strategy.
    reason = "No candidate surely beats the behaviour policy, so this is a clone of it."
    return CLONES[continuous], reason
