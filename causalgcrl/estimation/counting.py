"""Means from any other formula that the checker finds, by counting, with a bootstrap interval."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalgcrl.arrays import Floats
from causalgcrl.errors import InputError, brief
from causalgcrl.estimation.bounds import Range, contrast_bounds
from causalgcrl.estimation.contrasts import Contrast, Mean
from causalgcrl.estimation.nuisances import MOST_LEVELS
from causalgcrl.estimation.study import Study
from causalgcrl.estimation.weighting import outcome_values
from causalgcrl.graph.estimation import MAX_LEVELS, Evaluation, Sample, empty_strata, needed_columns
from causalgcrl.graph.identifying.estimand import Estimand
from causalgcrl.intervals import Estimate

RESAMPLES = 500


def counted(
    contrast: Contrast,
    estimands: Sequence[Estimand],
    study: Study,
    external: Study | None,
    limits: Sequence[Range],
    seed: int,
) -> tuple[Estimate, list[Estimate]]:
    """The contrast and each of its means, with percentile intervals from resampled clusters."""
    diagram = estimands[0].diagram
    pairs = list(zip(contrast.means, estimands, strict=True))
    needs: dict[bool, set[int]] = {}
    for mean, estimand in pairs:
        axes = [diagram.number[node] for node in mean.query.variables]
        for key, nodes in needed_columns(estimand, axes).items():
            needs.setdefault(key, set()).update(nodes)
    selected = study.all_one(diagram.named(diagram.selection))
    if False in needs and not external and selected.all():
        columns = brief(diagram.named(sorted(needs[False])))
        raise InputError(f"the formula needs population data on {columns}. Pass it as external.")
    sources = {True: study.take(selected), False: external or study}
    levels = {}
    for node in set().union(*needs.values()):
        name = diagram.names[node]
        levels[node] = discrete_levels(name, [sources[key] for key in needs if node in needs[key]])
        if node in diagram.indicators:
            levels[node] = np.array([0.0, 1.0])
    for key, nodes in needs.items():
        for node in nodes:
            hiders = diagram.named(diagram.indicators_of([node])) if key else []
            sources[key].require([diagram.names[node]], sources[key].all_one(hiders))
    samples = {
        key: _sample(sources[key], {n: (diagram.names[n], levels[n]) for n in sorted(nodes)})
        for key, nodes in needs.items()
    }
    lengths = {node: len(values) for node, values in levels.items()}
    weighings = [_weighing(study, mean, levels, diagram.number) for mean in contrast.means]

    def means(evaluation: Evaluation) -> list[float]:
        found = []
        for (mean, estimand), (outcome, cell) in zip(pairs, weighings, strict=True):
            axes = [diagram.number[node] for node in mean.query.variables]
            table = evaluation.answer(estimand, axes).reshape([lengths[axis] for axis in axes])
            found.append(float(outcome @ np.moveaxis(table, 0, -1)[tuple(cell)]))
        return found

    point = means(evaluation := Evaluation(samples, lengths))
    if np.isnan(point).any():
        shown = {n: spelled(study, diagram.names[n], values) for n, values in levels.items()}
        strata = brief(empty_strata(evaluation, estimands[0], shown), 3)
        raise InputError(f"there is no overlap: {strata}. Merge rare values, or collect more rows.")
    rng = np.random.default_rng(seed)
    redrawn = ({key: s.resampled(rng) for key, s in samples.items()} for _ in range(RESAMPLES))
    draws = np.array([means(Evaluation(draw, lengths)) for draw in redrawn])
    # A resample that empties a stratum could have given any mean.
    ranges = np.where(np.isnan(draws)[..., None], limits, draws[..., None])
    whole = np.array([contrast_bounds(contrast.operator, draw.tolist()) for draw in ranges])
    value = contrast_bounds(contrast.operator, [(x, x) for x in point])[1]
    return _percentiles(value, whole), [_percentiles(x, ranges[:, i]) for i, x in enumerate(point)]


def _percentiles(value: float, ranges: Floats) -> Estimate:
    low = np.quantile(ranges[:, 0], 0.025, method="lower")
    high = np.quantile(ranges[:, 1], 0.975, method="higher")
    return Estimate(value, float(low), float(high))


def discrete_levels(node: str, studies: Iterable[Study]) -> Floats:
    """The values that a node takes, which must be few enough to count."""
    values: Floats = np.unique(np.concatenate([study.values[node] for study in studies]))
    values = values[~np.isnan(values)]
    if not len(values):
        raise InputError(f"no row has a value of {node}.")
    if len(values) > (MOST_LEVELS if (values % 1).any() else MAX_LEVELS):
        raise InputError(
            f"this formula is evaluated by counting, so {node} must be discrete, but it has"
            f" {len(values):,} values. Group them into a few bins."
        )
    return values


def spelled(study: Study, node: str, values: Floats) -> pd.Index:
    """The values as a query would write them."""
    labels = study.labels.get(node)
    return pd.Index([labels[int(value)] if labels else f"{value:.15g}" for value in values])


def _sample(study: Study, columns: dict[int, tuple[str, Floats]]) -> Sample:
    """The distinct rows, kept apart by cluster if any cluster has several."""
    # No term counts a hidden value, so the last level can stand in for it.
    codes = [np.searchsorted(levels[:-1], study.values[name]) for name, levels in columns.values()]
    clustered = np.bincount(study.cluster).max() > 1
    cluster = np.unique(study.cluster * clustered, return_inverse=True)[1]
    counts = pd.Series(study.count).groupby([*codes, cluster, study.weight / study.count]).sum()
    *codes, cluster, weight = counts.index.to_frame().to_numpy().T
    by_node = {node: own.astype(int) for node, own in zip(columns, codes, strict=True)}
    return Sample(by_node, weight, counts.to_numpy(), cluster.astype(int) if clustered else None)


def _weighing(
    study: Study, mean: Mean, levels: dict[int, Floats], number: dict[str, int]
) -> tuple[Floats, list[int]]:
    """What each level of the outcome counts as, and the position of each value in the query."""
    cell = []
    for node, text in (mean.do | mean.given).items():
        if not len(found := np.flatnonzero(levels[number[node]] == study.code(node, text))):
            raise InputError(f"{study.source}: no row has {node}={text}.")
        cell.append(int(found[0]))
    each_level = replace(study, values={mean.outcome: levels[number[mean.outcome]]})
    return outcome_values(each_level, mean), cell
