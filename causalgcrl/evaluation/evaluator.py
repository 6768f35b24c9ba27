"""How well would a policy do? One fit of a log judges any number of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, overload

import numpy as np
from threadpoolctl import threadpool_limits

from causalgcrl.arrays import Bools
from causalgcrl.data.goal import Goal, Target
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.relabelling import Strategy
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.estimation.sensitivity import LARGEST_GAMMA, crossing_gamma
from causalgcrl.evaluation.actors import Act, actor
from causalgcrl.evaluation.measure import Measure
from causalgcrl.evaluation.methods import HINTED, DoublyRobust, Simulated
from causalgcrl.evaluation.population import Population
from causalgcrl.evaluation.results import Comparison, Evaluation
from causalgcrl.evaluation.selection import Selection
from causalgcrl.evaluation.successes import success_ratio
from causalgcrl.intervals import Estimate

FEWEST_GROUPS, FEWEST_DECISIONS = 8, 40
MOST_OUTSIDE = 0.9
MARGIN = 0.2
"""A policy fails to improve if it surely adds less than this to the log odds of success, or less
than half this many standard deviations to the return."""
GAMMAS = (1.0, 1.02, 1.05, 1.1, 1.2, 1.3, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0)
SENSITIVITY = (
    "Γ bounds how the chance of being kept, or treated, differs between like episodes (Rosenbaum)."
)


class Evaluator:
    """Judges policies on one log, which it fits only once.

    Parameters
    ----------
    data : Trajectories
        The log.
    goal : Goal
        What counts as success.
    horizon, population_success, gamma, seed
        As for `evaluate`.
    selection : Selection, optional
        How the episodes were kept. By default it is found from the log.

    Attributes
    ----------
    population : Population
        The behaviour policy's outcomes, their censoring, and the weights that undo selection.
    """

    def __init__(
        self,
        data: Trajectories,
        goal: Goal,
        *,
        horizon: int | None = None,
        population_success: float | None = None,
        gamma: float | None = None,
        seed: int = 0,
        selection: Selection | None = None,
    ) -> None:
        if gamma is not None and not 1 <= gamma < np.inf:
            raise InputError(f"gamma is {gamma}. Give at least 1, which is no hidden bias.")
        self.schema, self.goal, self.seed = Schema.of(data), goal, seed
        self.gamma, self.rate = gamma, population_success
        with threadpool_limits(1):
            rng = np.random.default_rng(seed)
            self.population = Population(data, goal, horizon, population_success, rng, selection)
        single = self.population.horizon == 1 and data.action_table is not None
        self.method = (DoublyRobust if single else Simulated)(self.population, seed)

    def part(self, episodes: Bools, horizon: int | None = None) -> Evaluator:
        """An evaluator of some episodes, which takes what is known of selection from them all."""
        population = self.population
        return Evaluator(
            population.data.select(episodes),
            self.goal,
            horizon=horizon or population.horizon,
            population_success=self.rate,
            gamma=self.gamma,
            seed=self.seed,
            selection=population.selection.of(episodes),
        )

    def evaluate(
        self, policy: Any, name: str = "The policy", *, sampled: bool = False
    ) -> Evaluation:
        """Judge one policy, of any kind that `evaluate` takes."""
        return self.compare({name: policy}, sampled=sampled)[name]

    def compare(self, policies: Mapping[str, Any], *, sampled: bool = False) -> Comparison:
        """Judge several policies, by name, and the difference between each pair."""
        actors = {k: actor(v, self.schema, self.goal, sampled=sampled) for k, v in policies.items()}
        results, measures = {}, {}
        with threadpool_limits(1):  # The matrices are small: threads only stall them.
            for name, act in actors.items():
                results[name], measure = self._judged(name, act)
                if measure:
                    measures[name] = measure
        pairs = combinations(measures, 2)
        gaps = {(a, b): self._estimate(measures[a] - measures[b]) for a, b in pairs}
        return Comparison(results, gaps)

    def behavior(self) -> Evaluation:
        """The behaviour policy's own figures, or why it has none."""
        population = self.population
        blank = Evaluation("The behaviour policy", "unsupported", population.measure)
        blank = replace(blank, assumptions=tuple(population.assumptions()))
        if self._too_small:
            least = f"{FEWEST_GROUPS} episodes or clusters, and {FEWEST_DECISIONS} decisions"
            return replace(blank, reason=f"It takes at least {least}.")
        reached = population.main == "success" and self.goal.strategy != "return"
        if reached and not population.data.step.any():
            return replace(blank, reason="No row shows the state that an action led to.")
        if population.only_successes:
            advice = (
                "Give the success rate before any were dropped with --population-success, and the "
                "logged probabilities with --propensity."
            )
            known = None if self.rate is None else Estimate(self.rate, self.rate, self.rate)
            return replace(blank, behavior=known, reason=f"{population.selection.problem} {advice}")
        if population.main == "return" and not self._span:
            return replace(blank, reason="Every episode has the same return. Were others dropped?")
        if population.selection.problem and not self.gamma:
            return replace(blank, reason=f"{population.selection.problem} Bound it with --gamma.")
        found = self._estimates(self.method.behavior)
        own = {"behavior": found[population.main], "behavior_return": found.get("return")}
        return replace(blank, verdict="fails_to_improve", value=own["behavior"], **own)  # type: ignore[arg-type]

    def problem(self) -> str:
        """Why no policy can be judged on this log, or nothing if one can."""
        population = self.population
        logged = self.schema.action_table is not None and population.data.propensity is not None
        if population.only_successes and logged and not self._too_small:
            return ""
        if reason := self.behavior().reason:
            return reason
        with threadpool_limits(1):
            problem = self.method.problem
        if problem == HINTED:
            return "" if self.gamma else f"{problem} Bound it with --gamma."
        return problem

    @property
    def _too_small(self) -> bool:
        groups, decisions = self.population.groups.max() + 1, len(self.population.data.decisions)
        return bool(groups < FEWEST_GROUPS or decisions < FEWEST_DECISIONS)

    @property
    def _span(self) -> float:
        """The range of the logged returns."""
        returns = self.population.outcomes.get("return")
        return float(np.ptp(returns.logged)) if returns else 0.0

    def _judged(self, name: str, act: Act) -> tuple[Evaluation, Measure | None]:
        population, base = self.population, self.behavior()
        blank = replace(base, name=name, value=None, verdict="unsupported")
        if problem := self.problem():
            return replace(blank, reason=problem), None
        if population.only_successes:
            return self._from_successes(blank, act), None
        measures, straying = self.method.measures(act)
        blank = replace(blank, assumptions=(*self.method.assumptions(), *base.assumptions))
        blank = replace(
            blank, outside=straying.share, where=straying.where() if straying.share >= 0.02 else ""
        )
        if straying.share > MOST_OUTSIDE:
            return replace(blank, reason="The log hardly shows what this policy does."), None
        found, main = self._estimates(measures), measures[population.main]
        gap = main - self.method.behavior[population.main]
        gain = self._estimate(gap)
        result = replace(blank, value=found[population.main], mean_return=found.get("return"))
        return self._concluded(replace(result, gain=gain), gap), main

    def _concluded(self, result: Evaluation, gap: Measure) -> Evaluation:
        """Add the verdict, and how much hidden bias it would take to change it."""
        assert result.gain and result.behavior
        rate, outcomes = result.behavior.value, self.population.outcomes[self.population.main]
        scored = self.population.main == "success"
        slight = MARGIN * (rate * (1 - rate) if scored else outcomes.logged.std() / 2)
        verdict = _verdict(result.gain, slight)
        bounds = tuple((gamma, *self._estimate(gap, gamma)[1:]) for gamma in GAMMAS)
        result = replace(result, verdict=verdict, bounds=bounds)
        if verdict == "improves":
            least = crossing_gamma(lambda gamma: self._estimate(gap, gamma)[1:], 0)
            result = replace(result, overturning_gamma=min(least, LARGEST_GAMMA))
        if verdict == "improves" or self.gamma:
            limit = f" The intervals allow Γ = {self.gamma:g}." if self.gamma else ""
            result = replace(result, assumptions=(*result.assumptions, SENSITIVITY + limit))
        return result

    def _from_successes(self, blank: Evaluation, act: Act) -> Evaluation:
        population, rng = self.population, np.random.default_rng(self.seed)
        lengths = population.outcomes["success"].lengths
        ratio = success_ratio(population.data, self.goal, lengths, act, population.groups, rng)
        # Each step's mean weight may be off by a factor of Γ.
        factor = (self.gamma or 1) ** float(lengths.max())
        ratio = Estimate(ratio.value, ratio.low / factor, ratio.high * factor)
        verdict = _verdict(Estimate(*(x - 1 for x in ratio)), MARGIN)
        result = replace(blank, verdict=verdict, ratio=ratio, reason="")
        if verdict == "improves":
            least = (ratio.low * factor) ** (1 / float(lengths.max()))
            result = replace(
                result, overturning_gamma=least, assumptions=(*blank.assumptions, SENSITIVITY)
            )
        if self.rate is None:
            return result
        value = Estimate(*(self.rate * x for x in ratio)).clip()
        return replace(result, value=value, gain=Estimate(*(x - self.rate for x in value)))

    def _estimates(self, measures: Mapping[str, Measure]) -> dict[str, Estimate]:
        found = {name: self._interval(measure, name, 1) for name, measure in measures.items()}
        if (rewards := self.population.data.rewards) is not None:
            signs = -np.inf if (rewards < 0).any() else 0, np.inf if (rewards > 0).any() else 0
            found["return"] = found["return"].clip(*signs)
        return found

    def _estimate(self, gap: Measure, gamma: float | None = None) -> Estimate:
        return self._interval(gap, self.population.main, 2, gamma)

    def _interval(
        self, measure: Measure, name: str, means: int, gamma: float | None = None
    ) -> Estimate:
        adjusted, span = (
            self.population.selection.adjusted(measure),
            None if name == "success" else self._span,
        )
        return adjusted.estimate(
            self.population.groups, gamma or self.gamma or 1, means=means, span=span
        )


