"""Names of nodes, such as `S[3]` and `S[t+1]`, and text that remembers where it was written."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from causalgcrl.errors import InputError

_WORD = r'[^\s\[\](){},;:|<>="#]+'
_PLAIN = re.compile(rf"{_WORD}(?: {_WORD})*")
_INDEX = re.compile(r"\[\s*(?:(-?\d{1,9})|([tT])\s*(?:([-+−])\s*(\d{1,9}))?)\s*\]")
_STEP = re.compile(r"(.+)\[(-?\d{1,9})\]", re.DOTALL)


class Text(str):
    """A string from a file. `place` names the file and the line, for error messages."""

    place: str = ""

    @classmethod
    def at(cls, text: str, place: str) -> "Text":
        located = cls(text)
        located.place = place
        return located


def place_of(value: object) -> str:
    """The file and line that a value was read from, or "" if it came from Python."""
    return value.place if isinstance(value, Text) else ""


def fault(value: object, message: str) -> InputError:
    """An error about `value`, prefixed with its place when it has one."""
    return InputError(f"{place}: {message}" if (place := place_of(value)) else message)


class Term(NamedTuple):
    """A variable and its index. `anchor` is "t", "T", "" for a fixed step, or None for no index."""

    variable: str
    anchor: str | None = None
    offset: int = 0

    def step(self, t: int, horizon: int) -> int:
        return self.offset + {"t": t, "T": horizon}.get(self.anchor or "", 0)

    def node(self, t: int, horizon: int) -> str:
        if self.anchor is None:
            return self.variable
        return node_at(self.variable, self.step(t, horizon))


def node_at(variable: str, step: int) -> str:
    return f"{variable}[{step}]"


def variable_and_step(node: object) -> tuple[str, int | None]:
    """Split a node's name into its variable and its step.

    Parameters
    ----------
    node : str
        A name such as "S[3]" or "U".

    Returns
    -------
    tuple
        Such as ("S", 3) or ("U", None).
    """
    match = _STEP.fullmatch(str(node))
    return (match[1], int(match[2])) if match else (str(node), None)


def term_of(name: str) -> Term:
    """Split off a trailing index, if there is one. Any other text is part of the name."""
    start = name.rfind("[")
    if start > 0 and (index := _INDEX.fullmatch(name, start)):
        return Term(name[:start].rstrip(), *_anchor_and_offset(index))
    return Term(str(name))


def _anchor_and_offset(index: re.Match[str]) -> tuple[str, int]:
    fixed, anchor, sign, offset = index.groups()
    return anchor or "", int(fixed or offset or 0) * (1 if sign in (None, "+") else -1)


def with_step(text: str, t: int, horizon: int) -> str:
    """Replace every index in the text by its step: `beta[t+1]` is `beta[4]` at t = 3."""
    filled = _INDEX.sub(lambda index: Term("", *_anchor_and_offset(index)).node(t, horizon), text)
    return Text.at(filled, place_of(text))


def split_outside_quotes(separator: str, text: str) -> list[str]:
    """Pieces of text at the even positions, and what matched `separator` at the odd ones."""
    pieces, start = [], 0
    for match in re.finditer(rf'"[^"]*"|({separator})', text):
        if match[1]:
            pieces += [text[start : match.start()], match[1]]
            start = match.end()
    return [*pieces, text[start:]]


def parse_names(text: str, whole: str) -> list[Term]:
    """The comma-separated names in `text`, which is a part of the edge or query `whole`."""
    terms = []
    for piece in split_outside_quotes(",", text)[::2]:
        name = " ".join(piece.split())
        term = term_of(name)
        if re.fullmatch(r'"[^"]+"', piece.strip()):
            term = term_of(piece.strip()[1:-1])
        elif not name:
            raise fault(whole, f"a name is missing in {clip(whole)}.")
        elif not _PLAIN.fullmatch(term.variable):
            raise fault(
                whole,
                f"cannot read the name {clip(name)} in {clip(whole)}. Separate names by commas,"
                " write steps as S[t], S[t+1], S[T] or S[3], and put other symbols in"
                ' "double quotes".',
            )
        terms.append(term)
    return terms


def spell(nodes: Iterable[object]) -> str:
    """A list of names as a query would hold it."""
    names = map(str, nodes)
    return ", ".join(n if _PLAIN.fullmatch(term_of(n).variable) else f'"{n}"' for n in names)


def clip(text: object) -> str:
    """Users' text, quoted and cut to a length that fits in a message."""
    text = str(text)
    return repr(text if len(text) <= 80 else text[:77] + "...")
