"""Outcomes such as death, which settle the later outcomes and end a unit's measurements."""

from __future__ import annotations

import re
from dataclasses import replace

import networkx as nx
import numpy as np

from causalgcrl.errors import brief
from causalgcrl.estimation.study import Study
from causalgcrl.graph.separation import Dag


def with_events(
    graph: nx.DiGraph, study: Study, outcome: str
) -> tuple[nx.DiGraph, Study, list[str]]:
    """The graph and the study with terminal events made explicit, and the events' nodes.

    The outcome is such an event if it holds 0 and 1, has earlier measurements (`Y[1]` or `Y1` for
    `Y[3]` or `Y3`), never returns to 0, and is followed by blanks. It is then carried forward, and
    each measurement gains an edge to what it ends.
    """
    series = _measurements(study, outcome)
    if len(series) < 2 or not all(_is_binary(study, node) for node in series):
        return graph, study, []
    dag, values = Dag.of(graph), dict(study.values)
    happened = np.zeros(len(study), dtype=bool)
    edges, blanks = [], False
    for position, event in enumerate(series):
        if (values[event][happened] == 0).any():
            return graph, study, []
        happened = happened | (values[event] == 1)
        values[event] = np.where(happened, 1, values[event])
        if event == outcome or not happened.any():
            continue
        earlier = dag.ancestors(series[: position + 1])
        later = [node for node in study.values if node not in earlier]
        ended = [node for node in later if np.isnan(study.values[node][happened]).all()]
        blanks = blanks or bool(ended)
        indicators = {graph.nodes[node].get("missing") for node in ended} - earlier - {None}
        indicators -= {graph.nodes[node].get("missing") for node in earlier}
        edges += [(event, node) for node in (*series[position + 1 :], *ended, *indicators)]
    extended = graph.copy()
    extended.add_edges_from(edges)
    if not blanks or not nx.is_directed_acyclic_graph(extended):
        return graph, study, []
    study.notes.append(
        f"A 1 in {brief(series[:-1], 3)} is read as an event that ends follow-up, so {outcome} says"
        " whether it has happened by then."
    )
    return extended, replace(study, values=values), series[:-1]


def _measurements(study: Study, outcome: str) -> list[str]:
    """The nodes that share the outcome's name but for a last number, in order, up to it."""
    numbered = {node: re.fullmatch(r"(.*?)(\d{1,9})\]?", str(node)) for node in study.values}
    if not (last := numbered[outcome]):
        return [outcome]
    steps = {node: int(m[2]) for node, m in numbered.items() if m and m[1] == last[1]}
    return sorted((n for n in steps if steps[n] <= steps[outcome]), key=steps.__getitem__)


def _is_binary(study: Study, node: str) -> bool:
    values = study.values[node]
    return node not in study.labels and bool(np.isin(values[~np.isnan(values)], (0, 1)).all())
