"""dagitty and Graphviz DOT files, whose languages differ in little but their arrows and marks."""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import Any
from urllib.parse import unquote

from lark import Lark, Token, Tree, UnexpectedInput

from causalgcrl.errors import InputError
from causalgcrl.graph.names import Text, clip, fault
from causalgcrl.graph.reading.edges import MAX_EDGES
from causalgcrl.graph.reading.marks import Marks

MAX_NESTING = 20
_GRAMMAR = r"""
start: _statement*
_statement: chain | setting | ";" | ","
setting: _id "=" _id
chain: _end (ARROW _end)* attributes*
_end: node | group
node: _id (":" _id)*
group: "{" _statement* "}"
attributes: "[" (attribute | ";" | ",")* "]"
attribute: _id ("=" _id)?
_id: NAME | QUOTED | HTML
ARROW: /<->|->|<-@|<-|--@|--|@->|@-@|@--|[→←↔]/
NAME: /-?[\w.%]+(\[(\d+|[tT]([-+]\d+)?)\])?/
QUOTED: /"(\\.|[^"\\])*"/s
HTML: /<(?!-)([^<>]|<[^<>]*>)*>/
%ignore /\s+|\/\/[^\n]*|#[^\n]*|\/\*[\s\S]*?\*\//
"""
_OTHER_KINDS = ("mag", "pag", "pdag")


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def parse_dot(text: str, source: str) -> dict[str, Any]:
    """The keywords of `build_graph`."""
    try:
        statements = _parser().parse(text).children
    except UnexpectedInput as error:
        line = error.line if error.line > 0 else text.count("\n") + 1
        near = text.splitlines()[line - 1 : line] or [""]
        raise InputError(
            f"{source}, line {line}: cannot read {clip(near[0].strip())}. Check its arrows and"
            ' brackets, and put names with spaces or symbols in "double quotes".'
        ) from None
    reader = _Reader(source)
    reader.file(statements)
    if (labels := reader.labels) and len({*labels.values(), *reader.marks.nodes}) == len(
        labels
    ) + len(reader.marks.nodes):
        # Exports often number the nodes and keep the names in labels.
        reader = _Reader(source, labels)
        reader.file(statements)
    return reader.marks.keywords(reader.edges)


