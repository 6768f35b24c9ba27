"""Find each node's cells in a table that is wide (a row a unit) or long (a row a visit)."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from causalgcrl.arrays import Floats, Ints
from causalgcrl.data import cells
from causalgcrl.data.reading import read_table
from causalgcrl.data.roles import CONVENTIONS
from causalgcrl.data.source import Source
from causalgcrl.data.times import read_times
from causalgcrl.data.wide import visits_of
from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.names import variable_and_step
from causalgcrl.graph.reading.building import roles_of

_USUAL = {
    "episode": "|".join([*CONVENTIONS["episode"], "id|(subject|patient|person)(_?id)?"]),
    "time": "|".join([*CONVENTIONS["time"], "visit|wave"]),
}


class Place(NamedTuple):
    """The column that holds a node and, in a long table, the step whose rows do."""

    column: str
    step: int | None = None
    shifted: bool = False
    """Whether the column's number is one below the node's step."""


def named_table(data: Any, name: str, sheet: str | None = None) -> pd.DataFrame:
    """A path's table, or one in memory, with its `source` in `attrs` and text for headings."""
    if isinstance(data, pd.DataFrame | Mapping):
        table = pd.DataFrame(data).rename(columns=lambda label: str(label).strip())
        table.attrs = dict(getattr(data, "attrs", {}))
        name = table.attrs.get("source", name)
    else:
        table, name = read_table(data, sheet=sheet), str(data)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{name}: two columns are called {twice!r}. Rename one.")
    if table.empty:
        raise InputError(f"{name} has no rows of data.")
    table.attrs["source"] = name
    return table


def locate(
    graph: nx.DiGraph, table: pd.DataFrame, nodes: Sequence[str], optional: Collection[str]
) -> dict[str, Place]:
    """The place of each node that has one.

    `L[2]` is a column such as `L_2` or `L2`, or else the second step of the column `L`.
    Columns numbered from 0 stand for the steps from 1, if there is one for each step. Failing
    that, a node that is not `optional` may go by another letter case or, if it has a step, by its
    role, as in `state.S` or `reward`.
    """
    source = table.attrs["source"]
    places = {node: Place(str(node)) for node in nodes if str(node) in table}
    spare = set(table) - {place.column for place in places.values()}
    steps: dict[str, dict[int, str]] = {}
    for node in nodes:
        variable, step = variable_and_step(node)
        if step is not None and node not in places:
            steps.setdefault(variable, {})[step] = node
    partial = []
    for variable, wanted in steps.items():
        numbered = visits_of(sorted(spare), variable)
        if variable in spare and not (wanted.keys() <= numbered.keys()):
            places |= {node: Place(variable, step) for step, node in wanted.items()}
            continue
        shift = int(0 in numbered and 0 not in wanted)
        if shift and max(wanted) in numbered:
            raise InputError(
                f"{source}: {variable}[1] could be {numbered[0]} or the next column, as the table"
                f" has more steps of {variable} than the graph. Remove the columns not meant, or"
                " name the nodes as the columns."
            )
        found = (step for step in wanted if step - shift in numbered)
        places |= {wanted[step]: Place(numbered[step - shift], None, bool(shift)) for step in found}
        if not shift and 0 < len(numbered.keys() & wanted) < len(wanted):
            partial.append(variable)
    if partial and any(place.shifted for place in places.values()):
        raise InputError(
            f"{source}: some columns are numbered from 0, so it is unclear which steps those of"
            f" {brief(partial)} are. Give it a column for every step."
        )
    spare -= {place.column for place in places.values()}
    absent = [node for node in nodes if node not in places and node not in optional]
    return places | _by_other_names(graph, spare, absent)


def _by_other_names(graph: nx.DiGraph, columns: set[str], nodes: Sequence[str]) -> dict[str, Place]:
    """The nodes whose variable alone fits just one of the columns."""
    roles = {names[0]: role for role, names in roles_of(graph).items() if len(names) == 1}
    steps = {node: variable_and_step(node) for node in nodes}
    fitting = {}
    for variable, timed in {(variable, step is not None) for variable, step in steps.values()}:
        role = roles.get(variable, variable) if timed else variable
        names = {name.casefold() for name in (variable, f"{role}.{variable}", role)}
        fitting[variable] = [column for column in columns if column.casefold() in names]
    claims = Counter(chain.from_iterable(fitting.values()))
    return {
        node: Place(fitting[variable][0], step)
        for node, (variable, step) in steps.items()
        if [claims[column] for column in fitting[variable]] == [1]
    }


