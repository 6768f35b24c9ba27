"""Graphviz DOT and dagitty files, each read as its own tool reads it."""

from __future__ import annotations

import re
from collections import ChainMap
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from lark import Token

from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.names import Text, clip, fault
from causalgcrl.graph.reading import marks
from causalgcrl.graph.reading.dot_syntax import HEADER, parse_tree
from causalgcrl.graph.reading.edges import ARROW, MAX_EDGES
from causalgcrl.graph.reading.old_dagitty_format import parse_old_dagitty

MAX_NESTING = 20
_ARROWS = {"→": "->", "←": "<-", "↔": "<->"}
_YES = ("1", "true", "yes")
_SHORT_MARKS = {
    "l": "latent", "u": "latent", "s": "selected", "a": "adjusted",
    "e": "exposure", "source": "exposure", "o": "outcome", "target": "outcome",
}  # fmt: skip


def parse_dot(text: str, source: str) -> dict[str, Any]:
    """The keywords of `build_graph`."""
    header = HEADER.match(text)
    kind = header[1].lower() if header else ""
    if header and kind in ("mag", "pag", "pdag"):
        line = text.count("\n", 0, header.start(1)) + 1
        cure = "Orient it, and call it a dag."
        raise InputError(f"{source}, line {line}: a {kind} is a class of graphs. {cure}")
    if not kind and not re.search(rf"{ARROW}|\{{", text):
        return parse_old_dagitty(text, source)
    tree, graphviz = parse_tree(text, source, kind)
    strict = getattr(tree.children[0], "type", "") == "STRICT" if graphviz else False
    reader = _DotReader(source, kind, graphviz, strict)
    reader.block(tree.children[-1] if kind else tree, _Scope(), depth=0, declaring=True)
    if not kind and not reader.edges:
        raise InputError(f"{source}, line 1: the text holds no edge. List edges such as X -> Y.")
    return reader.keywords()


@dataclass
class _Scope:
    """A graph or subgraph. Graphviz reopens one that is named again, with all that it held."""

    node_defaults: ChainMap[str, str] = field(default_factory=ChainMap)
    edge_defaults: ChainMap[str, str] = field(default_factory=ChainMap)
    members: dict[str, None] = field(default_factory=dict)
    subgraphs: dict[str, _Scope] = field(default_factory=dict)

    def subgraph(self, name: str | None) -> _Scope:
        new = _Scope(self.node_defaults.new_child(), self.edge_defaults.new_child())
        return new if name is None else self.subgraphs.setdefault(name, new)