def _verdict(gain: Estimate, slight: float) -> str:
    if gain.low > 0:
        return "improves"
    if gain.high < 0:
        return "harms"
    return "fails_to_improve" if gain.high < slight else "inconclusive"


@overload
def evaluate(policy: Mapping[str, Any], data: Any, **options: Any) -> Comparison: ...
@overload
def evaluate(policy: Any, data: Any, **options: Any) -> Evaluation: ...
def evaluate(
    policy: Any,
    data: Any,
    *,
    relabel: Strategy = "future",
    target: Target | None = None,
    tolerance: float | None = None,
    radius: float | None = None,
    horizon: int | None = None,
    sampled: bool = False,
    population_success: float | None = None,
    gamma: float | None = None,
    seed: int = 0,
    **columns: Any,
) -> Evaluation | Comparison:
    """Estimate how well a policy would do, from a log of another.

    Parameters
    ----------
    policy : object or dict
        Anything with `act`; a saved policy's path; a function or torch module from a batch of
        current states to actions; a model with `predict`, such as Stable-Baselines3's or
        d3rlpy's; or a fixed action. A dict of them by name shares one fit.
    data : path, DataFrame or Trajectories
        The log, as `read_trajectories` takes it.
    relabel, target, tolerance, radius
        What counts as success, as for `Goal.of`.
    horizon : int, optional
        The steps allowed. By default the longest episode's length.
    sampled : bool
        Whether a model with `predict`, or a function that scores each action, draws its action
        rather than taking the likeliest.
    population_success : float, optional
        The success rate before episodes were dropped from the log.
    gamma : float, optional
        Widen the intervals to allow this much hidden bias: the chance of being kept, or of being
        treated, may differ by this factor between episodes with the same logged history.
    seed : int
        Fixes the fit and the simulation.
    **columns
        The column options of `read_trajectories`.

    Returns
    -------
    Evaluation or Comparison
        The latter for a dict of policies.

    Examples
    --------
    >>> from causalgcrl.envs import IG1, rollout
    >>> log = rollout(IG1(), 1000).log()
    >>> evaluate(1, log, relabel="final", target=2.4, tolerance=0.4).verdict  # doctest: +SKIP
    'harms'
    """
    log = read_trajectories(data, seed=seed, **columns)
    goal = Goal.of(log, relabel, target, tolerance=tolerance, radius=radius)
    evaluator = Evaluator(
        log, goal, horizon=horizon, population_success=population_success, gamma=gamma, seed=seed
    )
    if not isinstance(policy, Mapping):
        return evaluator.evaluate(policy, sampled=sampled)
    if not policy:
        raise InputError("Give at least one policy.")
    return evaluator.compare(policy, sampled=sampled)
