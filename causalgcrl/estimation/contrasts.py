"""Queries with values, such as `E[gain | do(quit=1)] - E[gain | do(quit=0)]`."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass

import networkx as nx

from causalgcrl.graph.names import (
    Term,
    clip,
    fault,
    node_at,
    parse_names,
    spell,
    split_outside_quotes,
)
from causalgcrl.graph.queries import Query, items_after_bar, node_named

COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SPELLINGS = {"==": "=", "≠": "!=", "≤": "<=", "≥": ">="}
_SIGN = "[=!<>]=|[=<>≠≤≥]"
_HEAD = r"(?i:E|Pr?|Prob)\s*"
_SHAPE = "Write E[Y | do(X=1), Z=0] or P(Y=1 | do(X=1)), or two of them with - or / between."


@dataclass(frozen=True, slots=True)
class Mean:
    """The mean of `outcome`, or the chance of an `event` such as (">", "5"), in the population.

    `do` and `given` hold each node's value as it was written.
    """

    outcome: str
    event: tuple[str, str] | None
    do: dict[str, str]
    given: dict[str, str]
    text: str = ""

    @property
    def query(self) -> Query:
        """The distribution that the mean is taken from."""
        return Query((self.outcome,), tuple(self.do), tuple(self.given))

    @property
    def subject(self) -> str:
        """What is averaged, in words."""
        return spell([self.outcome]) + "".join(self.event or ())

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Contrast:
    """One mean, or two with "-" or "/" as the `operator` between them."""

    means: tuple[Mean, ...]
    operator: str = ""

    @property
    def null(self) -> float | None:
        """The value that stands for no effect."""
        return {"-": 0.0, "/": 1.0}.get(self.operator)

    def __str__(self) -> str:
        return f" {self.operator} ".join(map(str, self.means))


def settings(values: dict[str, str]) -> list[str]:
    """Each node with its value, as a query would hold them."""
    quoted = (v if re.fullmatch(r"[\w.+ -]+", v) else f'"{v}"' for v in values.values())
    return [f"{spell([node])}={value}" for node, value in zip(values, quoted, strict=True)]


def parse_contrast(graph: nx.DiGraph, text: str) -> Contrast:
    """Read a query about the graph's nodes. `do(A[t]=1)` sets A at every step."""
    between = rf"(?<=[\])])\s*[-−–/]\s*(?={_HEAD}[\[(])"
    pieces = split_outside_quotes(between, text.strip())
    if len(pieces) > 3:
        raise fault(text, f"{clip(text)} has more than two terms. {_SHAPE}")
    means = tuple(_mean(graph, piece, text) for piece in pieces[::2])
    if len(means) == 1:
        return Contrast(means)
    return Contrast(means, "/" if "/" in pieces[1] else "-")


def _mean(graph: nx.DiGraph, piece: str, text: str) -> Mean:
    match = re.fullmatch(rf"{_HEAD}(?:\[(.*)\]|\((.*)\))", piece, re.DOTALL)
    sides = split_outside_quotes("[|∣]", match[1] or match[2] or "")[::2] if match else []
    if len(sides) not in (1, 2):
        raise fault(text, f"cannot read the query {clip(text)}. {_SHAPE}")
    outcomes, event = _compared(graph, sides[0], text)
    if len(outcomes) > 1:
        raise fault(text, f"{clip(text)} asks about every step. Name one, such as T.")
    if not event and piece[0] in "Pp":
        raise fault(text, f"{clip(text)} gives no value for {outcomes[0]}. {_SHAPE}")
    do: dict[str, str] = {}
    given: dict[str, str] = {}
    for item, is_set in items_after_bar("".join(sides[1:]), text) if sides[1:] else ():
        nodes, setting = _compared(graph, item, text)
        if not setting or setting[0] != "=":
            raise fault(text, f"{clip(item)} needs one value, as in {spell(nodes[:1])}=1.")
        for node in nodes:
            if node in (*outcomes, *do, *given):
                raise fault(text, f"{clip(piece)} names {node} twice. Keep it in one place.")
            (do if is_set else given)[node] = setting[1]
    return Mean(outcomes[0], event, do, given, " ".join(piece.split()))


def _compared(graph: nx.DiGraph, item: str, text: str) -> tuple[list[str], tuple[str, str] | None]:
    """The nodes that an item names, and the sign and the value that follow, if any."""
    name, *rest = split_outside_quotes(_SIGN, item)
    terms = parse_names(name, text)
    value = re.fullmatch(r""""([^"]+)"|'([^']+)'|([^"(),]+)""", "".join(rest[1:2]).strip())
    if len(terms) > 1 or len(rest) > 2 or (rest and not value):
        raise fault(text, f"cannot read {clip(item.strip())} in {clip(text)}. {_SHAPE}")
    nodes = _nodes(graph, terms[0], text)
    if not value:
        return nodes, None
    return nodes, (_SPELLINGS.get(rest[0], rest[0]), value[1] or value[2] or value[3])


def _nodes(graph: nx.DiGraph, term: Term, text: str) -> list[str]:
    """One node, or every step of a variable that has the index t or none."""
    horizon = graph.graph.get("horizon") or 0
    if term.anchor and not horizon:
        raise fault(text, f"{clip(text)} uses t or T, but the graph has no horizon. Give the step.")
    if term.anchor == "t" and term.offset:
        raise fault(text, f"in {clip(text)}, t stands for every step, and takes no offset.")
    if term.anchor == "t" or (term.anchor is None and term.variable not in graph):
        steps = (node_at(term.variable, step) for step in range(1, horizon + 1))
        if nodes := [node for node in steps if node in graph]:
            return nodes
    return [node_named(graph, term.node(1, horizon), text)]
