"""Turn a graph from any library into one with this package's marks."""

from __future__ import annotations

import os
from itertools import chain
from typing import Any

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.reading import marks

_RENAMED = frozenset({*marks.MARKS, "roles", "eps", "label"})


def as_graph(graph: Any) -> nx.DiGraph:
    """The graph with its marks as this package's algorithms read them.

    Every public function that takes a graph calls this first. The argument is never changed.

    Parameters
    ----------
    graph : networkx.DiGraph, path, str or another library's graph
        A file or its text; a pgmpy `DAG`, network or `ADMG`; a DoWhy model or graph; or a y0
        `NxMixedGraph`. Attributes of nodes and edges mean what they do in a DOT file.

    Returns
    -------
    networkx.DiGraph
        `graph` itself if it needs no change. `latent`, `selection` and `external` are booleans,
        and each bidirected edge is a latent node.
    """
    if isinstance(graph, str | os.PathLike):
        from causalgcrl.graph.reading.files import read_graph

        return read_graph(graph)
    graph = _unwrapped(graph)
    if not isinstance(graph, nx.DiGraph):
        raise InputError(
            f"Expected a directed graph, not {type(graph).__name__}. Give a networkx.DiGraph, a"
            " file, or the result of build_graph."
        )
    if not _is_plain(graph):
        graph = _converted(graph)
    for node, attributes in graph.nodes.items():
        if "missing" in attributes:
            marks.check_indicator(graph, node)
    return graph


def _library(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def _unwrapped(graph: Any) -> Any:
    """The networkx graph inside another library's object."""
    if _library(graph) == "y0" and hasattr(graph, "undirected"):
        mixed = nx.MultiDiGraph(graph.directed)
        mixed.add_edges_from(graph.undirected.edges, type="bidirected")
        return mixed
    if _library(graph) == "dowhy" and hasattr(graph, "treatment_name"):
        marked = graph._graph.copy()  # DoWhy has no public way to get it.
        nx.set_node_attributes(marked, dict.fromkeys(graph.treatment_name, True), "exposure")
        nx.set_node_attributes(marked, dict.fromkeys(graph.outcome_name, True), "outcome")
        return marked
    if _library(graph) == "dowhy":
        return _unwrapped(getattr(graph, "_graph", getattr(graph, "graph", None)))
    for tail, head in getattr(graph, "undirected_edges", ()):
        raise _undirected(tail, head)
    return graph


def _is_plain(graph: nx.DiGraph) -> bool:
    """Whether the graph holds only our own marks. Large graphs pass here, so it copies nothing."""
    if type(graph) is not nx.DiGraph or _library(next(iter(graph), None)) == "y0":
        return False
    for attributes in filter(None, graph.nodes.values()):
        for key, value in attributes.items():
            if key in marks.FLAGS:
                if not isinstance(value, bool):
                    return False
            elif str(key).lower() in _RENAMED:
                return False
    edges = chain.from_iterable(children.values() for _, children in graph.adjacency())
    return marks.EDGE_KEYS.isdisjoint(chain.from_iterable(filter(None, edges)))


def _converted(graph: nx.DiGraph) -> nx.DiGraph:
    names = {node: str(node) if _library(node) == "y0" else node for node in graph}
    found = {names[node]: marks.marks_of(node, given) for node, given in graph.nodes.items()}
    plain = nx.DiGraph()
    plain.graph.update(graph.graph)
    for key, values in marks.queries_and_notes(found).items():
        plain.graph[key] = plain.graph.get(key) or values
    for node, name in names.items():
        kept = {k: v for k, v in graph.nodes[node].items() if str(k).lower() not in _RENAMED}
        kept.pop("missing", None)
        own = {k: v for k, v in found[name].items() if k in marks.FLAGS or k not in _RENAMED}
        plain.add_nodes_from([(name, kept | own)])
    for tail, head, attributes in graph.edges(data=True):
        _add_edge(plain, (names[tail], names[head]), attributes)
    return plain


def _add_edge(graph: nx.DiGraph, pair: tuple[Any, Any], attributes: marks.Attributes) -> None:
    arrow, coefficient = marks.arrow_of("->", attributes), marks.coefficient_of(attributes)
    if arrow == "--":
        raise _undirected(*pair)
    if arrow == "<->":
        marks.add_hidden_cause(graph, pair, coefficient)
    elif arrow is not None:
        kept = {key: value for key, value in attributes.items() if key not in marks.EDGE_KEYS}
        if coefficient is not None:
            kept["coefficient"] = coefficient
        tail, head = pair if arrow == "->" else pair[::-1]
        graph.add_edges_from([(tail, head, kept)])


def _undirected(tail: object, head: object) -> InputError:
    return InputError(f"the edge {tail} -- {head} is undirected. Give it a direction.")