@dataclass
class _DotReader:
    source: str
    kind: str
    graphviz: bool
    """Whether Graphviz's grammar parsed the text, or dagitty's."""
    strict: bool
    nodes: dict[str, dict[str, str]] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)
    edges: dict[object, tuple[str, Text, str, dict[str, str]]] = field(default_factory=dict)

    @property
    def drawn(self) -> bool:
        """Whether edges mean what Graphviz draws. dagitty ignores `dir` and `style`."""
        return self.kind in ("digraph", "graph")

    def block(self, body: Any, scope: _Scope, depth: int, declaring: bool) -> None:
        if depth > MAX_NESTING:
            raise InputError(f"{self.source}: braces are nested over {MAX_NESTING} deep.")
        for statement in body.children:
            if statement.data == "chain":
                self.chain(statement.children, scope, depth, declaring)
            elif statement.data == "defaults":
                keyword, *lists = statement.children
                defaults = {"NODE": scope.node_defaults, "EDGE": scope.edge_defaults}
                defaults.get(keyword.type, ChainMap()).update(self.attributes(lists))

    def chain(self, children: list[Any], scope: _Scope, depth: int, declaring: bool) -> None:
        """A statement of nodes, or of edges between lists of nodes and subgraphs."""
        parts = [part for part in children if getattr(part, "data", "") != "attributes"]
        attributes = self.attributes(children[len(parts) :])
        alone = len(parts) == 1
        ends = [self.end(part, scope, depth, declaring and alone) for part in parts[::2]]
        if alone and parts[0].data == "nodes":
            for name in ends[0]:
                self.nodes[name].update(attributes)
            return
        for key in attributes:
            if key.lower() != "observed" and marks.MARKS.get(key.lower()) in marks.FLAGS:
                cure = f"Mark the node in a statement of its own, as in U [{key}=true]."
                raise fault(
                    key, f"{key} follows an edge or a group, where it marks nothing. {cure}"
                )
        for left, arrow, right in zip(ends, parts[1::2], ends[1:], strict=False):
            self.join(left, self.located(arrow), right, scope, attributes)

    def end(self, part: Any, scope: _Scope, depth: int, declaring: bool) -> dict[str, None]:
        """The nodes at one end of an arrow."""
        if part.data == "group":
            *title, body = part.children
            inner = scope.subgraph(self.text(title[0]) if title else None)
            self.block(body, inner, depth + 1, declaring)
            scope.members.update(inner.members)
            return inner.members
        names: dict[str, None] = {}
        for node in part.children:
            name = self.text(node.children[0])
            if self.graphviz or self.is_dagitty_node(name):
                names[name] = None
                if name not in self.nodes:
                    self.nodes[name] = dict(scope.node_defaults)
        scope.members.update(names)
        if declaring:
            self.declared.update(names)
        return names

    def is_dagitty_node(self, name: Text) -> bool:
        """dagitty keeps settings under `graph`, and would take DOT's other words for nodes."""
        if name in ("node", "subgraph") or (name == "edge" and self.drawn):
            cure = 'Keep to one of the two languages, and quote names such as "a.b" in DOT.'
            raise fault(name, f"{name} is a word of DOT, but the text is only dagitty's. {cure}")
        return name != "graph"

    def join(
        self,
        tails: dict[str, None],
        arrow: Text,
        heads: dict[str, None],
        scope: _Scope,
        attributes: dict[str, str],
    ) -> None:
        if self.graphviz and self.kind == "graph" and arrow == "->":
            raise fault(arrow, "a graph cannot hold ->. Call it a digraph.")
        if self.graphviz and self.kind == "digraph" and arrow == "--":
            raise fault(arrow, "a digraph cannot hold the undirected edge --. Point it with ->.")
        if not (self.graphviz or (tails and heads)):
            raise fault(arrow, "an end of this edge is empty, or is the reserved word graph.")
        if len(self.edges) + len(tails) * len(heads) > MAX_EDGES:
            raise fault(arrow, f"the graph is past the limit of {MAX_EDGES:,} edges.")
        defaults = {name: value for name, value in scope.edge_defaults.items() if name != "key"}
        for tail, head in product(tails, heads):
            # In a strict graph, or under one key, a repeated edge is the same edge.
            key = "" if self.strict else attributes.get("key", len(self.edges))
            new = tail, arrow, head, defaults | attributes
            merged = self.edges.setdefault((tail, head, key), new)[-1]
            if attributes.get("key") not in (None, merged.get("key")):
                raise fault(arrow, "a strict graph cannot repeat an edge under another key.")
            merged.update(attributes)

    def attributes(self, lists: list[Any]) -> dict[str, str]:
        found: dict[str, str] = {}
        for item in (item for group in lists for item in group.children):
            key, *value = map(self.text, item.children)
            if self.graphviz:
                found[key] = value[0]
            else:
                found.update(_dagitty_attribute(key, value))
        return found

    def text(self, identifier: Any) -> Text:
        pieces = []
        for token in identifier.children:
            piece = str(token) if token.type == "NAME" else token[1:-1]
            if token.type == "QUOTED":
                escapes = r'(\\\\)|\\(")|\\\n' if self.graphviz else r'()\\(")|\\\n'
                piece = re.sub(escapes, r"\1\2", piece)
            pieces.append(piece)
        return Text.at("".join(pieces), f"{self.source}, line {identifier.children[0].line}")

    def located(self, arrow: Token) -> Text:
        return Text.at(_ARROWS.get(arrow, arrow), f"{self.source}, line {arrow.line}")

    def keywords(self) -> dict[str, Any]:
        names = _labels(self.nodes)
        edges, joined = [], set[str]()
        for tail, written, head, attributes in self.edges.values():
            if arrow := marks.arrow_of(written, attributes if self.drawn else {}):
                placed = Text.at(names[tail], written.place)
                edges.append(marks.edge_entry(placed, arrow, names[head], attributes))
                joined.update((tail, head))
        nodes, dashed = {}, []
        for node, attributes in self.nodes.items():
            found = marks.marks_of(node, attributes)
            styles = marks.styles_of(attributes) if self.drawn and "latent" not in found else set()
            if "invis" in styles and node in joined:
                cure = "Mark it latent=true or latent=false, or make its edges invisible too."
                raise fault(node, f"{clip(node)} is invisible, but has edges. {cure}")
            if "invis" not in styles:
                nodes[names[node]] = found
            if styles & {"dashed", "dotted"}:
                dashed.append(names[node])
        keywords = marks.keywords_of(nodes, edges)
        undeclared = {names[node] for node in joined - self.declared}
        keywords["nodes"] = [node for node in nodes if node not in undeclared]
        if dashed:
            cure = "If it is not, mark it latent=true."
            keywords["notes"].append(f"Drawn dashed, but read as measured: {brief(dashed)}. {cure}")
        return keywords


def _dagitty_attribute(key: Text, value: list[Text]) -> dict[str, str]:
    """A mark under its full name. In dagitty it holds whatever its value, and needs none."""
    word = _SHORT_MARKS.get(key.lower(), key.lower())
    if not value and word not in marks.MARKS:
        raise fault(key, f"unknown mark {clip(key)}. {suggest(key, marks.MARKS)}")
    if value and word in marks.MARKS.keys() - {"observed"} and value[0].lower() not in _YES:
        cure = f"Remove it, or write just {key}."
        raise fault(key, f"dagitty takes {clip(f'{key}={value[0]}')} to mean {word}. {cure}")
    return {Text.at(word, key.place): value[0] if value else Text.at("true", key.place)}


def _labels(nodes: dict[str, dict[str, str]]) -> dict[str, str]:
    """Each node's name. Exports often number the nodes and keep the names in labels."""
    names = {node: node for node in nodes}
    labels = {
        node: attributes["label"]
        for node, attributes in nodes.items()
        if node.isdecimal() and attributes.get("label", "") not in ("", "\\N", node)
    }
    distinct = len({*labels.values(), *nodes}) == len(labels) + len(nodes)
    return names | labels if distinct else names