def layout_notes(
    table: pd.DataFrame, places: Mapping[str, Place], visits: Visits | None
) -> list[str]:
    """What the reader met, and how the steps were numbered."""
    notes = [*table.attrs.get("notes", ()), *(visits.notes if visits else ())]
    if first := [f"{node} is {place.column}" for node, place in places.items() if place.shifted]:
        notes.append(f"Columns numbered from 0 stand for the steps from 1: {brief(first, 3)}.")
    return notes


def column_named(source: str, table: pd.DataFrame, name: str) -> pd.Series:
    """A column that an option names."""
    if name not in table:
        raise InputError(f"{source}: no column named {name!r}. {suggest(name, table.columns)}")
    return table[name]


def codes_of(source: str, column: pd.Series) -> tuple[Ints, Sequence[object]]:
    """The rows' groups as 0, 1, ..., and their names."""
    codes, names = pd.factorize(column if column.dtype.kind in "iuf" else cells.text(column), True)
    if (codes < 0).any():
        raise cells.refuse(source, column, codes < 0, "is blank. Say which group the row is in.")
    return codes, names


class Visits:
    """The unit and the step of each row of a long table."""

    def __init__(
        self, source: str, table: pd.DataFrame, episode: str | None, time: str | None, timed: bool
    ) -> None:
        self.source = source
        units = _role(source, table, "episode", episode)
        self.unit, names = codes_of(source, units)
        self.names = pd.Index(names, name=units.name)
        self.notes: list[str] = []
        self.step = np.zeros(len(table), dtype=int)
        if timed:
            self.step = self._steps(_role(source, table, "time", time))

    def _steps(self, column: pd.Series) -> Ints:
        """Steps from 1: the times that units share or, if they share none, each unit's visits."""
        times = read_times(Source(self.source, iter(())), column, self.unit)
        if np.isnan(times).any():
            raise cells.refuse(self.source, column, np.isnan(times), "is no time. Fill it in.")
        grid, rank = np.unique(times, return_inverse=True)
        if (again := pd.Series(self.unit * len(grid) + rank).duplicated().to_numpy()).any():
            problem = f"occurs twice for one {self.names.name}. Keep a row for each time."
            raise cells.refuse(self.source, column, again, problem)
        start_together = np.count_nonzero(rank == 0) == len(self.names)
        even = np.allclose(np.diff(grid, 2), 0)
        if len(grid) == np.bincount(self.unit).max() or (even and start_together):
            if (grid != np.arange(1, len(grid) + 1)).any():
                first = column.iloc[np.unique(rank, return_index=True)[1]]
                self.notes.append(f"Steps 1, 2, ... are {column.name} {brief(first, 3)}.")
            return np.asarray(rank + 1)
        self.notes.append(
            f"The times in {column.name} differ between units, so step t is each one's t-th row."
        )
        return np.asarray(pd.Series(times).groupby(self.unit).rank(), dtype=int)

    def at(self, column: pd.Series, values: Floats, step: int | None) -> Floats:
        """A value for each unit: that of one step or, with None, the one that its rows share."""
        rows = ~np.isnan(values) if step is None else self.step == step
        gathered = np.full(len(self.names), np.nan)
        gathered[self.unit[rows]] = values[rows]
        if step is None and (varies := rows & (gathered[self.unit] != values)).any():
            problem = (
                f"differs from another row of the same {self.names.name}. Write the node with a"
                f" step, as {column.name}[t]. If each row is a unit, use cluster, not episode."
            )
            raise cells.refuse(self.source, column, varies, problem)
        return gathered


def _role(source: str, table: pd.DataFrame, role: str, name: str | None) -> pd.Series:
    usual = [column for column in table if re.fullmatch(_USUAL[role], column, re.IGNORECASE)]
    if name is None and len(usual) != 1:
        raise InputError(
            f"{source}: the graph's nodes have steps and the columns do not, so the table is long."
            f" Name its {role} column with {role}= (--{role})."
        )
    return column_named(source, table, name or usual[0])
