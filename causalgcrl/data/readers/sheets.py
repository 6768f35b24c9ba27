"""What CSV files and workbooks share: a header under any titles, and a way to spell numbers."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from causalgcrl.data.cells import TEXT, plain_numbers
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError

HEAD_ROWS = 100
_SPACES = " \u00a0\u202f'’"
Rows = Sequence[Sequence[Any]]


def filled(row: Sequence[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in row)


def find_header(rows: Rows) -> int:
    """The first row that is about as full as any. Those above are titles or comments."""
    comment = [bool(row) and str(row[0]).startswith(("# ", "##")) for row in rows]
    counts = [0 if skip else filled(row) for row, skip in zip(rows, comment, strict=True)]
    most = max(counts, default=0)
    full = (
        count > most * 2 / 3 or (count == most - 1 > 1 and not str(row[0]).strip())
        for row, count in zip(rows, counts, strict=True)
    )
    first = next((i for i, wide in enumerate(full) if wide), 0)
    # numpy writes its header as a comment.
    return first - 1 if first and comment[first - 1] and not names_in(rows[first]) else first


def names_in(row: Sequence[Any]) -> int:
    """How many cells start as a column's name would."""
    return sum(bool(re.match(r"(?!(nan|inf)$)[#\s]*[^\W\d]", str(cell))) for cell in row)


def column_names(place: str, header: Sequence[Any]) -> list[str]:
    if not names_in(header):
        raise InputError(f"{place}: these are not names. Add a row that names the columns.")
    names = [str(cell).strip().removeprefix("# ") for cell in header]
    return [name or f"column {i + 1}" for i, name in enumerate(names)]


def number_reader(
    sample: Iterable[object], notes: list[Note], separator: str = ""
) -> Callable[[pd.Series], pd.Series]:
    """A function that reads columns of text with the decimal mark that the sample shows.

    Only cells that can be read one way count: 1,5 and 1.5 do, and 1,500 does not. With no such
    cell, 1,500 stays text unless commas separate the cells, and is refused if it is used.
    """
    texts = {cell.strip() for cell in sample if isinstance(cell, str)}
    points, commas = (set(filter(re.compile(_spelling(*m)).fullmatch, texts)) for m in (".,", ",."))
    comma = len(commas - points) > len(points - commas)
    if comma:
        notes.append(Note("Numbers were read with a decimal comma."))
    elif separator == ";" and not points - commas and any("." in cell for cell in points):
        notes.append(Note("Numbers such as 1.500 were read as decimals, not thousands."))
    point, group = ",." if comma else ".," if points - commas or separator == "," else ". "

    def read(column: pd.Series) -> pd.Series:
        if not comma:
            column = plain_numbers(column)
        if column.dtype.kind != "O":
            return column
        cells = column.astype(TEXT).str.strip()
        spelled = cells.str.fullmatch(_spelling(point, group)).fillna(False)
        if column.dtype == object:  # A workbook's own numbers are not spelled at all.
            spelled &= column.map(type).eq(str)
        plain = cells.str.replace(f"[{group}{_SPACES}]", "", regex=True).str.replace(point, ".")
        return plain_numbers(cells.mask(spelled, plain))

    return read


def _spelling(point: str, group: str) -> str:
    """The pattern of a number with this decimal mark, and this mark between thousands."""
    whole = rf"([1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+|\d*)"
    return rf"[-+−]?{whole}([{point}]\d+)?([eE][-+]?\d+)?( ?%)?"
