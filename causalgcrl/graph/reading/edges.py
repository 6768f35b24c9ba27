"""Parse edges such as `S[t], A[t] -> S[t+1]: beta[t]`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise, product
from typing import Any, NamedTuple

from causalgcrl.graph.names import (
    Term,
    Text,
    clip,
    fault,
    parse_names,
    place_of,
    split_outside_quotes,
    term_of,
)

MAX_EDGES = 3_000_000
ARROW = r"<-{1,3}>|-{1,3}>|<-{1,3}|-{2,3}|[→←↔]"


class WrittenEdge(NamedTuple):
    tail: Term
    head: Term
    bidirected: bool
    coefficient: object
    written: str


def listed(names: object) -> list[str]:
    """One name or several, as a list."""
    several = isinstance(names, Iterable) and not isinstance(names, str | Mapping)
    items: list[Any] = list(names) if several else [] if names is None else [names]  # type: ignore[call-overload]
    for item in items:
        if not isinstance(item, str):
            first = next(iter(item), None) if isinstance(item, Iterable) else item
            raise fault(first, f"expected a name or a list of names, not {clip(item)}.")
    return items


def parse_edges(edges: Any) -> Iterator[WrittenEdge]:
    count = 0
    for item in [edges] if isinstance(edges, str | Mapping) else edges:
        for written, coefficient in item.items() if isinstance(item, Mapping) else [(item, None)]:
            if not isinstance(written, str):
                written, sides, arrows = _pair(listed(written))
            else:
                chain, *after = split_outside_quotes(":", written)
                if after and coefficient is None:
                    coefficient = Text.at("".join(after[1:]).strip(), place_of(written))
                pieces = split_outside_quotes(ARROW, chain)
                if len(pieces) == 1:
                    raise fault(written, f"the edge {clip(written)} has no arrow. Write X -> Y.")
                sides, arrows = [parse_names(side, written) for side in pieces[::2]], pieces[1::2]
            for (left, right), arrow in zip(pairwise(sides), arrows, strict=True):
                forward, backward = arrow[-1] in ">→↔", arrow[0] in "<←↔"
                _check_arrow(written, forward, backward, coefficient)
                if (count := count + len(left) * len(right)) > MAX_EDGES:
                    raise fault(written, f"the graph is past the limit of {MAX_EDGES:,} edges.")
                for tail, head in product(left, right) if forward else product(right, left):
                    yield WrittenEdge(tail, head, forward and backward, coefficient, written)


def _pair(ends: list[str]) -> tuple[str, list[list[Term]], list[str]]:
    """An edge given as its two names, which may hold any symbol, with "<->" or "--" between."""
    if len(ends) != 2 and ends[1:-1] not in (["<->"], ["--"]):
        raise fault(ends and ends[0], f"cannot read the edge {clip(ends)}. Write X -> Y.")
    arrows = ends[1:-1] or ["->"]
    written = Text.at(f"{ends[0]} {arrows[0]} {ends[-1]}", place_of(ends[0]))
    return written, [[term_of(ends[0])], [term_of(ends[-1])]], arrows


def _check_arrow(written: str, forward: bool, backward: bool, coefficient: object) -> None:
    if not forward and not backward:
        cure = "Point it with -> or <-, or write <-> for a hidden common cause."
        raise fault(written, f"the edge {clip(written)} is undirected. {cure}")
    if isinstance(coefficient, list | dict) or (
        isinstance(coefficient, str) and re.search(ARROW, coefficient)
    ):
        cure = "Only a coefficient may follow it: put a name that has a colon in double quotes."
        raise fault(written, f"cannot read what follows the colon of {clip(written)}. {cure}")
