"""A table as the estimators see it: one row a unit, and one column of numbers a node."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data import cells
from causalgcrl.data.layouts import (
    Visits,
    codes_of,
    column_named,
    layout_notes,
    locate,
    named_table,
)
from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.estimation import refuse_unnamed_counts

MAX_UNITS, MAX_LABELS = 5_000_000, 300


@dataclass(frozen=True, slots=True)
class Roles:
    """The columns that are no nodes, and the nodes' columns whose numbers are labels."""

    episode: str | None = None
    time: str | None = None
    cluster: str | None = None
    weights: str | None = None
    counts: str | None = None
    categorical: Collection[str] = ()


@dataclass(frozen=True, eq=False)
class Study:
    """The units of one table. A label is held as its position in `labels`, and a blank as NaN.

    `weight` is a unit's sampling weight times its `count`, the number of equal units that it
    stands for. Units of one `cluster` are not independent.
    """

    source: str
    names: pd.Index
    values: dict[str, Floats]
    labels: dict[str, tuple[str, ...]]
    weight: Floats
    count: Floats
    cluster: Ints
    notes: list[str] = field(default_factory=list)
    meanings: dict[str, Mapping[float, str]] = field(default_factory=dict)
    """The value labels of each node whose column has them."""

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Bools | Ints) -> Study:
        """Some of the units, still in their clusters."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            names=self.names[rows],
            values={node: values[rows] for node, values in self.values.items()},
            weight=self.weight[rows],
            count=self.count[rows],
            cluster=self.cluster[rows],
        )

    def code(self, node: str, text: str) -> float:
        """A value from a query, as the node's column holds it."""
        labels, text = self.labels.get(node, ()), self._stored(node, text)
        if text in labels:
            return labels.index(text)
        number = _numbers((text,))[0]
        if labels and number in _numbers(labels):
            return int(np.argmax(_numbers(labels) == number))
        if labels:
            raise InputError(f"{self.source}: {node} is never {text!r}. {suggest(text, labels)}")
        if not np.isfinite(number):
            raise InputError(f"{self.source}: {node} holds numbers, and {text!r} is not one.")
        return float(number)

    def _stored(self, node: str, text: str) -> str:
        """A value label as its code. Where there are labels, "yes" is whatever they say, not 1."""
        meanings = self.meanings.get(node)
        if not meanings or pd.notna(pd.to_numeric(text, errors="coerce")):
            return text
        codes = [code for code, label in meanings.items() if label.casefold() == text.casefold()]
        if len(codes) != 1:
            known = brief(f"{code:g} ({label})" for code, label in meanings.items())
            raise InputError(f"{self.source}: {text!r} names no one value of {node}: {known}.")
        return f"{codes[0]:.15g}"

    def numbers(self, node: str) -> Floats:
        """A node's values as amounts."""
        if not (labels := self.labels.get(node)):
            return self.values[node]
        if np.isnan(amounts := _numbers(labels)).any():
            raise InputError(
                f"{self.source}: {node} holds labels, which have no mean or order. Ask for the"
                f" chance of one, as in P({node}={labels[-1]})."
            )
        return recoded(self.values[node], amounts)

    def all_one(self, nodes: Iterable[str]) -> Bools:
        """The units in which each of these selection nodes or indicators is 1."""
        kept = np.ones(len(self), dtype=bool)
        for node in nodes:
            kept &= self.values[node] == 1
        return kept

    def matching(self, values: Mapping[str, str]) -> Bools:
        """The units that have these values."""
        found = np.ones(len(self), dtype=bool)
        for node, text in values.items():
            found &= self.values[node] == self.code(node, text)
        return found

    def require(self, nodes: Iterable[str], rows: Bools) -> None:
        """Refuse a blank in these units: leaving them out would be a selection of its own."""
        for node in nodes:
            if (blank := rows & np.isnan(self.values[node])).any():
                raise InputError(
                    f"{self.source}, {self.names.name or 'row'} {self.names[blank.argmax()]}:"
                    f" {node} is blank or has a code such as 99 ({blank.sum():,} in all), and the"
                    " graph does not say why. Give it an indicator of its own under `missing`,"
                    f' as in {{"{node}": seen}}, with edges from what causes the blanks.'
                )


def recoded(codes: Floats, values: Any) -> Floats:
    """The value for each code, with blanks kept."""
    return np.asarray(np.append(values, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)])


@cache
def _numbers(texts: tuple[str, ...]) -> Floats:
    """Each text as a number or a flag, or else NaN."""
    return cells.parse(pd.Series(texts, dtype=cells.TEXT))[0]


