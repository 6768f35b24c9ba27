"""Test on a log the independences that a graph implies.

Each node is tested against the earlier nodes of its own and the two steps before, given its
measured parents, wherever those d-separate them. Equal statements are pooled over the steps. The
effect is the largest correlation between the two nodes' residuals (Shah and Peters 2020).
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.auditing.evidence import MIN_DECISIONS, Evidence, encoded
from causalgcrl.auditing.regression import Regression
from causalgcrl.auditing.resampling import jackknife, products, ratio
from causalgcrl.auditing.results import CannotTellError
from causalgcrl.graph.names import node_at, variable_and_step
from causalgcrl.graph.reading.building import roles_of
from causalgcrl.graph.separation import Dag, topological_order
from causalgcrl.intervals import Estimate

if TYPE_CHECKING:
    import networkx as nx

THRESHOLD = 0.10
MAX_STATEMENTS, MAX_NODES, MAX_ROWS = 24, 120, 30_000

Lagged = tuple[str, int | None]
"""A variable, and its step less that of the statement's first node."""


class Statement(NamedTuple):
    node: Lagged
    other: Lagged
    given: tuple[Lagged, ...]

    def __str__(self) -> str:
        def name(variable: str, lag: int | None) -> str:
            return variable if lag is None else f"{variable}[t{f'{lag:+}' if lag else ''}]"

        given = ", ".join(name(*node) for node in self.given)
        return f"{name(*self.node)} ⊥ {name(*self.other)}" + f" | {given}" * bool(given)


def tested(log: Evidence, graph: nx.DiGraph) -> dict[str, Estimate | None]:
    """Each statement's residual correlation, or None where the log is too small to test it."""
    columns = measurements(log, graph)
    horizon = max((variable_and_step(str(node))[1] or 0 for node in graph), default=0)
    steps: dict[Statement, set[int | None]] = {}
    for statement, step in _implied(graph, columns):
        steps.setdefault(statement, set()).add(step)
    return {
        str(statement): _correlation(log, columns, statement, held, horizon)
        for statement, held in islice(steps.items(), MAX_STATEMENTS)
    }


def measurements(log: Evidence, graph: nx.DiGraph) -> dict[str, Floats]:
    """The log's values of each variable: a column of the same name, or else those of its role."""
    data, position = log.data, log.position
    actions = np.full_like(log.row_actions.values, np.nan)
    actions[data.decisions] = log.row_actions.values[data.decisions]
    known = {name: position.values[:, np.equal(position.names, name)] for name in position.names}
    known["reward"] = log.reward.values
    for name, column in zip(data.action_names, data.actions.T, strict=True):
        chosen = np.where(np.isfinite(actions[:, 0]), column, np.nan)
        known[name] = encoded(chosen[:, None], [name], data.categories).values
    by_name = {
        key.casefold(): v for name, v in known.items() for key in (name, name.partition(".")[2])
    }
    roles = roles_of(graph)
    states = position.values[:, np.isin(position.names, data.state_names)]
    by_role = {"state": states, "action": actions, "reward": log.reward.values}
    columns = {names[0]: by_role[role] for role, names in roles.items() if len(names) == 1}
    found = {}
    for node, flags in graph.nodes(data=True):
        variable = variable_and_step(str(node))[0]
        values = columns.get(variable, by_name.get(variable.casefold()))
        if (
            values is not None
            and values.size
            and not (flags.get("latent") or flags.get("selection"))
        ):
            found[variable] = values
    return found


def _implied(
    graph: nx.DiGraph, columns: dict[str, Floats]
) -> Iterator[tuple[Statement, int | None]]:
    dag, parts = Dag.of(graph), {node: variable_and_step(str(node)) for node in graph}
    # A node at the horizon lacks any parents in the step beyond, which the log may well hold.
    cut_off = {
        node
        for node, (variable, step) in parts.items()
        if step and (earlier := node_at(variable, step - 1)) in graph
        if node_at(variable, step + 1) not in graph
        and graph.in_degree(node) < graph.in_degree(earlier)
    }
    measured = [n for n in topological_order(graph) if parts[n][0] in columns and n not in cut_off]
    selection = {node for node, chosen in graph.nodes(data="selection") if chosen}
    measured = measured[:MAX_NODES]
    for i, node in enumerate(measured):
        step = parts[node][1]
        given = {parent for parent in graph.predecessors(node) if parent in measured}
        lags = {
            n: (parts[n][0], None if parts[n][1] is None else (parts[n][1] or 0) - (step or 1))
            for n in measured[: i + 1]
        }
        # The statement must hold whether or not this log was selected.
        linked = dag.connected([node], given) | dag.connected([node], given | selection)
        for other in measured[:i]:
            if other not in linked | given and abs(lags[other][1] or 0) <= 2:
                ordered = tuple(sorted((lags[n] for n in given), key=str))
                yield Statement(lags[node], lags[other], ordered), step


def _correlation(
    log: Evidence,
    columns: dict[str, Floats],
    statement: Statement,
    held: set[int | None],
    horizon: int,
) -> Estimate | None:
    data = log.data
    nodes = statement.node, statement.other, *statement.given
    lags = [lag or 0 for _, lag in nodes]
    inside = np.arange(len(data)) + max(lags) < data.bounds[data.episode + 1]
    inside &= data.step + min(lags) >= 0
    if steps := [step for step in held if step]:
        # What holds at the graph's last two steps goes on holding in a longer log.
        lasting = {horizon - max(lags), horizon - max(lags) - 1} <= held
        inside &= np.isin(data.step + 1, steps) | (lasting & (data.step >= max(steps)))
    rows = log.rng().permutation(np.flatnonzero(inside))[:MAX_ROWS]
    one, other, *given = (columns[name][rows + (lag or 0)] for name, lag in nodes)
    inputs = np.column_stack([*given, data.step[rows]])
    usable = np.isfinite(inputs).all(axis=1)
    usable &= np.isfinite(one).any(axis=1) & np.isfinite(other).any(axis=1)
    if usable.sum() < MIN_DECISIONS:
        return None
    groups, both = log.row_groups[rows[usable]], np.hstack([one, other])[usable]
    left = np.nan_to_num(both - Regression(inputs[usable], both, groups).refined().fitted)
    # A residual that is next to nothing is a model's error, and must not be scaled up.
    left /= np.maximum(left.std(axis=0), 0.1 * np.nan_to_num(both).std(axis=0) + 1e-9)
    known = np.isfinite(both).astype(float)
    totals = (products(groups, x[:, : one.shape[1]], x[:, one.shape[1] :]) for x in (left, known))
    try:
        return jackknife(groups, ratio, *totals).largest().clip()
    except CannotTellError:
        return None
