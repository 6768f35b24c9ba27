"""Find each measured node's values in a table, and refuse rows that would bias a fit."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from causalgcrl.arrays import Floats
from causalgcrl.data import cells
from causalgcrl.data.layouts import Visits, layout_notes, locate, named_table
from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.names import variable_and_step
from causalgcrl.graph.separation import Dag


def node_values(
    graph: nx.DiGraph, data: Any, episode: str | None, time: str | None, sheet: str | None
) -> pd.DataFrame:
    """A row for each unit and a column for each measured node, with NaN where it was not seen."""
    table = named_table(data, "the table", sheet)
    measured = [node for node, latent in graph.nodes(data="latent") if not latent]
    indicators = {indicator for _, indicator in graph.nodes(data="missing")}
    places = locate(graph, table, measured, indicators)
    steps = [place.step for place in places.values() if place.step]
    visits = None
    if steps or episode:
        visits = Visits(table.attrs["source"], table, episode, time, timed=bool(steps))
        if steps and (times := visits.step.max()) != (last := _last_step(graph)):
            cure = "Match them with --horizon, or drop steps from the table."
            raise InputError(f"the table has {times:,} times and the graph {last:,} steps. {cure}")
    numbers, codes = {}, []
    for name in dict.fromkeys(place.column for place in places.values()):
        numbers[name], notes = cells.without_codes(name, _numbers(table, name))
        codes += notes
    found = {
        node: pd.Series(visits.at(table[name], numbers[name], step) if visits else numbers[name])
        for node, (name, step, _) in places.items()
    }
    for node, indicator in graph.nodes(data="missing"):
        if indicator is not None and node in found:
            seen = found.setdefault(indicator, found[node].notna().astype(float))
            if (found[node].isna() & (seen == 1)).any():
                cure = "An indicator is 1 exactly where its variables are seen."
                raise InputError(f"{node} is blank in rows where {indicator} is 1. {cure}")
            found[node] = found[node].where(seen == 1)
    for node in measured:
        if node not in found:
            raise _no_column(graph, node, table)
    idle = idle_indicators(graph)
    values = pd.DataFrame({node: found[node] for node in measured if node not in idle})
    _refuse_biased_rows(graph, values)
    values.attrs["notes"] = layout_notes(table, places, visits) + codes
    if coded := sorted(numbers.keys() & table.attrs.get("categorical", ())):
        cure = "Code a category that has no order as columns of 0 and 1."
        values.attrs["notes"].append(f"The codes of {brief(coded)} were fitted as amounts. {cure}")
    return values


def idle_indicators(graph: nx.DiGraph) -> set[str]:
    """The indicators that cause nothing but other indicators, and so need no equation."""
    indicators = {
        indicator for _, indicator in graph.nodes(data="missing") if indicator is not None
    }
    return indicators - Dag.of(graph).ancestors(set(graph) - indicators)


def _last_step(graph: nx.DiGraph) -> int:
    return max(variable_and_step(node)[1] or 0 for node in graph)


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    numbers, words = cells.parse(column := table[name])
    if (bad := words | np.isinf(numbers) | (column.dtype.kind in "mM")).any():
        problem = "is not a finite number. Code each category as a column of 0 and 1."
        raise cells.refuse(table.attrs["source"], column, bad, problem)
    return numbers


def _no_column(graph: nx.DiGraph, node: str, table: pd.DataFrame) -> InputError:
    if graph.nodes[node].get("selection"):
        return _selected(node, "has no column")
    cure = suggest(str(node), table.columns)
    return InputError(f"{node} has no column. If it is not measured, mark it latent. {cure}")


def _selected(node: str, sign: str) -> InputError:
    return InputError(
        f"the selection node {node} {sign}, so these are selected rows, whose regressions are"
        f" biased. Fit all rows, with a column for {node}, or see what `estimate` can recover."
    )


def _refuse_biased_rows(graph: nx.DiGraph, values: pd.DataFrame) -> None:
    """A node is regressed on the rows that hold it and its parents. That must not select on it."""
    for node in values:
        if graph.nodes[node].get("selection") and values[node].nunique() < 2:
            raise _selected(node, "never varies")
    gaps = values.isna().sum()
    indicators = {node: graph.nodes[node].get("missing") for node in gaps.index[gaps > 0]}
    for node, indicator in indicators.items():
        if indicator is None:
            raise InputError(
                f"{node} is blank in {gaps[node]:,} of {len(values):,} rows. Say under `missing`"
                " what hides it, or drop those rows if they are blank by pure chance."
            )
        if any(latent for _, latent in graph.nodes(data="latent")):
            raise InputError(f"{node} has gaps, and a model with latent nodes needs whole rows.")
    for node in values if indicators else ():
        parents = set(graph.predecessors(node))
        hiding = {indicators[n] for n in (node, *parents) if n in indicators}
        if node in hiding or not Dag.of(graph).separated([node], hiding - parents, parents):
            raise InputError(
                f"the rows where {brief(sorted(hiding))} is 1 would bias the regression of {node}"
                " on its parents, since being seen depends on it. See what `estimate` can recover."
            )
