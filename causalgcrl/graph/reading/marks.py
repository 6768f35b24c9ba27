"""The marks that other tools put on nodes, turned into the keys of a graph file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from causalgcrl.errors import brief, suggest
from causalgcrl.graph.names import Text, clip, fault, place_of
from causalgcrl.graph.queries import Query

_SPELLINGS = {
    "latent": ("latent", "unobserved", "hidden", "l", "u"),
    "selection": ("selected", "selection"),
    "external": ("external",),
    "exposure": ("exposure", "source", "e"),
    "outcome": ("outcome", "target", "o"),
    "adjusted": ("adjusted", "a"),
}
_MARKS = {spelling: mark for mark, spellings in _SPELLINGS.items() for spelling in spellings}
_COSMETIC = ("pos", "label", "beta", "eps")
_FALSE = ("false", "no", "0", "")


class Marks:
    """A file's nodes in order, and those that carry each mark."""

    def __init__(self) -> None:
        self.nodes: dict[str, None] = {}
        self.marked: dict[str, dict[str, None]] = {mark: {} for mark in _SPELLINGS}

    def add(self, name: str, attributes: Mapping[str, str], *, strict: bool = False) -> None:
        """`strict` is for dagitty, where an unknown bare word is a misspelt mark."""
        self.nodes.setdefault(name)
        for key, value in attributes.items():
            on = value.lower() not in _FALSE
            if key == "observed":  # DoWhy's way to mark a latent node.
                key, on = "latent", not on
            if key in _MARKS and (strict or (len(key) > 1 and key not in ("source", "target"))):
                self.marked[_MARKS[key]].pop(name, None)
                self.marked[_MARKS[key]].update({name: None} if on else {})
            elif strict and value == "true" and key not in _COSMETIC:
                raise fault(key, f"unknown mark {clip(key)}. {suggest(key, _MARKS)}")

    def keywords(self, edges: Iterable[tuple[str, ...]]) -> dict[str, Any]:
        """The keywords of `build_graph`, and `notes` on what became of the marks."""
        marked = {mark: list(names) for mark, names in self.marked.items()}
        keywords: dict[str, Any] = {key: marked[key] for key in ("latent", "selection", "external")}
        if marked["exposure"] and marked["outcome"]:
            query = Query(tuple(marked["outcome"]), tuple(marked["exposure"]))
            keywords["queries"] = [Text.at(str(query), place_of(marked["outcome"][0]))]
        if marked["adjusted"]:
            keywords["notes"] = [
                f"The mark `adjusted` on {brief(marked['adjusted'])} was not applied: adjustment"
                " sets are found for you. To condition on a node, name it in a query after the bar."
            ]
        return keywords | {"edges": edges, "nodes": list(self.nodes)}
