"""What other tools' attributes say about a node or an edge, in a file and in memory alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx

from causalgcrl.errors import brief, suggest
from causalgcrl.graph.names import Text, clip, fault, place_of
from causalgcrl.graph.queries import Query

Attributes = Mapping[Any, Any]

FLAGS = ("latent", "selection", "external")
_SPELLINGS = {
    "latent": ("latent", "latents", "unobserved", "hidden", "observed"),
    "selection": ("selected", "selection"),
    "external": ("external",),
    "exposure": ("exposure", "exposures"),
    "outcome": ("outcome", "outcomes"),
    "adjusted": ("adjusted", "adjustment"),
}
MARKS = {spelling: mark for mark, spellings in _SPELLINGS.items() for spelling in spellings}
EDGE_KEYS = frozenset({"beta", "type", "dir", "style", "arrowhead", "arrowtail"})
"""The attributes of an edge that `arrow_of` and `coefficient_of` interpret."""

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False)
_BLANK = ("", "none", "nan", "<na>")
_DIRECTIONS = {"->": "forward", "<-": "back", "<->": "both"}
_DOWHY_LABEL = "unobserved confounders"


def marks_of(node: object, attributes: Attributes) -> dict[str, Any]:
    """A node's marks as booleans, with its `noise` and `missing` if it has them."""
    given = {str(key).lower(): value for key, value in attributes.items()}
    roles = given.get("roles")  # pgmpy keeps a set of them.
    if isinstance(roles, str | set | frozenset | list | tuple):
        given |= dict.fromkeys([roles] if isinstance(roles, str) else roles, True)
    marks: dict[str, Any] = {}
    for key, value in given.items():
        if key not in MARKS or (word := _word(value)) in _BLANK:
            continue
        if word not in _TRUTH and MARKS[key] in FLAGS:
            raise fault(value, f"{key} of {node} is {clip(value)}. Write true or false.")
        on = _TRUTH.get(word, False) != (key == "observed")
        if marks.setdefault(MARKS[key], on) != on:
            raise fault(value, f"{node} is marked both as {MARKS[key]} and not. Keep one mark.")
    if _word(given.get("label")) == _DOWHY_LABEL:
        marks.setdefault("latent", True)
    for key, mark in (("eps", "noise"), ("noise", "noise"), ("missing", "missing")):
        if _word(given.get(key)) not in _BLANK:
            marks[mark] = _unquoted(given[key])
    return marks


def styles_of(attributes: Attributes) -> set[str]:
    """The words of Graphviz's `style`, which is a list."""
    return set(re.findall(r"\w+", _word(attributes.get("style")).replace("invisible", "invis")))


def arrow_of(written: str, attributes: Attributes) -> str | None:
    """The arrow as drawn: "->", "<-", "<->" or "--", or None if it only guides the layout."""
    if "invis" in styles_of(attributes):
        return None
    kind = _word(attributes.get("type"))  # pgmpy's mixed graphs have it.
    plain = {"bidirected": "<->", "undirected": "--"}.get(kind, written)
    direction = _word(attributes.get("dir", "")) or _DIRECTIONS.get(plain, "none")
    if direction not in (known := [*_DIRECTIONS.values(), "none"]):
        raise fault(
            attributes["dir"], f"unknown dir {clip(direction)}. {suggest(direction, known)}"
        )
    tail = _word(attributes.get("arrowtail", "")) if direction in ("back", "both") else "none"
    head = _word(attributes.get("arrowhead", "")) if direction in ("forward", "both") else "none"
    if "odot" in (tail, head) or tail == head == "none":
        return "--"
    if tail == "none":
        return "->"
    return "<-" if head == "none" else "<->"


def coefficient_of(attributes: Attributes) -> object:
    """An edge's `coefficient`, or else dagitty's `beta`, or None."""
    value = _unquoted(attributes.get("coefficient", attributes.get("beta")))
    return None if isinstance(value, str) and not value else value


def edge_entry(tail: str, arrow: str, head: str, attributes: Attributes) -> dict[Any, object]:
    """An edge as `build_graph` takes it, whatever symbols its names hold."""
    if arrow == "<-":
        return edge_entry(Text.at(head, place_of(tail)), "->", tail, attributes)
    ends = (tail, head) if arrow == "->" else (tail, arrow, head)
    return {ends: coefficient_of(attributes)}


def keywords_of(nodes: Mapping[str, Attributes], edges: Iterable[object]) -> dict[str, Any]:
    """The keywords of `build_graph`, and `notes`, from each node's `marks_of`."""
    keywords: dict[str, Any] = {"nodes": list(nodes), "edges": edges}
    for flag in FLAGS:
        keywords[flag] = [node for node, marks in nodes.items() if marks.get(flag)]
    for key in ("noise", "missing"):
        keywords[key] = {node: marks[key] for node, marks in nodes.items() if key in marks}
    return keywords | queries_and_notes(nodes)


def queries_and_notes(nodes: Mapping[Any, Attributes]) -> dict[str, list[str]]:
    """The query that exposures and outcomes make, and a note on marks that are not applied."""
    exposures, outcomes, adjusted = (
        tuple(node for node, marks in nodes.items() if marks.get(mark))
        for mark in ("exposure", "outcome", "adjusted")
    )
    queries: list[str] = []
    notes = []
    if exposures and outcomes:
        queries.append(Text.at(str(Query(outcomes, exposures)), place_of(outcomes[0])))
    if adjusted:
        notes.append(
            f"The mark `adjusted` on {brief(adjusted)} was not applied: adjustment sets are found"
            " for you. To condition on a node, name it in a query after the bar."
        )
    return {"queries": queries, "notes": notes}


def add_hidden_cause(graph: nx.DiGraph, pair: tuple[Any, Any], covariance: object = None) -> None:
    """Write `X <-> Y` as a latent parent of both."""
    hidden = "<->".join(sorted(map(str, pair)))
    graph.add_node(hidden, latent=True, bidirected=True)
    graph.add_edges_from((hidden, node) for node in pair)
    if covariance is not None:
        graph.nodes[hidden]["covariance"] = covariance


def check_indicator(graph: nx.DiGraph, node: str, written: object = None) -> None:
    """Refuse a `missing` mark that no table could follow."""
    if (indicator := graph.nodes[node].get("missing")) is None:
        return
    if indicator == node:
        cure = "Add a node that is 1 if it is seen."
        raise fault(written, f"{node} cannot be its own indicator. {cure}")
    if indicator not in graph:
        cure = "Set missing to the node that is 1 if it is seen."
        raise fault(written, f"{clip(indicator)}, the indicator of {node}, is not a node. {cure}")
    for end in (node, indicator):
        for flag in ("latent", "selection"):
            if graph.nodes[end].get(flag):
                cure = "A missing variable and its indicator are columns of the data. Unmark it."
                raise fault(written, f"{end} is under both {flag} and missing. {cure}")
    if graph.nodes[indicator].get("missing") is not None:
        cure = "An indicator is known in every row: it is 0 wherever its variable is not seen."
        raise fault(written, f"{indicator}, the indicator of {node}, is itself missing. {cure}")


def _unquoted(value: object) -> object:
    """pydot leaves a value's quotes on."""
    return Text.at(value.strip(' "'), place_of(value)) if isinstance(value, str) else value


def _word(value: object) -> str:
    return str(_unquoted(value)).lower()
