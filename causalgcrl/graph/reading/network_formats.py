"""GML and BIF files. Only their structure is read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import unescape
from typing import Any

from causalgcrl.errors import InputError, suggest
from causalgcrl.graph.names import Text, clip, fault
from causalgcrl.graph.reading.marks import arrow_of, edge_entry, keywords_of, marks_of

_COMMENTS = r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
# A number needs no space before the next key, as in `directed 1node[`.
_GML_TOKEN = (
    r'#[^\n]*|("[^"]*"|[\[\]]|[-+]?[\d.]++(?:[eE][-+]?\d+)?(?=[A-Za-z]\w*+\s*+[\["]'
    r'|(?:id|label|source|target)\b)|[^\s\[\]"]+|")'
)


def _matches(pattern: str, text: str, source: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match with its place."""
    line, counted = 1, 0
    for match in re.finditer(pattern, text):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        yield match, f"{source}, line {line}"


def parse_gml(text: str, source: str) -> dict[str, Any]:
    """The keywords of `build_graph`. A node goes by its label, or else by its id."""
    nodes, names, edges = dict[str, Any](), dict[str, str](), []
    lists = list(_gml_lists(text, source))
    for kind in [kind for kind, _ in lists if kind == "graph"][1:]:
        raise fault(kind, "a second graph begins here. Keep one graph.")
    for kind, entries in lists:
        if kind == "node":
            name = entries.get("label") or entries.get("name") or entries.get("id")
            if name is None or name in nodes or entries.get("id") in names:
                raise fault(kind, "this node needs an id and a label that no other node has.")
            names[entries.get("id", name)] = name
            nodes[name] = marks_of(name, entries)
        elif kind == "graph" and entries.get("directed") != "1":
            raise fault(kind, "the graph is undirected. Add `directed 1` after `graph [`.")
    for kind, entries in lists:
        if kind == "edge":
            ends = [entries.get(key, "") for key in ("source", "target")]
            for end in (end for end in ends if end not in names):
                raise fault(
                    kind, f"this edge's end {clip(end)} is no node's id. {suggest(end, names)}"
                )
            if arrow := arrow_of("->", entries):
                tail = Text.at(names[ends[0]], kind.place)
                edges.append(edge_entry(tail, arrow, names[ends[1]], entries))
    return keywords_of(nodes, edges)


def _gml_lists(text: str, source: str) -> Iterator[tuple[Text, dict[str, str]]]:
    """The graph and the lists directly inside it, each with its plain entries."""
    stack: list[tuple[Text, dict[str, str]]] = []
    key, place = None, source
    for match, place in _matches(_GML_TOKEN, text, source):
        if not (token := match[1]):
            continue
        if key is None and token == "]" and stack:
            if len(stack) <= 2:
                yield stack[-1]
            stack.pop()
        elif token == "]" or (key is None and not token[0].isalpha() and token[0] != "_"):
            raise InputError(
                f"{place}: did not expect {clip(token)}. GML is pairs of key and value."
            )
        elif key is None:
            key = Text.at(token.lower(), place)
        elif token == "[":
            stack.append((key, {}))
            key = None
        else:
            if stack:
                stack[-1][1][key] = Text.at(unescape(token.strip('"')), place)
            key = None
    if stack or key:
        raise InputError(f"{place}: the file ends before its last ]. It may be cut short.")


def parse_bif(text: str, source: str) -> dict[str, Any]:
    """The keywords of `build_graph`, from the declarations and the heads of the tables."""
    declared: dict[str, Text] = {}
    families = []
    pattern = (
        rf'{_COMMENTS}|"[^"\n]*"|\bproperty\s[^;\n]*'
        r"|\bvariable\s([^{}\n]{1,500}+)\s*+\{|\bprobability\s*\(([^{}()]*)\)\s*\{"
    )
    for match, place in _matches(pattern, text, source):
        if match[1]:
            name = match[1].strip().strip('"')
            declared[name] = Text.at(name, place)
        elif match[2]:
            spaced = "|" in match[2] or match[2].strip() in declared
            words = re.findall(r'"[^"]*"|[^|,"]+' if spaced else r'"[^"]*"|[^\s,"]+', match[2])
            families.append([Text.at(w.strip().strip('"'), place) for w in words if w.strip()])
    folded = {name.lower(): name for name in declared}

    def node(name: Text) -> Text:
        if name.lower() not in folded:
            raise fault(name, f"{clip(name)} is not a declared variable. {suggest(name, declared)}")
        return name if name in declared else Text.at(folded[name.lower()], name.place)

    heads = {node(family[0]) for family in families if family}
    for name in (name for name in declared.values() if name not in heads):
        raise fault(name, f"{name} has no probability block. The file may be cut short.")
    edges = [(node(parent), node(family[0])) for family in families for parent in family[1:]]
    return {"nodes": list(declared.values()), "edges": edges}
