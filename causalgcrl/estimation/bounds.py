"""What the data allow a mean to be, when no formula gives it.

Without assumptions, a unit whose outcome under the query is unknown may have any outcome in the
range [1]_. Steps that the graph shows to be unbiased are undone by their weights first, which
leaves fewer unknown. A limit Γ on each remaining bias narrows the bounds further.

References
----------
.. [1] Manski (1990). Nonparametric bounds on treatment effects. American Economic Review.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import networkx as nx
import numpy as np

from causalgcrl.arrays import Bools, Floats
from causalgcrl.estimation.contrasts import Mean
from causalgcrl.estimation.plans import Plan
from causalgcrl.estimation.sensitivity import confounding_weights, mean_bounds
from causalgcrl.estimation.study import Study
from causalgcrl.estimation.weighting import Cohort, Passage, outcome_values
from causalgcrl.graph.separation import Dag

Range = tuple[float, float]


def following(
    graph: nx.DiGraph, study: Study, mean: Mean, events: Sequence[str], reach: Mapping[str, float]
) -> Bools:
    """The units that had each treatment, to within its `reach`, or an event before it was due."""
    dag = Dag.of(graph)
    acting = dag.cut(into=set(mean.do)).ancestors([mean.outcome, *mean.given])
    follows = np.ones(len(study), dtype=bool)
    for node in acting.intersection(mean.do):
        excused = [study.values[event] == 1 for event in dag.ancestors([node]) & set(events)]
        distance = np.abs(study.values[node] - study.code(node, mean.do[node]))
        follows &= np.any([distance <= reach.get(node, 0), *excused], axis=0)
    return follows


def free_bounds(
    graph: nx.DiGraph, study: Study, mean: Mean, events: Sequence[str], limits: Range, kept: float
) -> Range:
    """The bounds that assume nothing. The table holds the share `kept` of the population."""
    outcome, follows = outcome_values(study, mean), following(graph, study, mean, events, {})
    known = follows & study.matching(mean.given) & ~np.isnan(outcome)
    # Any unit that is not known to lie outside the subgroup might lie in it.
    possible, moved = np.ones(len(study), dtype=bool), Dag.of(graph).descendants(mean.do)
    for node, text in mean.given.items():
        other = ~study.matching({node: text}) & ~np.isnan(study.values[node])
        possible &= ~(other & follows) if node in moved else ~other
    share = kept * study.weight / study.weight.sum()
    if not (total := share[possible].sum() + 1 - kept):
        return limits
    return _filled(outcome[known], share[known] / total, limits)


def adjusted_bounds(
    cohort: Cohort, passages: Sequence[Passage], outcome: Floats, limits: Range
) -> Range:
    """The bounds when only the units that leave at a biased step count as unknown."""
    share = cohort.weight
    for chance in (chance for passage in passages for chance in passage.chances):
        total, share = share.sum(), share * chance.follows
        if not chance.step.leaks and share.any():
            share = share / chance.probability
            share *= total / share.sum()
    return _filled(outcome[share > 0], share[share > 0], limits)


def gamma_bounds(
    plan: Plan, cohort: Cohort, passages: Sequence[Passage], outcome: Floats
) -> Callable[[float], Range] | None:
    """The bounds as a function of Γ, or None if no unit follows the query.

    Where being kept or seen is biased, a unit's weight may be multiplied by 1 to Γ. Where a
    treatment is, its odds may be multiplied or divided by Γ. Propensities that were fitted to a
    biased sample may be off by as much again.
    """
    chances = [chance for passage in passages for chance in passage.chances]
    follows = np.all([np.ones(len(outcome), dtype=bool), *(c.follows for c in chances)], axis=0)
    rows = np.flatnonzero(follows)[np.argsort(outcome[follows])]

    def bounds(gamma: float) -> Range:
        lower = np.log(cohort.weight[rows])
        upper = lower + plan.keeping_leaks * np.log(gamma)
        for step, at_risk, _, probability, *_ in chances:
            doubts = step.leaks and not step.is_indicator, plan.keeping_leaks and step.predictors
            least, most = confounding_weights(probability[rows], gamma ** sum(map(bool, doubts)))
            if step.leaks and step.is_indicator:
                most = most * gamma ** at_risk[rows]
            lower, upper = lower + np.log(least), upper + np.log(most)
        # Over many steps the products would overflow, and only their ratios matter.
        top = upper.max()
        low, high = mean_bounds(outcome[rows], np.exp(lower - top), np.exp(upper - top))
        return float(low), float(high)

    return bounds if len(rows) else None


def narrowed(outer: Range, inner: Range) -> Range:
    """The inner bounds, moved inside the outer ones where sampling error left them outside."""
    low, high = np.clip(inner, *outer)
    return float(low), float(high)


def contrast_bounds(operator: str, bounds: Sequence[Range]) -> Range:
    """The bounds on a difference or a ratio, from those on its terms."""
    if not operator:
        return bounds[0]
    (low, high), (least, most) = bounds
    if operator == "-":
        return low - most, high - least
    if least > 0 or most < 0:
        corners = [low / least, low / most, high / least, high / most]
        return min(corners), max(corners)
    return (low / most if least == 0 and low >= 0 and most else -np.inf), np.inf


def _filled(outcome: Floats, share: Floats, limits: Range) -> Range:
    """The mean when the share that is not accounted for lies at either limit."""
    known, unknown = float(share @ outcome), max(1 - float(share.sum()), 0.0)
    return known + unknown * limits[0], known + unknown * limits[1]
