"""The project's own YAML format, read as text so that `no`, `on` and `0.10` stay as written."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from causalgcrl.errors import InputError, suggest
from causalgcrl.graph.names import Text, clip, fault, place_of, split_outside_quotes
from causalgcrl.graph.reading.edges import ARROW

MAX_DEPTH, MAX_ALIASES = 4, 20
NAME_LISTS = ("nodes", "latent", "selection", "external")
MODEL_KEYS = ("noise", "standardized", "keep")
KEYS = ("horizon", "edges", *NAME_LISTS, "missing", "queries", "roles", *MODEL_KEYS)


def parse_yaml(text: str, source: str) -> dict[str, Any]:
    """The keywords of `build_graph`."""
    try:
        document = _Tree(YAML(typ="base").parse(text), source).document()
    except YAMLError as error:
        marked = isinstance(error, MarkedYAMLError)
        mark = (error.problem_mark or error.context_mark) if marked else None  # type: ignore[attr-defined]
        problem = error.problem if marked else str(error).splitlines()[0]  # type: ignore[attr-defined]
        raise InputError(
            f"{source}{f', line {mark.line + 1}' if mark else ''}: this is not valid YAML"
            f" ({problem}). Indent with spaces, begin each edge with '- ', and inside [ ] or"
            ' { } put names with a step in quotes, as in ["S[1]"].'
        ) from None
    if not isinstance(document, dict):
        cure = "Begin with the line `edges:`, and list the edges below it as `  - X -> Y`."
        raise InputError(f"{source}, line 1: expected keys such as edges and selection. {cure}")
    keywords: dict[str, Any] = {}
    for written, value in document.items():
        if (key := written.lower()) not in KEYS:
            raise fault(written, f"unknown key {clip(written)}. {suggest(written, KEYS)}")
        if key in ("horizon", "standardized", "keep") and isinstance(value, list | dict):
            raise fault(written, f"{key} takes one value, not a list.")
        if key in NAME_LISTS and isinstance(value, Text):
            value = _split(value)
        if key == "missing" and isinstance(value, list | dict):
            value = _indicators(value)
        if value is not None:
            keywords[key] = value
    return keywords


def _indicators(value: list[Any] | dict[str, Any]) -> object:
    """One mapping, from `X, Y: R` and from a list of entries too."""
    indicators = {}
    for entry in value if isinstance(value, list) else [value]:
        if not isinstance(entry, dict):
            return entry
        for names, indicator in entry.items():
            for name in _split(names):
                if name in indicators:
                    raise fault(name, f"{clip(name)} is given twice. Keep one indicator.")
                indicators[name] = indicator
    return indicators


def _split(names: str) -> list[Text]:
    """The names between commas. One in double quotes may hold a comma."""
    pieces = split_outside_quotes(",", names)[::2]
    return [Text.at(name.strip().strip('"'), place_of(names)) for name in pieces]


class _Tree:
    """Turns the parser's events into lists, mappings and located text, within the limits."""

    def __init__(self, stream: Iterator[Any], source: str) -> None:
        self.stream, self.source = stream, source
        self.anchors: dict[str, Any] = {}
        self.aliases = 0

    def document(self) -> Any:
        values = (self.value(e, 0) for e in self.stream if isinstance(e, events.NodeEvent))
        documents = [value for value in values if value]
        if len(documents) > 1:
            raise InputError(f"{self.source}: holds several documents. Remove the `---` lines.")
        return documents[0] if documents else None

    def value(self, event: Any, depth: int) -> Any:
        place, aliases_before = self.place(event), self.aliases
        if isinstance(event, events.AliasEvent):
            self.aliases += 1
            if event.anchor not in self.anchors or self.aliases > MAX_ALIASES:
                limit = f"An alias must follow its anchor, and a file may hold {MAX_ALIASES}."
                raise InputError(f"{place}: cannot use *{event.anchor}. {limit}")
            return self.anchors[event.anchor]
        if isinstance(event, events.ScalarEvent):
            value = self.scalar(event, place)
        elif depth == MAX_DEPTH:
            raise InputError(f"{place}: lists are nested over {MAX_DEPTH} deep. Flatten them.")
        elif isinstance(event, events.SequenceStartEvent):
            value = [item for item in self.items(depth) if item]
        else:
            value = self.mapping(list(self.items(depth)), place)
        # Only a value without aliases in it can be repeated, so that they cannot multiply.
        if event.anchor and self.aliases == aliases_before:
            self.anchors[event.anchor] = value
        return value

    def items(self, depth: int) -> Iterator[Any]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield self.value(event, depth + 1)

    def mapping(self, items: list[Any], place: str) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        seen: set[str] = set()
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not (key and isinstance(key, str)):
                raise InputError(f"{place}: a key must be plain text. Put it in quotes.")
            if (folded := key.lower() if key.lower() in KEYS else key) in seen:
                raise fault(key, f"{clip(key)} is given twice. Merge the two.")
            seen.add(folded)
            if folded == "selection" and value == "":
                raise fault(key, "selection is blank. Name its node, or delete the line.")
            entries[key] = None if value == "" else value
        return entries

    def scalar(self, event: Any, place: str) -> Any:
        if event.style == "|":
            lines = enumerate(event.value.splitlines(), start=1)
            return [Text.at(x.strip(), self.place(event, n)) for n, x in lines if x.strip()]
        if not event.style and event.value in ("~", "null"):
            return None
        # YAML joins the lines, which would turn "A -> B" and "C -> D" into a node "B C".
        wrapped = event.end_mark.line > event.start_mark.line
        if wrapped and len(re.findall(ARROW, event.value)) > 1:
            raise InputError(f"{place}: these lines run together. Begin each edge with '- '.")
        return Text.at(event.value.strip(), place)

    def place(self, event: Any, below: int = 0) -> str:
        return f"{self.source}, line {event.start_mark.line + 1 + below}"
