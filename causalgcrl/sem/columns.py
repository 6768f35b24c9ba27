"""Find each measured node's values in a table, and refuse rows that would bias a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from causalgcrl.data.reading import read_table
from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.names import clip, node_at, variable_and_step
from causalgcrl.graph.reading.building import roles_of
from causalgcrl.graph.separation import Dag


def node_values(
    graph: nx.DiGraph, data: Any, episode: str | None, time: str | None, sheet: str | None
) -> pd.DataFrame:
    """A row for each unit and a column for each measured node, with NaN where it was not seen."""
    if isinstance(data, pd.DataFrame | Mapping):
        table = pd.DataFrame(data)
    else:
        table = read_table(data, sheet=sheet)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"two columns are called {name!r}. Rename one.")
    measured = [node for node, latent in graph.nodes(data="latent") if not latent]
    wide = {node: _column(table, _wide_names(node)) for node in measured}
    timed = [node for node in measured if variable_and_step(node)[1] is not None]
    if episode or time or (timed and all(wide[node] is None for node in timed)):
        found = _from_long(graph, table, measured, episode, time)
    else:
        _refuse_unclear_columns(wide, table)
        found = {node: _numbers(table[name]) for node, name in wide.items() if name is not None}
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
    return values


def idle_indicators(graph: nx.DiGraph) -> set[str]:
    """The indicators that cause nothing but other indicators, and so need no equation."""
    indicators = {
        indicator for _, indicator in graph.nodes(data="missing") if indicator is not None
    }
    return indicators - Dag.of(graph).ancestors(set(graph) - indicators)


def _wide_names(node: str) -> list[str]:
    variable, step = variable_and_step(node)
    return [node] if step is None else [node, *(f"{variable}{s}{step}" for s in ("_", "", "."))]


def _column(table: pd.DataFrame, names: Iterable[object]) -> Any:
    """The first of these names that is a column, or else is one in another letter case."""
    names = list(names)
    for name in names:
        if name in table.columns:
            return name
    folded = {str(name).casefold() for name in names}
    matches = [column for column in table.columns.tolist() if str(column).casefold() in folded]
    return matches[0] if len(matches) == 1 else None


def _refuse_unclear_columns(columns: Mapping[str, object], table: pd.DataFrame) -> None:
    cure = "Name each column as its node is named."
    owners: dict[object, str] = {}
    for node, name in columns.items():
        variable, step = variable_and_step(node)
        if step == 1 and name != node and (before := node_at(variable, 0)) not in columns:
            zeroth = _column(table, _wide_names(before))
            if zeroth is not None:
                raise InputError(f"steps count from 1, so {node} could be {zeroth!r}. {cure}")
        if name is not None and (other := owners.setdefault(name, node)) != node:
            raise InputError(f"column {name!r} could be {other} or {node}. {cure}")


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if (bad := column.notna() & ~np.isfinite(numbers)).any() or column.dtype.kind in "mM":
        row = int(bad.argmax())
        raise InputError(
            f"column {column.name!r} holds {clip(column.iloc[row])} in row {column.index[row]}. A"
            " linear model needs finite numbers: code each category as a column of 0 and 1."
        )
    return numbers.reset_index(drop=True)


def _from_long(
    graph: nx.DiGraph, table: pd.DataFrame, nodes: list[str], episode: str | None, time: str | None
) -> dict[str, pd.Series]:
    """The nodes of a table with a row for each step. Its earliest time is step 1."""
    units, labels = pd.factorize(_key(table, "episode", episode, ["episode", "id"]))
    steps, times = pd.factorize(_numbers(_key(table, "time", time, ["step", "time", "t"])), True)
    if len(times) != (last := max(variable_and_step(node)[1] or 0 for node in graph)):
        cure = "Match them with --horizon, or drop steps from the table."
        raise InputError(f"the table has {len(times):,} times and the graph {last:,} steps. {cure}")
    if (repeated := pd.Series(units * last + steps).duplicated()).any():
        row = table.index[repeated.argmax()]
        raise InputError(f"row {row} repeats an earlier row's episode and time. Keep one.")
    roles = {names[0]: role for role, names in roles_of(graph).items() if len(names) == 1}
    grids, found = {}, {}
    for node in nodes:
        variable, step = variable_and_step(node)
        role = roles.get(variable, variable)
        if (name := _column(table, [variable, f"{role}.{variable}", role])) is None:
            continue
        if name not in grids:
            grids[name] = np.full((len(labels), last), np.nan)
            grids[name][units, steps] = _numbers(table[name])
        if step is not None:
            found[node] = pd.Series(grids[name][:, step - 1])
            continue
        found[node] = pd.Series(np.fmin.reduce(grids[name], axis=1))
        if (found[node] < np.fmax.reduce(grids[name], axis=1)).any():
            raise InputError(f"column {name!r} changes within an episode. Write it as {node}[t].")
    return found


def _key(table: pd.DataFrame, role: str, name: str | None, usual: list[str]) -> pd.Series:
    if (found := _column(table, [name] if name else usual)) is None:
        if name:
            raise InputError(f"the table has no column {name!r}. {suggest(name, table.columns)}")
        raise InputError(
            f"the table has neither a column for each step, such as S[1] or S_1, nor one for the"
            f" {role}. Name that with --{role}."
        )
    if (blank := table[found].isna()).any():
        raise InputError(f"column {found!r} is blank in row {blank.idxmax()}. Fill it in.")
    return table[found]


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
