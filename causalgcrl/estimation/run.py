"""From a graph, a query and a table to an effect, or to bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.errors import InputError
from causalgcrl.estimation.bounds import Range, contrast_bounds, free_bounds
from causalgcrl.estimation.contrasts import Contrast, Mean, parse_contrast
from causalgcrl.estimation.counting import counted, discrete_levels, spelled
from causalgcrl.estimation.effect import Effect, MeanEstimate
from causalgcrl.estimation.inference import Linearized, contrast_interval
from causalgcrl.estimation.nuisances import Learners
from causalgcrl.estimation.overlap import Overlap, effective_size, overlap_warnings
from causalgcrl.estimation.sensitivity import LARGEST_GAMMA, crossing_gamma
from causalgcrl.estimation.study import Roles, read_studies
from causalgcrl.estimation.terms import Setting, Term
from causalgcrl.graph.queries import parse_query
from causalgcrl.graph.reading.converting import as_graph
from causalgcrl.graph.verdicts.deciding import Verdict
from causalgcrl.intervals import Estimate


def estimate(
    graph: Any,
    query: str,
    data: Any,
    *,
    external: Any = None,
    episode: str | None = None,
    time: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    counts: str | None = None,
    categorical: str | Sequence[str] | None = None,
    sheet: str | None = None,
    learner: Any = "auto",
    propensity_learner: Any = None,
    folds: int = 5,
    seed: int = 0,
    gamma: float | None = None,
    kept: float | None = None,
    outcome_range: tuple[float, float] | None = None,
) -> Effect:
    """Estimate a mean, a difference or a ratio from a study, or bound it if the graph forbids that.

    Parameters
    ----------
    graph : networkx.DiGraph or path
        The causal graph, with its `latent`, `selection`, `external` and `missing` marks.
    query : str
        Such as "E[Y | do(X=1)] - E[Y | do(X=0)]" or "P(Y > 5 | do(A[t]=1), sex=f)".
    data : path or DataFrame
        The study, wide or long, with a column for every node that is not latent.
    external : path or DataFrame, optional
        A sample or a census of the whole population, with the external nodes' columns.
    episode, time : str, optional
        In a long table, the columns that say whose row it is, and of when.
    cluster : str, optional
        The column that groups units which are not independent.
    weights, counts : str, optional
        The columns of a row's sampling weight, and of how many equal rows it stands for. Each
        applies to the tables that have it.
    categorical : str or sequence of str
        Columns whose numbers are labels.
    sheet : str, optional
        Which sheet of a workbook holds the study.
    learner : str or estimator
        What fits the outcome: a name in `causalgcrl.learners.LEARNERS`, or a scikit-learn
        regressor. "auto" takes, for each model, the simplest of a GLM, a GAM, a GAM with
        interactions and boosting that predicts held-out rows about as well as the best.
    propensity_learner : str or estimator, optional
        What fits the propensities: a name or a classifier. By default `learner`, if that is a name.
    folds : int
        How many folds the models are cross-fitted on.
    seed : int
        Seeds the folds and the learners.
    gamma : float, optional
        For bounds: how many times what is hidden may change a unit's chance of being kept or seen,
        or its odds of a treatment.
    kept : float, optional
        For bounds: the share of the population that was selected.
    outcome_range : (float, float), optional
        For bounds: the least and greatest possible outcome. By default, those in the data.

    Returns
    -------
    Effect
        Its `value` is an estimate with a 95% interval if the query is proved recoverable. If not,
        `value` is None, and `bounds` holds what the data allow.
    """
    if seed < 0:
        raise InputError("seed must be 0 or more.")
    _check_limits(gamma, kept)
    if outcome_range is not None and (len(outcome_range) != 2 or np.isinf(outcome_range).any()):
        raise InputError("the outcome's range is two finite numbers, the least and the greatest.")
    learners = Learners.of(learner, propensity_learner, folds, seed)
    graph = as_graph(graph)
    contrast = parse_contrast(graph, str(query))
    if isinstance(categorical, str):
        categorical = [name.strip() for name in categorical.split(",")]
    roles = Roles(episode, time, cluster, weights, counts, categorical or ())
    study, population = read_studies(graph, data, external, roles, sheet)
    setting = Setting(graph, study, population, learners, kept, outcome_range)
    terms: list[Term] = []
    for mean in contrast.means:
        terms.append(Term(setting, mean, *terms))
    if all(term.plan for term in terms):
        effect = _doubly_robust(contrast, terms)
    elif all(term.plan or term.checked.verdict is Verdict.RECOVERABLE for term in terms):
        effect = _counted(contrast, terms)
    else:
        effect = _bounded(contrast, terms, gamma)
    notes = [*study.notes, *(population.notes if population else ()), *effect.notes]
    if effect.value and (gamma or kept or outcome_range):
        notes.append(
            "The graph leaves no hidden bias, so there are no bounds to narrow. To doubt it, add"
            " the edge that you fear, such as treatment <-> outcome."
        )
    plans = [term.plan for term in terms if term.plan]
    if (
        population
        and len(plans) == len(terms)
        and not any(p.to_external and p.basis for p in plans)
    ):
        notes.append(
            "The graph shows that the external data are not needed, and they were not used."
        )
    if any(plan.weighted_fits and plan.basis and plan.stages for plan in plans):
        notes.append("The model of which rows are kept must be right: no other makes up for it.")
    overlaps = _overlaps(terms)
    carried = {str(term.mean): term.weight for term in terms if term.weight is not None}
    crude = [found for term in terms if (found := term.crude())]
    return replace(
        effect,
        crude=_interval(contrast, terms, crude) if len(crude) == len(terms) else None,
        overlap=overlaps,
        warnings=tuple(overlap_warnings(overlaps, carried)),
        notes=tuple(dict.fromkeys(notes)),
    )


def bound_cells(
    graph: Any,
    query: Any,
    data: Any,
    *,
    weights: str | None = None,
    counts: str | None = None,
    gamma: float | None = None,
    kept: float | None = None,
) -> pd.DataFrame:
    """The bounds on every probability of a query such as "P(Y | do(X))".

    Parameters
    ----------
    graph : networkx.DiGraph or path
        The causal graph.
    query : str or Query
        A query without values, about one discrete outcome.
    data : path or DataFrame
        The study. If it has the selection node's column, with rows where that is 0, they give the
        share of rows that were kept.
    weights, counts : str, optional
        As for `estimate`.
    gamma, kept : float, optional
        As for `estimate`. Without them the bounds assume nothing.

    Returns
    -------
    DataFrame
        A row for each combination of the query's variables, with `low` and `high`.
    """
    _check_limits(gamma, kept)
    graph = as_graph(graph)
    asked = parse_query(graph, query)
    study, _ = read_studies(graph, data, None, Roles(weights=weights, counts=counts))
    setting = Setting(graph, study, None, Learners(), kept, None)
    levels = [spelled(study, node, discrete_levels(node, [study])) for node in asked.variables]
    if len(asked.outcome) > 1 or np.prod([len(values) for values in levels], dtype=float) > 1_000:
        raise InputError(f"bounds on {asked} need one outcome, and at most 1,000 cells in all.")
    rows = []
    latest: dict[tuple[str, ...], Term] = {}
    for cell in product(*levels):
        value = dict(zip(asked.variables, cell, strict=True))
        do, given = ({node: value[node] for node in part} for part in (asked.do, asked.given))
        mean = Mean(asked.outcome[0], ("=", cell[0]), do, given)
        if gamma or kept:
            # The cells of one subgroup share their fitted models.
            subgroup = tuple(given.values())
            latest[subgroup] = Term(setting, mean, latest.get(subgroup))
            widest, curve = latest[subgroup].bounds()
            bounds = curve(gamma) if curve and gamma else widest
        else:
            bounds = free_bounds(graph, study, mean, [], (0.0, 1.0), setting.share_in_table)
        rows.append((*cell, *bounds))
    return pd.DataFrame(rows, columns=[*asked.variables, "low", "high"])


def _check_limits(gamma: float | None, kept: float | None) -> None:
    if gamma is not None and not 1 <= gamma <= LARGEST_GAMMA:
        raise InputError(f"gamma must be from 1, which is no hidden bias, to {LARGEST_GAMMA:,.0f}.")
    if kept is not None and not 0 < kept <= 1:
        raise InputError("kept is a share of the population: above 0, and at most 1.")


def _interval(contrast: Contrast, terms: Sequence[Term], means: Sequence[Linearized]) -> Estimate:
    """The contrast's interval, within what probabilities allow."""
    found = contrast_interval(contrast.operator, means)
    if all(term.is_share for term in terms):
        return found.clip(*contrast_bounds(contrast.operator, [(0, 1)] * len(terms)))
    return found


