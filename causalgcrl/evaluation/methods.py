"""The two ways to measure a policy: in a model of the log or, for one step, doubly robustly."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.actors import Act, actor
from causalgcrl.evaluation.confounding import THRESHOLD, remaining_bias
from causalgcrl.evaluation.measure import Measure
from causalgcrl.evaluation.one_step import OneStep
from causalgcrl.evaluation.population import Population
from causalgcrl.evaluation.replay import agreement
from causalgcrl.evaluation.simulation import Trial
from causalgcrl.evaluation.straying import Straying
from causalgcrl.features.history import Features
from causalgcrl.features.states import recur
from causalgcrl.intervals import Z
from causalgcrl.models.coverage import Coverage
from causalgcrl.models.dynamics import FittedModel
from causalgcrl.models.preparing import completed, modelled_episodes
from causalgcrl.policies.cloning import Cloning
from causalgcrl.policies.support import Support

CLONE_UPDATES = 600
SHARED_ERROR = 0.01
"""The least allowance for an error that all the rival models make. For a return it is in units of
two standard deviations, which is the step from failure to success at even odds."""
MOST_MISFIT = 0.25
HINTED = "Something hidden drives both actions and outcomes. The history only hints at it."
MISFITTED = "No model of the log comes near the behaviour policy's own success."
REWEIGHTED = 0.2
"""If the logs of the deconfounding weights spread more, the behaviour policy saw something hidden,
and the model cannot replay it."""


def _unconfounded(data: Trajectories) -> str:
    if data.propensity is not None:
        return "The logged propensities are the true ones."
    return "Nothing outside the log drove both the actions and what followed."


class Simulated:
    """Runs policies in a model of the log.

    Parameters
    ----------
    population : Population
        The log and its goal.
    seed : int
        Fixes the fit and the simulation.
    """

    def __init__(self, population: Population, seed: int) -> None:
        self.population, self.seed = population, seed
        self.episodes = modelled_episodes(population.data, np.random.default_rng(seed))

    @cached_property
    def model(self) -> FittedModel:
        """The model, fitted when it is first needed."""
        population, rng = self.population, np.random.default_rng(self.seed)
        return FittedModel(self._modelled, population.goal, population.horizon, rng)

    @cached_property
    def behavior(self) -> dict[str, Measure]:
        """The behaviour policy's outcomes: as logged or, if few last to the horizon, simulated."""
        population = self.population
        if not population.thin:
            return population.behavior
        replayed = self._named(Trial(self.model, population.goals, self._clone(), self.seed).run())
        # The clone has errors of its own, which the logged outcomes' influence stands for.
        return {
            name: self._allowed(
                name,
                replace(found, influence=found.influence + population.behavior[name].influence),
            )
            for name, found in replayed.items()
        }

    @cached_property
    def problem(self) -> str:
        """Why the model cannot be trusted, if it cannot."""
        if not self.model.next_state and self.population.horizon > 1:
            return "No step's next state is known."
        if remaining_bias(self.model) > THRESHOLD:
            return HINTED
        # With no target, the behaviour policy follows goals that no clone of it can see.
        if self.population.goal.kind != "any" and self._misfits.get("success", 0) > MOST_MISFIT:
            return MISFITTED
        return ""

    def assumptions(self) -> list[str]:
        """What the estimates take on trust."""
        if not self.model.remembers:
            return [_unconfounded(self.model.data), "The state and the action decide what follows."]
        return [
            _unconfounded(self.model.data),
            "The state seems incomplete, and a memory of the episode makes up for it. On small "
            "logs, gains are then underrated.",
        ]

    def measures(self, act: Act) -> tuple[dict[str, Measure], Straying]:
        """A policy's outcomes, and where it leaves the log."""
        straying = Straying(*self._support, self.model.horizon)
        population, model = self.population, self.model
        targets = population.targets
        if targets is not None:
            targets = targets[self.episodes[population.data.episode]]
        model = model.favouring(agreement(model, targets, act))
        measures = self._named(Trial(model, population.goals, act, self.seed, straying).run())
        for name, measure in measures.items():
            logged = self.population.outcomes[name].logged
            ends = (
                (0, 1)
                if name == "success"
                else np.sort(np.append(logged, measure.outcomes))[[0, -1]]
            )
            widened = straying.widened(measure, measure.outcomes, *ends)
            measures[name] = self._allowed(name, widened)
        return measures, straying

    def _allowed(self, name: str, measure: Measure) -> Measure:
        """A measure with an allowance for the model's error."""
        unit = 1 if name == "success" else 2 * self.population.outcomes[name].logged.std()
        return replace(measure, misfit=max(self._misfits.get(name, 0), SHARED_ERROR * unit))

    @cached_property
    def _modelled(self) -> Trajectories:
        return self.population.data.select(self.episodes)

    @cached_property
    def _support(self) -> tuple[Coverage, Support]:
        data, rng = self.model.data, np.random.default_rng(self.seed)
        return Coverage(data, self.model.features, rng), Support(data)

    @cached_property
    def _misfits(self) -> dict[str, float]:
        """The model's error on the one policy whose outcomes are known, beyond chance."""
        population, model = self.population, self.model
        hidden = np.log(model.reweighting).std() > REWEIGHTED
        other_aim = model.data.desired is not None and population.goal.kind != "logged"
        if hidden or other_aim or population.thin:
            return {}
        replayed = Trial(model, population.goals, self._clone(), self.seed, traced=False).run()
        gaps = {k: v - population.behavior[k] for k, v in self._named(replayed).items()}
        return {
            name: max(abs(gap.value) - Z * gap.variance(population.groups) ** 0.5, 0)
            for name, gap in gaps.items()
        }

    def _clone(self) -> Act | None:
        """The behaviour policy, or None for the model's donors, which replay a table better."""
        if recur(self._modelled.states):
            return None
        clone = Cloning(hindsight=False, sampled=True, updates=CLONE_UPDATES, seed=self.seed)
        return actor(clone.fit(self._modelled), clone.schema_, self.population.goal)

    def _named(self, measures: list[Measure]) -> dict[str, Measure]:
        """By outcome, with a place in the influence for the episodes that the model left out."""
        named = {}
        for name, measure in zip(("success", "return"), measures, strict=True):
            influence = np.zeros((2, len(self.episodes)))
            influence[:, self.episodes] = measure.influence
            named[name] = replace(measure, influence=influence)
        return {name: named[name] for name in self.population.outcomes}


