"""What CSV files and workbooks share: a header under any titles."""

import re
from collections.abc import Sequence
from typing import Any

from causalgcrl.errors import InputError

HEAD_ROWS = 100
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
