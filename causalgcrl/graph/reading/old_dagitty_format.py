"""dagitty's old text form, which many papers' appendices hold.

Each line before the first blank one has a variable, its status and perhaps `@x,y`. Each line after
it has a variable and its children, or is a row of the adjacency matrix. Two opposite edges are a
bidirected one.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import groupby, product
from typing import Any
from urllib.parse import unquote

from causalgcrl.errors import InputError, suggest
from causalgcrl.graph.names import Text, clip, fault
from causalgcrl.graph.reading.marks import keywords_of

_VARIABLE = re.compile(r"(?P<name>[^,;\t]+?)(?:\s+(?P<status>[\dEOAU]+)(?:\s+@\S+)?)|(?P<bare>\w+)")
_STATUS = {"E": "exposure", "O": "outcome", "A": "adjusted", "U": "latent"}
_MAX_WORDS = 100


def parse_old_dagitty(text: str, source: str) -> dict[str, Any]:
    """The keywords of `build_graph`."""
    lines = [Text.at(x.strip(), f"{source}, line {n}") for n, x in enumerate(text.split("\n"), 1)]
    variables, *rest = (list(run) for filled, run in groupby(lines, bool) if filled)
    if not rest:
        raise _not_a_graph(variables[0])
    nodes = dict(map(_variable, variables))
    arcs = _arcs([line for run in rest for line in run], nodes)
    edges = [
        (tail, "<->", head) if tail != head and (head, tail) in arcs else (tail, head)
        for tail, head in arcs
    ]
    return keywords_of(nodes, edges)


def _variable(line: Text) -> tuple[str, dict[str, bool]]:
    if not (match := _VARIABLE.fullmatch(" ".join(line.split()))):
        raise _not_a_graph(line)
    name = Text.at(unquote(match["name"] or match["bare"]), line.place)
    return name, {_STATUS[letter]: True for letter in match["status"] or "" if letter in _STATUS}


def _arcs(lines: list[Text], nodes: Collection[str]) -> dict[tuple[str, str], None]:
    cells = " ".join(lines).split()
    if set(cells) <= {"0", "1"}:
        if len(cells) != len(nodes) ** 2:
            raise fault(lines[0], f"the matrix needs a row and a column for {len(nodes)} nodes.")
        pairs = zip(product(nodes, nodes), cells, strict=True)
        return {pair: None for pair, cell in pairs if cell == "1"}
    families = (_names(line, nodes) for line in lines)
    return {(family[0], child): None for family in families for child in family[1:]}


def _names(line: Text, nodes: Collection[str]) -> list[Text]:
    """The variables on a line. Words are joined until they spell one, as dagitty does."""
    names = []
    words: list[str] = []
    for word in line.split():
        if not word.startswith("@") and len(words) < _MAX_WORDS:
            words.append(unquote(word))
        if (name := " ".join(words)) in nodes:
            names.append(Text.at(name, line.place))
            words = []
    if words:
        cure = suggest(words[0], nodes)
        raise fault(line, f"{clip(words[0])} is not among the variables listed above. {cure}")
    return names


def _not_a_graph(line: Text) -> InputError:
    return fault(
        line,
        f"cannot read {clip(line)} as a graph in YAML, dagitty, DOT, GML or BIF. Write each edge"
        " on a line of its own, as X -> Y.",
    )