def _estimated(term: Term) -> tuple[Linearized, MeanEstimate]:
    assert term.plan
    found, weight = term.estimate(term.plan)
    size = effective_size(weight)
    value = _interval(Contrast((term.mean,)), [term], [found])
    return found, MeanEstimate(str(term.mean), value, None, term.plan.formula(term.mean), size)


def _effect(contrast: Contrast, terms: Sequence[Term], **found: Any) -> Effect:
    return Effect(query=str(contrast), units=len(terms[0].study), **found)


def _doubly_robust(contrast: Contrast, terms: Sequence[Term]) -> Effect:
    found, means = zip(*map(_estimated, terms), strict=True)
    value = _interval(contrast, terms, found)
    return _effect(
        contrast,
        terms,
        verdict=Verdict.RECOVERABLE,
        method="doubly robust",
        value=value,
        means=means,
    )


def _counted(contrast: Contrast, terms: Sequence[Term]) -> Effect:
    estimands = [term.checked.estimand for term in terms if term.checked.estimand]
    if len(estimands) < len(terms):
        raise InputError(f"{contrast} is recoverable, but its formula is too long to evaluate.")
    setting, limits = terms[0].setting, [term.limits for term in terms]
    study, seed = terms[0].study, setting.learners.seed
    value, values = counted(contrast, estimands, study, setting.external, limits, seed)
    means = tuple(
        MeanEstimate(str(mean), found, None, f"the mean under {estimand}")
        for mean, found, estimand in zip(contrast.means, values, estimands, strict=True)
    )
    return _effect(
        contrast, terms, verdict=Verdict.RECOVERABLE, method="counting", value=value, means=means
    )


