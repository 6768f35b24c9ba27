"""The weights of a plan: for being kept, and for following the query at each step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.errors import InputError, brief
from causalgcrl.estimation.contrasts import COMPARISONS, Mean, settings
from causalgcrl.estimation.nuisances import Learners, Models, Nuisance
from causalgcrl.estimation.overlap import Overlap, binned, scarce_share
from causalgcrl.estimation.plans import Plan, Stage, Step
from causalgcrl.estimation.study import Study
from causalgcrl.learners.crossfit import assign_folds


def outcome_values(study: Study, mean: Mean) -> Floats:
    """What the mean averages, for each unit, or NaN."""
    if not mean.event:
        return study.numbers(mean.outcome)
    sign, text = mean.event
    if sign in ("=", "!="):
        values, threshold = study.values[mean.outcome], study.code(mean.outcome, text)
    else:
        values = study.numbers(mean.outcome)
        threshold = replace(study, labels={}).code(mean.outcome, text)
    return np.where(np.isnan(values), np.nan, COMPARISONS[sign](values, threshold))


class Chance(NamedTuple):
    """One step: who could follow it, who did, and with what probability. The rest pass with 1."""

    step: Step
    at_risk: Bools
    follows: Bools
    probability: Floats
    model: Nuisance
    sign: int
    """-1 if the model predicts the other of two values."""
    reach: float
    """How far from the query's value a continuous treatment may lie, and still follow it."""


class Passage(NamedTuple):
    """One stage: its steps, the units that an event has ended before it, and those seen after."""

    stage: Stage
    chances: list[Chance]
    ended: Bools
    seen: Bools


@dataclass(frozen=True, eq=False)
class Reweighting:
    """The kept units stacked with the population's, and the model that tells them apart.

    If the population is the study's own table, it includes the kept units, and the weight is 1 over
    the chance of being kept. Beside external data, it is the odds of being external.
    """

    models: Models
    kept: Bools
    population: Floats
    model: Nuisance
    nested: bool

    @property
    def ratio(self) -> Floats:
        """The factor in each kept unit's weight."""
        chance = self.model.predicted[self.kept]
        return 1 / chance if self.nested else (1 - chance) / chance

    @property
    def log_slope(self) -> Floats:
        """The derivative of the logarithm of `ratio` in the model's prediction."""
        chance = self.model.predicted[self.kept]
        return -1 / chance if self.nested else -1 / (chance * (1 - chance))

    def overlap(self, plan: Plan) -> Overlap:
        chance, inside = self.model.predicted, self.population > 0
        odds = chance if self.nested else chance / (1 - chance)
        label = ", ".join(settings(dict.fromkeys(sorted(plan.kept - plan.within, key=str), "1")))
        scarce = scarce_share(odds[inside], self.population[inside])
        return binned(label, chance, self.kept, self.models.weight, scarce)


