"""Run the checks on a log."""

from __future__ import annotations

import os
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, get_args

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from causalgcrl.auditing.checks import CHECKS
from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.outlook import estimate_success
from causalgcrl.auditing.report import Report
from causalgcrl.auditing.results import CannotTellError, Check, Status
from causalgcrl.auditing.targets import RADIUS, Values, given_target
from causalgcrl.data.relabelling import Strategy
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, suggest
from causalgcrl.files import PathLike

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

MAX_COLUMNS = 256
"""State and action columns in all. Beyond this, observations are images or embeddings."""


def audit(
    data: Trajectories | pd.DataFrame | PathLike,
    *,
    relabel: Strategy = "future",
    target: Values | None = None,
    radius: float = RADIUS,
    graph: nx.DiGraph | PathLike | None = None,
    checks: Sequence[str] | None = None,
    seed: int = 0,
    progress: bool = False,
    **columns: str | Sequence[str],
) -> Report:
    """Say whether hindsight would mislead a policy that is trained on a log.

    `data` is a log, or anything that `read_trajectories` reads with the options `columns`.
    `relabel` is how the learner will draw goals. `target` is the desired goal, one value for each
    goal column, and is reached within `radius` standard deviations. With `checks`, only those
    checks run, and the policies' success is not estimated.
    """
    chosen = [checks] if isinstance(checks, str) else list(CHECKS if checks is None else checks)
    for name, known in [(relabel, get_args(Strategy)), *((name, CHECKS) for name in chosen)]:
        if name not in known:
            raise InputError(f"There is no {name!r}. {suggest(name, known)}")
    if isinstance(graph, str | os.PathLike):
        from causalgcrl.graph.reading.files import read_graph

        graph = read_graph(graph)
    if not isinstance(data, Trajectories):
        from causalgcrl.data.reading import read_trajectories

        data = read_trajectories(data, seed=seed, **columns)  # type: ignore[arg-type]
    elif columns:
        raise InputError(f"Give {', '.join(columns)} to read_trajectories: this log is read.")
    if (width := len(data.state_names) + len(data.action_names)) > MAX_COLUMNS:
        raise InputError(
            f"{data.source} has {width} state and action columns, and the limit is {MAX_COLUMNS}. "
            "Choose some with --state."
        )
    log = Evidence(data, relabel, given_target(data, relabel, target, radius), seed)
    results: dict[str, Check] = {}

    def answer(name: str) -> Check:
        with locks[name]:
            if name not in results:
                results[name] = _attempt(CHECKS[name], log)
        return results[name]

    def found(name: str) -> bool:
        return answer(name).status == Status.FOUND

    # The policies' rollouts take as long as the checks, so they get a thread of their own.
    locks, policies = {name: Lock() for name in CHECKS}, None
    # The matrices are small: threads gain them nothing, and stall badly on a busy machine.
    with ThreadPool(1) as pool, threadpool_limits(1):
        if checks is None:
            policies = pool.apply_async(estimate_success, (log, found, radius))
        bar = tqdm(chosen, desc="Auditing", leave=False, delay=2, disable=not progress)
        answers = {name: answer(name) for name in bar}
        outlook = policies.get() if policies else None
    if graph is None:
        return Report(data, relabel, answers, outlook)
    from causalgcrl.auditing.structure import structure

    return Report(data, relabel, answers, outlook, structure(log, graph))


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
