"""Fit hindsight imitation and its quick repairs on half of a log, and evaluate them on the rest.

Episodes flatter a policy that was fitted to them. So the halves swap, and each figure and each end
of its interval is the mean over the two ways round. They are of policies that saw half the log.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.evaluation.candidates import candidates
from causalgcrl.evaluation.evaluator import FEWEST_GROUPS, Evaluator
from causalgcrl.evaluation.results import Comparison, Evaluation
from causalgcrl.intervals import Estimate
from causalgcrl.learners.crossfit import assign_folds
from causalgcrl.policies.supervised import GCRLSL

MAX_ROWS, MAX_CELLS = 50_000, 1_200_000
"""The most in each half. A longer log is sampled by whole episodes."""
BOTH_WAYS_ROWS, BOTH_WAYS_STEPS = 20_000, 50
"""A larger log has enough for one way round, and a longer horizon takes too long for two."""
IMITATIONS = "hindsight", "hindsight_sampled"
DISCRETE = "debiased", "fqi", "from-successes"
WIDE = 64
"""With more state columns than this, FQI is not quick."""
UPDATES, ROUNDS = 1500, 15
"""For continuous actions: the steps of imitation, and the rounds of the model-based repair."""


@dataclass(frozen=True, slots=True)
class Trials:
    """What the evaluator makes of each learner, before the checks have their say.

    `behavior` is on the whole log, and its `reason` says why if there is nothing else. `losses`
    has what greedy imitation loses to each repair, with a paired interval.
    """

    behavior: Evaluation
    results: dict[str, Evaluation] = field(default_factory=dict)
    losses: dict[str, Estimate] = field(default_factory=dict)
    fitted: dict[str, list[Any]] = field(default_factory=dict)


def run_trials(whole: Evaluator, data: Trajectories, aim: dict[str, Any]) -> Trials:
    """Try the learners on a log. `whole` is its evaluator, and `aim` defines the goal."""
    behavior, population = whole.behavior(), whole.population
    if population.groups.max() + 1 < 2 * FEWEST_GROUPS:
        reason = f"It takes {2 * FEWEST_GROUPS} episodes or clusters at least."
        return Trials(replace(behavior, reason=reason))
    if behavior.reason and whole.problem():
        return Trials(behavior)
    rows = min(MAX_ROWS, MAX_CELLS // max(len(data.state_names), 1))
    parts = max(2, min(len(data) // rows, (population.groups.max() + 1) // 40))
    part = assign_folds(population.groups, parts, whole.seed)
    small = len(data) <= min(BOTH_WAYS_ROWS, rows) and population.horizon <= BOTH_WAYS_STEPS
    comparisons, fitted = [], []
    try:
        for half in range(2 if small else 1):
            halves = data.select(part == half), population.data.select(part == half)
            fitted.append(_fitted(*halves, whole, aim))
            comparisons.append(whole.part(part == 1 - half).compare(fitted[-1]))
    except InputError as error:
        return Trials(replace(behavior, reason=str(error)))
    return _pooled(behavior, comparisons, fitted)


def _fitted(
    plain: Trajectories, weighted: Trajectories, whole: Evaluator, aim: dict[str, Any]
) -> dict[str, Any]:
    """Imitation as a user would fit it, and those of `train`'s candidates that are quick."""
    population, options = whole.population, aim | {"seed": whole.seed}
    makers: dict[str, Any] = candidates(
        plain, whole.goal, options, population.horizon, only_successes=population.only_successes
    )
    discrete = whole.schema.action_table is not None
    if len(plain.state_names) > WIDE:
        makers.pop("fqi", None)
    imitator: Any = partial(GCRLSL, **makers["cloning"].keywords) if discrete else makers["cloning"]
    greedy = (imitator() if discrete else imitator(updates=UPDATES)).fit(plain)
    fitted = {"hindsight": greedy, "hindsight_sampled": copy(greedy)}
    fitted["hindsight_sampled"].sampled = True
    for name in filter(makers.__contains__, DISCRETE if discrete else ["model-based"]):
        with suppress(InputError):  # This learner does not suit the log.
            repair = makers[name]() if discrete else makers[name](rounds=ROUNDS)
            fitted[name] = repair.fit(weighted)
    return fitted


def _pooled(
    behavior: Evaluation, comparisons: list[Comparison], fitted: list[dict[str, Any]]
) -> Trials:
    results, losses = {}, {}
    for name in comparisons[0]:
        results[name] = _averaged([comparison[name] for comparison in comparisons])
        gap = _mean([each.differences.get(("hindsight", name)) for each in comparisons])
        if gap and name not in IMITATIONS:
            losses[name] = Estimate(-gap.value, -gap.high, -gap.low)
    return Trials(behavior, results, losses, {k: [fits[k] for fits in fitted] for k in results})


def _averaged(halves: list[Evaluation]) -> Evaluation:
    """One learner's evaluation over the ways round. If either is unsupported, so is it."""
    worst = max(halves, key=lambda result: (bool(result.reason), result.outside))
    if worst.reason or len(halves) == 1:
        return worst
    figures = "value", "gain", "mean_return", "ratio"
    means: dict[str, Any] = {key: _mean([getattr(x, key) for x in halves]) for key in figures}
    bounds = np.mean([x.bounds for x in halves], axis=0).reshape(-1, 3)
    _, low, high = np.subtract(means["ratio"], 1) if means["ratio"] else means["gain"]
    verdict, gamma = "inconclusive", None
    if low > 0:
        verdict, gamma = "improves", min(x.overturning_gamma or 1 for x in halves)
    elif high < 0:
        verdict = "harms"
    elif all(x.verdict in ("harms", "fails_to_improve") for x in halves):
        verdict = "fails_to_improve"
    if gamma and len(bounds) and bounds[-1, 1] < 0:
        gamma = float(np.interp(0, -bounds[:, 1], bounds[:, 0]))
    means |= {"overturning_gamma": gamma, "bounds": tuple(map(tuple, bounds.tolist()))}
    return replace(worst, verdict=verdict, **means)


def _mean(estimates: Sequence[Estimate | None]) -> Estimate | None:
    if any(estimate is None for estimate in estimates):
        return None
    return Estimate(*np.mean(np.array(estimates), axis=0).tolist())
