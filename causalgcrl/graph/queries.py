"""Queries such as `P(R[T] | do(A[2]), S[2])`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import networkx as nx

from causalgcrl.errors import suggest
from causalgcrl.graph.names import Term, clip, fault, parse_names, spell, split_outside_quotes

_SHAPE = "Write it as P(Y | do(X), Z)."


@dataclass(frozen=True, slots=True)
class Query:
    """P(outcome | do(do), given), in the whole population.

    Parameters
    ----------
    outcome, do, given : tuple of str
        The nodes asked about, set from outside, and conditioned on.
    """

    outcome: tuple[str, ...]
    do: tuple[str, ...] = ()
    given: tuple[str, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        """The outcome, then what is set, then what is given."""
        return self.outcome + self.do + self.given

    def __str__(self) -> str:
        right = [f"do({spell(self.do)})"] * bool(self.do) + [spell(self.given)] * bool(self.given)
        return f"P({spell(self.outcome)}{' | ' * bool(right)}{', '.join(right)})"


def parse_query(graph: nx.DiGraph, text: str | Query) -> Query:
    """One query about the graph's nodes. `T` is the last step.

    Parameters
    ----------
    graph : networkx.DiGraph
        The causal graph, or anything that `read_graph` takes.
    text : str or Query
        Such as "P(Y | do(X), Z)".
    """
    queries = parse_queries(graph, text if isinstance(text, str) else str(text))
    if len(queries) > 1:
        raise fault(text, f"{clip(text)} is a query for each step. Replace t by a number.")
    return queries[0]


def parse_queries(graph: nx.DiGraph, text: str) -> list[Query]:
    """The query, or one for each step that has all its nodes if it holds the index `t`.

    Parameters
    ----------
    graph : networkx.DiGraph
        The causal graph, or anything that `read_graph` takes.
    text : str
        Such as "P(R[T] | do(A[t]), S[t])".
    """
    from causalgcrl.graph.reading.converting import as_graph

    return list(queries_by_step(as_graph(graph), text).values())


def queries_by_step(graph: nx.DiGraph, text: str) -> dict[int | None, Query]:
    """The queries that the text stands for, under their value of t, or under None without one."""
    parts = _terms(text)
    terms = [term for part in parts for term in part]
    horizon = graph.graph.get("horizon") or 0
    if not horizon and any(term.anchor for term in terms):
        raise fault(text, f"{clip(text)} uses t or T, but the graph has no horizon. Give the step.")
    offsets = [term.offset for term in terms if term.anchor == "t"]
    steps = range(1 - min([0, *offsets]), horizon + 1 - max([0, *offsets])) if offsets else [0]
    queries = {
        t or None: Query(
            *(
                tuple(node_named(graph, term.node(t, horizon), text) for term in part)
                for part in parts
            )
        )
        for t in steps
    }
    if not queries:
        raise fault(text, f"{clip(text)} fits no step from 1 to {horizon}. Raise the horizon.")
    distinct = {t: query for t, query in queries.items() if len(set(query.variables)) == len(terms)}
    if not distinct:
        [(repeated, _)] = Counter(next(iter(queries.values())).variables).most_common(1)
        raise fault(text, f"{clip(text)} names {repeated} twice. Keep it in one place.")
    return distinct


def _terms(text: str) -> tuple[list[Term], list[Term], list[Term]]:
    """The outcome, the interventions and the conditions."""
    match = re.fullmatch(r"(?:pr?|prob)\s*\((.*)\)", text.strip(), re.IGNORECASE | re.DOTALL)
    sides = split_outside_quotes(r"[|∣]", match[1])[::2] if match else []
    if len(sides) not in (1, 2):
        raise fault(text, f"cannot read the query {clip(text)}. {_SHAPE}")
    if len(split_outside_quotes("=", text)) > 1:
        raise fault(text, f"leave the values out of {clip(text)}: the verdict covers all of them.")
    do: list[Term] = []
    given: list[Term] = []
    for item, is_set in items_after_bar(sides[1], text) if len(sides) == 2 else ():
        (do if is_set else given).extend(parse_names(item, text))
    return parse_names(sides[0], text), do, given


def items_after_bar(side: str, text: str) -> Iterator[tuple[str, bool]]:
    """Each item in the right `side` of the query `text`, and whether it stands inside do( )."""
    inside = False
    for item in split_outside_quotes(",", side)[::2]:
        item = item.strip()
        if opening := None if inside else re.match(r"(?i)do\s*\(", item):
            inside, item = True, item[opening.end() :]
        yield item.removesuffix(")" * inside), inside
        inside = inside and not item.endswith(")")
    if inside:
        raise fault(text, f"do( is not closed in {clip(text)}. {_SHAPE}")


def node_named(graph: nx.DiGraph, name: str, text: str) -> str:
    """The node of that name. Nodes that are not strings go by their printed form."""
    if name in graph:
        return name
    printed: dict[str, str] = {str(node): node for node in graph}
    if name in printed:
        return printed[name]
    horizon = graph.graph.get("horizon")
    steps = f" Steps run from 1 to {horizon}." if horizon else ""
    cure = suggest(name, list(printed)[:20_000])
    raise fault(text, f"{clip(text)} names {clip(name)}, which is not a node.{steps} {cure}")