def read_studies(
    graph: nx.DiGraph, data: Any, external: Any, roles: Roles, sheet: str | None = None
) -> tuple[Study, Study | None]:
    """The study and the external data, each from a path or a table in memory."""
    table = named_table(data, "the data", sheet)
    others = [] if external is None else [named_table(external, "the external data")]
    for name in (roles.weights, roles.counts):
        if name and not any(name in other for other in others):
            column_named(table.attrs["source"], table, name)
    for name in roles.categorical:
        column_named(table.attrs["source"], table, name)
    study = _study(graph, table, roles)
    return study, _external(graph, others[0], roles, study) if others else None


def _study(graph: nx.DiGraph, table: pd.DataFrame, roles: Roles) -> Study:
    """The study's units, with a column for every measured node, blank where the graph hides it."""
    indicators = _indicators(graph)
    selection = [node for node, marked in graph.nodes(data="selection") if marked]
    measured = [node for node, latent in graph.nodes(data="latent") if not latent]
    study = _units(graph, table, [*measured, *selection], {*selection, *indicators}, roles)
    for node in selection:
        study.values.setdefault(node, np.ones(len(study)))
    study.require(selection, np.ones(len(study), dtype=bool))
    for indicator, hidden in indicators.items():
        _hide(study, indicator, hidden)
    selected = study.all_one(selection)
    if not selected.any():
        raise InputError(f"{study.source}: no row has {brief(selection)} equal to 1.")
    for node in measured if not selected.all() else ():
        if not graph.nodes[node].get("external") and node not in selection:
            study.values[node] = np.where(selected, study.values[node], np.nan)
    if (total := study.count.sum()) > MAX_UNITS:
        raise InputError(f"{study.source}: {total:,.0f} units are over the limit of {MAX_UNITS:,}.")
    if total > len(study):
        study = study.take(np.repeat(np.arange(len(study)), study.count.astype(int)))
        study = replace(study, weight=study.weight / study.count, count=np.ones(len(study)))
    study = study if roles.cluster else replace(study, cluster=_ranks(study))
    if not np.ptp(study.cluster):
        raise InputError(f"{study.source}: an interval needs at least two rows, or two clusters.")
    return study


def _external(graph: nx.DiGraph, table: pd.DataFrame, roles: Roles, study: Study) -> Study:
    """The population's units, with labels coded as in `study`, which gains any that it lacks."""
    nodes = [node for node, marked in graph.nodes(data="external") if marked]
    if not nodes:
        raise InputError("the graph marks no node as `external`, so external data have no use.")
    labelled = [str(node) for node in nodes if node in study.labels]
    external = _units(
        graph, table, nodes, set(), replace(roles, cluster=None, categorical=labelled)
    )
    external.require(nodes, np.ones(len(external), dtype=bool))
    for node in nodes:
        own, known = external.labels.get(node, ()), study.labels.get(node, ())
        if own and not set(own) & set(known):
            theirs = known or np.unique(study.values[node]).tolist()
            found = " against ".join(brief(map(repr, values), 3) for values in (theirs, own))
            raise InputError(f"the two tables share no value of {node}: {found}. Code them alike.")
        if own:
            study.labels[node] = external.labels[node] = both = tuple(dict.fromkeys(known + own))
            external.values[node] = recoded(external.values[node], [*map(both.index, own)])
    return replace(external, cluster=study.cluster.max() + 1 + np.arange(len(external)))


def _indicators(graph: nx.DiGraph) -> dict[str, list[str]]:
    """Each indicator, with the nodes that it hides."""
    found: dict[str, list[str]] = {}
    for node, indicator in graph.nodes(data="missing"):
        if indicator:
            found.setdefault(indicator, []).append(node)
    return found


