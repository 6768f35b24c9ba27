"""The augmented inverse-probability estimate of a plan's mean, with its influence function.

Going back from the outcome, each stage regresses the next one's prediction on its own predictors.
The estimate is the first prediction, plus every stage's residuals averaged with the weights up to
that stage [1]_. It is right if either the regressions or the propensities are. Weights are
normalised, and never trimmed. Reweighting to a population adds one more such stage in front [2]_.

References
----------
.. [1] Bang and Robins (2005). Doubly robust estimation in missing data and causal inference
   models. Biometrics.
.. [2] Dahabreh, Robertson, Steingrimsson, Stuart and Hernán (2020). Extending inferences from a
   randomized trial to a new target population. Statistics in Medicine.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.errors import InputError
from causalgcrl.estimation.contrasts import Mean
from causalgcrl.estimation.nuisances import Nuisance
from causalgcrl.estimation.weighting import Cohort, Passage, Reweighting
from causalgcrl.learners.catalog import Kind


class Regression(NamedTuple):
    """One stage's model, its predictions under the query's setting, and its weighted residuals."""

    model: Nuisance
    setting: dict[str, float]
    predicted: Floats
    weight: Floats
    residual: Floats
    shift: float
    """The residuals' weighted mean, which has been taken off them."""


def stage_weights(cohort: Cohort, passages: Sequence[Passage], mean: Mean) -> list[Floats]:
    """Each unit's inverse-probability weight after each stage, with a mean of 1."""
    weight = np.ones(len(cohort.units))
    weights: list[Floats] = []
    for passage in passages:
        for chance in passage.chances:
            weight = weight * chance.follows / chance.probability
            if np.count_nonzero(weight * chance.at_risk) < 2:
                raise InputError(
                    f"{cohort.units.source}: there is no overlap for {mean}. Fewer than two units"
                    f" have its values as far as {chance.step.node}. Set fewer steps, or values"
                    " that occur together."
                )
            weight /= cohort.weight @ weight
        weights.append(weight)
    return weights


def doubly_robust(
    cohort: Cohort,
    passages: Sequence[Passage],
    weights: Sequence[Floats],
    mean: Mean,
    outcome: Floats,
    basis: Sequence[str],
) -> tuple[float, Floats]:
    """The estimate, and the influence of each unit: of the reweighting's, if there is one."""
    regressions, score = _regress(cohort, passages, weights, mean, outcome)
    for regression in regressions:
        score = score + regression.weight * regression.residual + regression.shift
    if reweighting := cohort.reweighting:
        value, influence, slope = _reweight(cohort, reweighting, basis, score)
        influence[reweighting.kept] += _fitting_terms(cohort, passages, regressions, slope)
        return value, influence
    value = float(cohort.weight @ score)
    influence = cohort.weight * (score - value)
    return value, influence + _fitting_terms(cohort, passages, regressions, cohort.weight)


def _regress(
    cohort: Cohort,
    passages: Sequence[Passage],
    weights: Sequence[Floats],
    mean: Mean,
    outcome: Floats,
) -> tuple[list[Regression], Floats]:
    """The stages' regressions in order, and the first one's prediction of the outcome."""
    learner, target = cohort.learners.outcome, outcome
    regressions: list[Regression] = []
    for (stage, _, ended, seen), weight in zip(passages[::-1], weights[::-1], strict=True):
        binary = isinstance(learner, str) and np.isin(target[seen], (0, 1)).all()
        kind: Kind = "Classifier" if binary else "Regressor"
        model = cohort.models.fit(learner, kind, stage.predictors, target, seen)
        treatments = [step.node for step in stage.steps if not step.is_indicator]
        setting = {node: cohort.units.code(node, mean.do[node]) for node in treatments}
        predicted = model.at(setting) if setting else model.predicted
        residual = np.where(seen, model.residual, 0)
        shift = float(cohort.weight @ (weight * residual))
        regressions.append(Regression(model, setting, predicted, weight, residual - shift, shift))
        target = np.where(ended, outcome, predicted)
    return regressions[::-1], target


def _fitting_terms(
    cohort: Cohort, passages: Sequence[Passage], regressions: Sequence[Regression], slope: Floats
) -> Floats:
    """What fitting the models adds to the influence, given the estimate's slope in each score."""
    influence = np.zeros(len(slope))
    through_target = slope
    for passage, regression in zip(passages, regressions, strict=True):
        model, direct = regression.model, slope * regression.weight
        at_setting = (through_target * ~passage.ended, regression.setting, regression.predicted)
        indirect = model.sensitivity(-direct * passage.seen, at_setting)
        influence += indirect * model.residual
        through_target = (direct + indirect) * passage.seen
        # A heavy unit pulls the weighted mean towards itself. Its residual is restored, as in HC3.
        leverage = np.minimum(cohort.weight * regression.weight, 1 - 1e-12)
        influence += leverage * regression.residual * leverage / (1 - leverage)
    remaining = np.zeros(len(slope))
    for passage, regression in zip(passages[::-1], regressions[::-1], strict=True):
        remaining += slope * regression.weight * regression.residual
        for chance in passage.chances:
            through_chance = -chance.sign * chance.at_risk * remaining / chance.probability
            influence += chance.model.sensitivity(through_chance) * chance.model.residual
    return influence


def _reweight(
    cohort: Cohort, reweighting: Reweighting, basis: Sequence[str], score: Floats
) -> tuple[float, Floats, Floats]:
    """The scores' mean in the population, every row's influence, and the slope in each score."""
    kept, population = reweighting.kept, reweighting.population

    def spread(values: Floats) -> Floats:
        stacked = np.zeros(len(kept))
        stacked[kept] = values
        return stacked

    model = reweighting.models.fit(cohort.learners.outcome, "Regressor", basis, spread(score), kept)
    weight = spread(cohort.weight)
    modelled, shift = population @ model.predicted, weight @ model.residual
    corrections = weight * (model.residual - shift)
    indirect = model.sensitivity(population - weight)
    through_ratio = reweighting.model.sensitivity(corrections * spread(reweighting.log_slope))
    influence = population * (model.predicted - modelled) + corrections / (1 - weight)
    influence += indirect * model.residual + through_ratio * reweighting.model.residual
    return float(modelled + shift), influence, (weight + indirect)[kept]