class DoublyRobust:
    """Scores policies on a log of one discrete decision. The parameters are `Simulated`'s."""

    problem = ""

    def __init__(self, population: Population, seed: int) -> None:
        self.population, self.seed, self.behavior = population, seed, population.behavior

    def assumptions(self) -> list[str]:
        """What the estimates take on trust."""
        return [_unconfounded(self.population.data)]

    def measures(self, act: Act) -> tuple[dict[str, Measure], Straying]:
        """A policy's outcomes, and where it leaves the log."""
        population, (data, scores, coverage, support) = self.population, self._fitted
        first, targets = data.bounds[:-1], population.targets
        past = History(data.states[first, None], np.empty((len(first), 0, len(data.action_names))))
        actions = act(past, None if targets is None else targets[first], 1)
        straying = Straying(coverage, support, 1)
        straying.watch(past, actions, scores.free)
        found, measures = scores.measures(coverage.features.schema.action_codes(actions)), {}
        for (name, outcome), measure in zip(population.outcomes.items(), found, strict=True):
            ends = (0, 1) if name == "success" else (outcome.logged.min(), outcome.logged.max())
            measures[name] = straying.widened(measure, np.full(len(first), measure.value), *ends)
        return measures, straying

    @cached_property
    def _fitted(self) -> tuple[Trajectories, OneStep, Coverage, Support]:
        population, rng = self.population, np.random.default_rng(self.seed)
        outcomes = [outcome.logged for outcome in population.outcomes.values()]
        known, weights = (
            ~population.outcomes[population.main].censored,
            population.selection.weights,
        )
        scores = OneStep(population.data, outcomes, known, weights, population.groups, rng)
        data = completed(population.data, rng)[0]
        features = Features(data, only=population.data.state_names)
        return data, scores, Coverage(data, features, rng), Support(data)