def _units(
    graph: nx.DiGraph, table: pd.DataFrame, nodes: Sequence[str], flags: set[str], roles: Roles
) -> Study:
    """Gather the nodes' cells by unit. Only `flags`, which hold 0 and 1, may lack a column."""
    source = table.attrs["source"]
    places = locate(graph, table, nodes, flags)
    if absent := [node for node in nodes if node not in places and node not in flags]:
        raise InputError(
            f"{source}: no column for the node {brief(absent)}. If it was not measured, list it"
            f" under `latent` in the graph. {suggest(str(absent[0]), table.columns)}"
        )
    steps = {place.step for place in places.values()} - {None}
    visits = None
    if steps or roles.episode:
        visits = Visits(source, table, roles.episode, roles.time, timed=bool(steps))
        if steps - set(range(visits.step.max() + 1)):
            raise InputError(
                f"{source}: no unit has more than {visits.step.max()} steps, but the graph has."
                " Lower its horizon."
            )

    def by_unit(name: str, values: Floats, step: int | None = None) -> Floats:
        return visits.at(table[name], values, step) if visits else values

    remarks: list[str] = []

    @cache
    def parsed(name: str, flag: bool, labelled: bool) -> tuple[Floats, tuple[str, ...]]:
        if flag:
            return cells.flags(source, table[name]), ()
        column, names = _variable(source, table[name], labelled)
        if names:
            remarks.extend(cells.look_alike(name, names))
        else:
            column, found = cells.without_codes(name, column)
            remarks.extend(found)
        return column, names

    def amounts(name: str | None, whole: bool) -> Floats:
        if name not in table:
            return np.ones(len(visits.names if visits else table))
        values = cells.numbers(source, table[name])
        if (bad := ~np.isfinite(values) | (values < 0) | (whole & (values % 1 > 0))).any():
            kind = "whole number" if whole else "number"
            raise cells.refuse(source, table[name], bad, f"is not a {kind} of 0 or more.")
        return by_unit(str(name), values)

    values, labels = {}, {}
    categorical = {*roles.categorical, *table.attrs.get("categorical", ())}
    for node, (name, step, _) in places.items():
        column, names = parsed(name, node in flags, bool({name, str(node)} & categorical))
        values[node] = by_unit(name, column, step)
        if names:
            labels[node] = names
    if not visits and roles.counts not in table and roles.weights not in table:
        refuse_unnamed_counts(source, table, [place.column for place in places.values()])
    count = amounts(roles.counts, whole=True)
    weight = count * amounts(roles.weights, whole=False)
    if not weight.any():
        raise InputError(f"{source}: no row has a weight above 0.")
    cluster = np.zeros(len(weight), dtype=int)
    if roles.cluster:
        codes, _ = codes_of(source, column_named(source, table, roles.cluster))
        cluster = by_unit(roles.cluster, codes.astype(float)).astype(int)
    notes = layout_notes(table, places, visits) + remarks
    units = visits.names if visits else table.index
    known = table.attrs.get("value_labels", {})
    meanings = {node: known[name] for node, (name, *_) in places.items() if name in known}
    study = Study(source, units, values, labels, weight, count, cluster, notes, meanings)
    return study.take(weight > 0)


def _variable(source: str, column: pd.Series, labelled: bool) -> tuple[Floats, tuple[str, ...]]:
    if column.dtype.kind in "mM":
        raise InputError(
            f"{source}: {column.name} holds dates. Give them as numbers, such as days."
        )
    values, labels = cells.variable(source, column, labelled, None)
    if np.isinf(values).any():
        raise cells.refuse(source, column, np.isinf(values), "is not finite. Correct it.")
    if len(labels) > MAX_LABELS:
        raise InputError(f"{source}: {column.name} has over {MAX_LABELS} labels. Group them.")
    return values, labels


def _hide(study: Study, indicator: str, hidden: list[str]) -> None:
    """Blank what the indicator hides. Where it has no value, the blanks give it one."""
    filled = np.any([~np.isnan(study.values[node]) for node in hidden], axis=0)
    stated = study.values.get(indicator, np.full(len(study), np.nan))
    seen = study.values[indicator] = np.where(np.isnan(stated), filled, stated)
    if filled.any() and not (filled & (seen == 1)).any():
        raise InputError(
            f"{study.source}: {indicator} is 0 wherever {brief(hidden)} has a value. An indicator"
            " is 1 where the value was seen: flip it, or remove the column and let the blanks say."
        )
    if unread := np.count_nonzero(filled & (seen == 0)):
        study.notes.append(
            f"{brief(hidden)} is not read in {unread:,} rows where {indicator} is 0."
        )
    for node in hidden:
        study.values[node] = np.where(seen == 1, study.values[node], np.nan)


def _ranks(study: Study) -> Ints:
    """Number the units by their contents, so that folds do not depend on row order or units."""
    key = np.zeros(len(study))
    for position, node in enumerate(sorted(study.values, key=str)):
        values = study.values[node]
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if high > low:
            key += np.nan_to_num((values - low) / (high - low), nan=-1) * np.exp(np.sin(position))
    ranks = np.empty(len(study), dtype=int)
    ranks[np.argsort(key)] = np.arange(len(study))
    return ranks