class _Reader:
    def __init__(self, source: str, names: dict[str, str] | None = None) -> None:
        self.names, self.labels = names or {}, dict[str, str]()
        self.source, self.marks, self.dot = source, Marks(), False
        self.edges: list[tuple[str, ...]] = []

    def file(self, statements: list[Any]) -> None:
        """Take off the header, as in `strict digraph G {`. dagitty's is optional."""
        words = [self.word(statement) for statement in statements[:4]]
        header = words[: words.index("{")] if "{" in words else []
        kind = next((word.lower() for word in header if word.lower() != "strict"), "")
        if kind in _OTHER_KINDS:
            raise fault(header[0], f"a {kind} is a class of graphs. Orient it, and call it a dag.")
        self.dot = kind in ("digraph", "graph")
        if self.dot or kind == "dag":
            if rest := statements[len(header) + 1 :]:
                tokens = (t for tree in rest[0].iter_subtrees_topdown() for t in tree.children)
                where = next((self.text(t) for t in tokens if isinstance(t, Token)), header[0])
                raise fault(where, "there is more after the graph's closing }. Keep one graph.")
            statements = statements[len(header) :]
        self.block(statements, {}, 0)

    def word(self, statement: Any) -> str:
        """The name or the "{" that is all of a statement, or else ""."""
        if statement.data != "chain" or len(statement.children) > 1:
            return ""
        [end] = statement.children
        return "{" if end.data == "group" else self.text(end.children[0])

    def block(
        self, statements: list[Any], defaults: dict[str, dict[str, str]], depth: int
    ) -> list[str]:
        """Read the statements, and return the nodes that they name."""
        if depth > MAX_NESTING:
            raise InputError(f"{self.source}: braces are nested over {MAX_NESTING} deep.")
        named: dict[str, None] = {}
        defaults, skip = dict(defaults), False
        for statement in statements:
            word = self.word(statement)
            if statement.data == "setting" or (skip and word not in ("", "{")):
                skip = False
                continue
            if skip := self.dot and word.lower() == "subgraph":
                continue
            parts = [part for part in statement.children if not _is(part, "attributes")]
            attributes = self.attributes(statement.children[len(parts) :])
            keyword = parts[0].children[0].lower() if _is(parts[0], "node") else ""
            if self.dot and len(parts) == 1 and keyword in ("graph", "node", "edge"):
                defaults[keyword] = defaults.get(keyword, {}) | attributes
                continue
            ends = [self.end(part, defaults, depth) for part in parts[::2]]
            named.update(dict.fromkeys(name for end in ends for name in end))
            for name in ends[0] if len(ends) == 1 else ():
                self.marks.add(name, attributes, strict=not self.dot)
                if name.isdecimal() and attributes.get("label", "\\N") not in ("", "\\N", name):
                    self.labels[name] = attributes["label"]
            for left, arrow, right in zip(ends, parts[1::2], ends[1:], strict=False):
                self.join(left, self.text(arrow), right, defaults.get("edge", {}) | attributes)
        return list(named)

    def end(self, part: Any, defaults: dict[str, dict[str, str]], depth: int) -> list[str]:
        if part.data == "group":
            return self.block(part.children, defaults, depth + 1)
        name = self.text(part.children[0])
        if len(part.children) > 1 and not self.dot:
            raise fault(name, f"cannot read the colon after {clip(name)}. Put the name in quotes.")
        name = Text.at(self.names.get(name, name), name.place)
        if name not in self.marks.nodes:
            self.marks.add(name, defaults.get("node", {}))
        return [name]

    def join(
        self, left: list[str], arrow: Text, right: list[str], attributes: dict[str, str]
    ) -> None:
        if attributes.get("style") == "invis":  # Graphviz users add these only for the layout.
            return
        meant = _meaning(arrow, attributes)
        if len(self.edges) + len(left) * len(right) > MAX_EDGES:
            raise fault(arrow, f"the graph is past the limit of {MAX_EDGES:,} edges.")
        for pair in product(right, left) if meant == "<-" else product(left, right):
            tail = Text.at(pair[0], arrow.place)
            self.edges.append((tail, pair[1]) if meant in ("->", "<-") else (tail, meant, pair[1]))

    def attributes(self, lists: list[Any]) -> dict[str, str]:
        pairs = (
            [*map(self.text, item.children), "true"] for group in lists for item in group.children
        )
        return {Text.at(pair[0].lower(), pair[0].place): pair[1] for pair in pairs}  # type: ignore[attr-defined]

    def text(self, token: Token) -> Text:
        value = (
            token[1:-1].replace('\\"', '"').replace("\\\n", "") if token.type == "QUOTED" else token
        )
        return Text.at(value if self.dot else unquote(value), f"{self.source}, line {token.line}")


def _meaning(arrow: str, attributes: dict[str, str]) -> str:
    """The arrow as it is drawn: Graphviz can turn it round, or give it two heads or none."""
    written = {
        "->": "forward",
        "→": "forward",
        "<-": "back",
        "←": "back",
        "<->": "both",
        "↔": "both",
    }
    direction = attributes.get("dir", written.get(arrow))
    tail = attributes.get("arrowtail", "normal") if direction in ("back", "both") else "none"
    head = attributes.get("arrowhead", "normal") if direction in ("forward", "both") else "none"
    if "odot" in (tail, head) or tail == head == "none":
        return "--"
    return "<" * (tail != "none") + "-" + ">" * (head != "none")


def _is(part: object, rule: str) -> bool:
    return isinstance(part, Tree) and part.data == rule