def _bounded(contrast: Contrast, terms: Sequence[Term], gamma: float | None) -> Effect:
    means, widest, curves, fixed = [], [], [], []
    for term in terms:
        curve: Callable[[float], Range] | None = None
        if term.plan:
            found, mean = _estimated(term)
            outer = (found.value, found.value)
        else:
            outer, curve = term.bounds()
            mean = MeanEstimate(str(term.mean), bounds=curve(gamma) if curve and gamma else outer)
        means.append(mean)
        widest.append(outer)
        curves.append(curve)
        fixed.append(not curve and not term.plan)

    def at(limit: float | None) -> Range:
        pairs = zip(curves, widest, strict=True)
        ranges = [curve(limit) if curve and limit else outer for curve, outer in pairs]
        return contrast_bounds(contrast.operator, ranges)

    narrows = not any(fixed)
    open_terms = [term for term in terms if not term.plan]
    verdicts = {term.checked.verdict for term in open_terms}
    return _effect(
        contrast,
        terms,
        verdict=Verdict.UNKNOWN
        if Verdict.NOT_RECOVERABLE not in verdicts
        else Verdict.NOT_RECOVERABLE,
        method="bounds",
        bounds=at(gamma),
        means=tuple(means),
        gamma=gamma if any(curves) else None,
        sign_gamma=crossing_gamma(at, contrast.null)
        if narrows and contrast.null is not None
        else None,
        notes=[note for term in open_terms for note in term.explanations(gamma, narrows)],
    )


def _overlaps(terms: Sequence[Term]) -> tuple[Overlap, ...]:
    """Each step once: as it is in the mean where its overlap is worse."""
    worst: dict[str, Overlap] = {}
    for overlap in (overlap for term in terms for overlap in term.overlaps):
        if overlap.scarce > worst.setdefault(overlap.label, overlap).scarce:
            worst[overlap.label] = overlap
    return tuple(worst.values())
