"""Numbers as text, with one decimal mark for a whole file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from causalgcrl.data.cells import TEXT, look_like_codes, plain_numbers, refuse
from causalgcrl.data.trajectories import Note

_SPACES = " \u00a0\u202f'’"
_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}


def _spelling(point: str, group: str) -> str:
    """The pattern of a number with this decimal mark, and this mark between thousands."""
    whole = rf"([1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+|\d*)"
    return rf"[-+−]?{whole}([{point}]\d+)?([eE][-+]?\d+)?( ?%)?"


@dataclass
class Decimals:
    """Reads a file's chunks in turn, and refuses a number that contradicts an earlier one.

    Only cells that can be read one way show the mark: 1,5 and 1.5 do, and 1,500 does not. The
    columns in use decide, or else the file's first cells. With no such cell, 1,500 stays text
    unless commas separate the cells, and is refused if it is used.
    """

    source: str
    notes: list[Note]
    separator: str = ""
    hinted: str | None = None
    """The mark that the file's first cells show, in any column, if they all agree."""
    mark: str | None = None
    witness: str = ""
    """The cell that settled the mark, and its place."""
    _noted: set[str] = field(default_factory=set)

    def hint(self, sample: Iterable[object]) -> "Decimals":
        texts = {cell.strip() for cell in sample if isinstance(cell, str)}
        fits = {m: set(filter(re.compile(_spelling(m, _OTHER[m])).fullmatch, texts)) for m in ".,"}
        shown = [mark for mark in ".," if fits[mark] - fits[_OTHER[mark]]]
        self.hinted = shown[0] if len(shown) == 1 else None
        return self

    def __call__(self, chunk: pd.DataFrame) -> pd.DataFrame:
        columns, texts = {}, {}
        for name, column in chunk.items():
            columns[name] = column if look_like_codes(column) else plain_numbers(column)
            if column.dtype.kind == "O" and (self.mark != "." or columns[name] is column):
                texts[name] = _text(column)
                if self.mark is None and columns[name] is not column:
                    self._observe(texts[name].iloc[:100])  # Enough to spare most files the rest.
                if self.mark != "." or columns[name] is column:
                    self._observe(texts[name])
        for cells in texts.values():
            self._assume(cells)
        point = self.mark or "."
        group = _OTHER[point] if self.mark or self.separator == "," else " "
        if point == ",":
            self._note("Numbers were read with a decimal comma.")
        for name, cells in texts.items():
            if point == "," or columns[name].dtype.kind == "O":
                spelled = cells.str.fullmatch(_spelling(point, group)).fillna(False)
                plain = cells.str.replace(f"[{group}{_SPACES}]", "", regex=True)
                column = chunk[name].astype(TEXT).mask(spelled, plain.str.replace(point, "."))
                columns[name] = column if look_like_codes(column) else plain_numbers(column)
        return pd.DataFrame(columns, chunk.index, copy=False)

    def _observe(self, cells: pd.Series) -> None:
        """Settle the mark by the cells that can be read only one way."""
        marked = cells[cells.str.contains("[.,]").fillna(False)]
        fits = {mark: marked.str.fullmatch(_spelling(mark, _OTHER[mark])) for mark in ".,"}
        if 2 * (fits["."] | fits[","]).sum() < len(marked):
            return  # These are words.
        for mark in sorted(".,", key=lambda mark: -fits[mark].sum()):
            only = fits[mark] & ~fits[_OTHER[mark]]
            if only.any() and self.mark == _OTHER[mark]:
                problem = (
                    f"has a decimal {_NAMES[mark]}, but {self.witness} was read with a decimal "
                    f"{_NAMES[_OTHER[mark]]}. Write all numbers one way."
                )
                raise refuse(self.source, marked, only, problem)
            if only.any() and self.mark is None:
                self._settle(mark, marked[only])

    def _assume(self, cells: pd.Series) -> None:
        """Settle the mark where only cells such as 1.500 need one."""
        if self.mark:
            return
        marks = "[.,]" if self.hinted or self.separator == "," else r"\."
        either = cells.str.fullmatch(rf"[-+−]?\d{{1,3}}{marks}\d{{3}}( ?%)?").fillna(False)
        if either.any():
            self._settle(self.hinted or ".", cells[either])
            if self.separator == ";" and not self.hinted:
                self._note("Numbers such as 1.500 were read as decimals, not thousands.")

    def _settle(self, mark: str, cells: pd.Series) -> None:
        self.mark = mark
        self.witness = f"{cells.iloc[0]!r} (row {cells.index[0]}, column {cells.name!r})"

    def _note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self.notes.append(Note(message))


def _text(column: pd.Series) -> pd.Series:
    """The cells that are text, trimmed. A workbook's own numbers are not spelled at all."""
    if column.dtype == object:
        column = column.where(column.map(type).eq(str))
    return column.astype(TEXT).str.strip()
