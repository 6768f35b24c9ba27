"""Run the checks on a log."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from causalgcrl.auditing.checks import CHECKS
from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.leaks import leaks
from causalgcrl.auditing.outlook import Request, conclude
from causalgcrl.auditing.report import Report
from causalgcrl.auditing.results import CannotTellError, Check, Status
from causalgcrl.auditing.trials import Trials, run_trials
from causalgcrl.data.goal import Goal, Target
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.relabelling import Strategy
from causalgcrl.errors import InputError, suggest
from causalgcrl.evaluation.evaluator import Evaluator
from causalgcrl.models.followup import followed

MAX_COLUMNS = 256
"""State and action columns in all. Beyond this, observations are images or embeddings."""
SPLITS = 3


def audit(
    data: Any,
    *,
    relabel: Strategy = "future",
    target: Target | None = None,
    tolerance: float | None = None,
    radius: float | None = None,
    horizon: int | None = None,
    population_success: float | None = None,
    gamma: float | None = None,
    graph: Any = None,
    checks: Sequence[str] | None = None,
    learner: Any = None,
    seed: int = 0,
    progress: bool = False,
    **columns: Any,
) -> Report:
    """Say whether hindsight would mislead a policy that is trained on a log, and what to do.

    Parameters
    ----------
    data : path, DataFrame or Trajectories
        The log, as `read_trajectories` takes it.
    relabel, target, tolerance, radius
        How the learner draws goals, and what counts as success, as for `Goal.of`.
    horizon, population_success, gamma
        The steps allowed, the success rate before episodes were dropped, and the hidden bias that
        the opening's intervals allow, as for `evaluate`.
    graph : path or graph, optional
        A causal graph to set beside the checks, and to test.
    checks : sequence of str, optional
        Run only these checks, and estimate no policy's success.
    learner : estimator or str, optional
        A scikit-learn regressor, or a name in `LEARNERS`, for the checks' models of the behaviour
        policy and the dynamics. It is fitted once for each fold and output.
    seed : int
        Fixes the folds, and so every figure.
    progress : bool
        Whether to show a bar on standard error.
    **columns
        The column options of `read_trajectories`.

    Returns
    -------
    Report
    """
    chosen = [checks] if isinstance(checks, str) else list(CHECKS if checks is None else checks)
    for name in chosen:
        if name not in CHECKS:
            raise InputError(f"There is no {name!r}. {suggest(name, CHECKS)}")
    _check_learner(learner)
    if graph is not None:
        from causalgcrl.graph.reading.converting import as_graph

        graph = as_graph(graph)
    log = read_trajectories(data, seed=seed, **columns)
    if (width := len(log.state_names) + len(log.action_names)) > MAX_COLUMNS:
        raise InputError(
            f"{log.source} has {width} state and action columns, and the limit is {MAX_COLUMNS}. "
            "Choose some with --state."
        )
    aim: dict[str, Any] = {"relabel": relabel, "target": target}
    aim |= {"tolerance": tolerance, "radius": radius}
    limits: dict[str, Any] = {"horizon": horizon, "population_success": population_success}
    limits |= {"gamma": gamma}
    goal = Goal.of(log, **aim)
    whole = Evaluator(log, goal, seed=seed, **limits) if "attrition" in chosen else None
    population = whole.population if whole else None
    within = log if horizon is None else followed(log, horizon)[0]

    @cache
    def split(number: int) -> Evidence:
        return Evidence(within, goal, SPLITS * seed + number, learner, population)

    # The trials take as long as the checks, so they get a thread of their own. The matrices are
    # small: further threads gain them nothing, and stall badly on a busy machine.
    outlook = None
    with ThreadPool(1) as pool, threadpool_limits(1):
        trials = pool.apply_async(run_trials, (whole, log, aim)) if checks is None else None
        bar = tqdm(chosen, desc="Auditing", leave=False, delay=2, disable=not progress)
        answers = {name: _repeated(CHECKS[name], split) for name in bar}
        if trials and whole:
            path = Path(data) if isinstance(data, str | os.PathLike) else None
            request = Request(path, columns | aim | limits | {"seed": seed or None})
            tried = trials.get()
            # Half a log can miss a confounder that the history only hints at.
            if answers["confounding"].status == Status.FOUND and (problem := whole.problem()):
                tried = Trials(replace(tried.behavior, reason=problem))
            outlook = conclude(tried, answers, leaks(split(0)), whole.population, request)
        if graph is None:
            return Report(log, relabel, answers, outlook)
        from causalgcrl.auditing.structure import structure

        return Report(log, relabel, answers, outlook, structure(split(0), graph))


def _check_learner(learner: Any) -> None:
    if learner is None or isinstance(learner, str):
        return
    from sklearn.base import is_regressor

    if not (hasattr(learner, "__sklearn_tags__") and is_regressor(learner)):
        raise InputError(
            f"The learner is {type(learner).__name__}. Give a scikit-learn regressor, such as "
            "RandomForestRegressor(): it also predicts actions, by their indicators."
        )


def _repeated(module: ModuleType, split: Callable[[int], Evidence]) -> Check:
    """A check's answer, by repeated cross-fitting (Chernozhukov and others 2018, section 3.4).

    Where moving the interval by half its width could change the status, the check runs on further
    splits into folds, and the median answer stands.
    """
    first = _attempt(module, split(0))
    if first.effect is None or first.threshold is None:
        return first
    _, low, high = first.effect
    ends = {low, high} - {0, 1}  # An end that is only the range of the effect cannot move.
    if not any(abs(end - first.threshold) < (high - low) / 2 for end in ends):
        return first
    order = {Status.CLEAR: -1, Status.FOUND: 1}
    answers = [first, *(_attempt(module, split(number)) for number in range(1, SPLITS))]
    answers.sort(key=lambda check: (order.get(check.status, 0), check.effect or ()))
    return answers[SPLITS // 2]


def _attempt(module: ModuleType, log: Evidence) -> Check:
    """A check's answer, or why it has none. A statistic that is not a number is never a pass."""
    try:
        result: Check = module.check(log)
    except CannotTellError as error:
        return Check(error.status, str(error), error.advice)
    except np.linalg.LinAlgError:
        pass
    else:
        if result.effect is None or np.isfinite(result.effect).all():
            return result
    return Check(
        Status.INCONCLUSIVE,
        "The statistic could not be computed on this log.",
        "See the integrity check, and look for columns that are constant or empty.",
    )