class Cohort:
    """The units that a plan uses, with weights that sum to 1 and make them the population."""

    def __init__(
        self, plan: Plan, mean: Mean, study: Study, external: Study | None, learners: Learners
    ) -> None:
        self.learners = learners
        subgroup = {node: mean.given[node] for node in plan.subgroup}
        kept = study.all_one(plan.kept)
        study.require(subgroup, kept)
        members = study.matching(subgroup) & study.all_one(plan.within)
        if not (kept & members).any():
            wanted = settings(subgroup | dict.fromkeys(plan.kept, "1"))
            raise InputError(f"{study.source}: no row has {brief(wanted)}.")
        study, kept = study.take(members), kept[members]
        self.units = study.take(kept)
        fold = assign_folds(study.cluster, learners.folds, learners.seed)
        weight = self.units.weight
        self.reweighting = None
        if plan.basis:
            population = None
            if external and plan.to_external:
                population = external.take(external.matching(subgroup))
            self.reweighting = self._reweight(plan, study, kept, fold, population)
            weight = weight * self.reweighting.ratio
        self.weight = weight / weight.sum()
        fitting = self.weight if plan.weighted_fits else self.units.weight
        self.models = Models(self.units, fold[kept], fitting, learners.seed, mean.do)

    def _reweight(
        self, plan: Plan, study: Study, kept: Bools, fold: Ints, external: Study | None
    ) -> Reweighting:
        nested = external is None
        population = study.weight
        if external is not None:
            if not len(external):
                raise InputError(f"{external.source}: no row is in the query's subgroup.")
            study, fold = _stacked(self.units, external, plan.basis), fold[kept]
            kept = np.arange(len(study)) < len(self.units)
            # A census may hold a whole stratum in one row, so no external row is held out.
            fold = np.append(fold, np.full(len(external), -1))
            population = np.where(kept, 0, study.weight)
        everyone = np.ones(len(study), dtype=bool)
        study.require(plan.basis, everyone)
        models = Models(study, fold, study.weight, self.learners.seed)
        model = models.fit(self.learners.propensity, "Classifier", plan.basis, 1.0 * kept, everyone)
        return Reweighting(models, kept, population / population.sum(), model, nested)

    def passages(self, plan: Plan, mean: Mean, events: Sequence[str]) -> list[Passage]:
        """Take the units through the stages, fitting a propensity for each step."""
        units = self.units
        seen, ended = np.ones(len(units), dtype=bool), np.zeros(len(units), dtype=bool)
        passages = []
        for stage in plan.stages:
            for event in set(events).intersection(stage.covariates):
                ended = ended | (seen & (units.values[event] == 1))
            seen = seen & ~ended
            units.require(stage.covariates, seen)
            chances = []
            for step in stage.steps:
                units.require([step.node], seen)
                chances.append(self._chance(step, mean.do.get(step.node, "1"), seen))
                if step.is_indicator:
                    seen = seen & chances[-1].follows
            passages.append(Passage(stage, chances, ended, seen))
        units.require([mean.outcome, *mean.given], seen)
        return passages

    def _chance(self, step: Step, text: str, at_risk: Bools) -> Chance:
        units, node = self.units, step.node
        values, value = units.values[node], units.code(node, text)
        levels = np.array([0, 1]) if step.is_indicator else self.models.levels.get(node)
        reach = self._reach(node, value, at_risk) if levels is None else 0.0
        follows = np.abs(values - value) <= reach
        if not (follows & at_risk).any():
            taken = units.labels.get(node) or [f"{v:g}" for v in np.unique(values[at_risk])]
            raise InputError(f"{units.source}: no row has {node}={text}. It takes {brief(taken)}.")
        # Both values of a binary treatment share one model.
        sign = -1 if levels is not None and len(levels) == 2 and value == levels[0] else 1
        target = 1.0 * (follows if sign > 0 else ~follows)
        learner = self.learners.propensity
        model = self.models.fit(learner, "Classifier", step.predictors, target, at_risk)
        probability = model.predicted if sign > 0 else 1 - model.predicted
        probability = np.where(at_risk, probability, 1)
        return Chance(step, at_risk, follows | ~at_risk, probability, model, sign, reach)

    def _reach(self, node: str, value: float, at_risk: Bools) -> float:
        """The half-width of the window that holds the n^(3/4) units nearest to a value.

        The window shrinks faster than the n^(4/5) of the least squared error, so that its bias is
        small beside the interval. It corrects an outcome model that is read at the value itself.
        """
        values = self.units.values[node]
        low, high = values[at_risk].min(), values[at_risk].max()
        if not low <= value <= high:
            raise InputError(
                f"{self.units.source}: {node} runs from {low:g} to {high:g}, so the data say"
                f" nothing about {value:g}."
            )
        return float(np.quantile(np.abs(values[at_risk] - value), at_risk.sum() ** -0.25))

    def overlaps(self, plan: Plan, mean: Mean, passages: Sequence[Passage]) -> list[Overlap]:
        """The propensities of each step, among the units that followed those before."""
        found = [self.reweighting.overlap(plan)] if self.reweighting else []
        following = np.ones(len(self.units), dtype=bool)
        for chance in (chance for passage in passages for chance in passage.chances):
            node, rows = chance.step.node, following & chance.at_risk
            probability, weight = chance.probability[rows], self.weight[rows]
            if rows.any():
                label = settings({node: mean.do.get(node, "1")})[0]
                scarce = scarce_share(probability, weight)
                found.append(binned(label, probability, chance.follows[rows], weight, scarce))
            following &= chance.follows
        return found


def _stacked(units: Study, external: Study, basis: Sequence[str]) -> Study:
    """The units and then the external rows, whose weights are scaled to the same total."""
    weight = external.weight * units.weight.sum() / external.weight.sum()
    return replace(
        units,
        names=units.names.append(external.names),
        values={node: np.append(units.values[node], external.values[node]) for node in basis},
        weight=np.append(units.weight, weight),
        count=np.append(units.count, external.count),
        cluster=np.append(units.cluster, external.cluster),
    )
