"""What every format is turned into before it becomes `Trajectories`, and the limits on it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from causalgcrl.data import cells
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief, suggest

MAX_COLUMNS = 10_000
MAX_BYTES = 64 * 2**30
"""The most that a file read piece by piece may hold once unpacked."""
MAX_WHOLE_BYTES = 2**30
"""The same for what must be in memory at once, such as a workbook or one episode."""
MAX_RATIO = 300
"""How many times its own size a file may unpack to, past the first `SMALL_BYTES`."""
SMALL_BYTES = 2**27
CHUNK_CELLS = 1_000_000


@dataclass(frozen=True, slots=True)
class Source:
    """A table that arrives in chunks, each indexed by the row numbers that the user sees."""

    name: str
    chunks: Iterable[pd.DataFrame]
    notes: list[Note] = field(default_factory=list)
    """Reading the chunks may add to these."""
    native: bool = False
    """Whether a format fixes what the columns' names mean, as against a person."""
    defaults: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns of a role, where the format's are not what the names suggest."""
    levels: Mapping[str, range] = field(default_factory=dict)
    """The values of each column that the format declares discrete."""
    tidy: Callable[[pd.DataFrame], pd.DataFrame] = cells.tidy
    """Converts columns of numbers as this source spells them, and leaves others as they are."""
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns that each of the format's vectors became, where their names do not show it."""
    scheduled: bool = False
    """Whether every visit that was planned has a row, so that a long wait is no gap."""
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    """What each code means, in the columns for which the file says."""
    categorical: Collection[str] = ()
    """The columns whose numbers the file shows to be labels."""


def left_out(names: Collection[str]) -> list[Note]:
    """The note that names the images that a reader passed over, if there were any."""
    message = f"Images were left out: {brief(names)}. To use them, log features of them instead."
    return [Note(message, columns=tuple(names))] if names else []


def pick_tables(path: object, names: list[str], sheet: str | None) -> list[str]:
    """The table of a file that `sheet` names, or else all of them."""
    if sheet is None:
        return names
    if picked := [name for name in names if name.casefold() == sheet.casefold()]:
        return picked
    raise InputError(f"{path} has no sheet {sheet!r}. {suggest(sheet, names)}")


def check_size(name: object, size: float, *, packed: int = 0, limit: int = MAX_BYTES) -> None:
    """Refuse `size` bytes past the limit, or far more than a file of `packed` bytes should hold."""
    if packed:
        limit = min(limit, max(SMALL_BYTES, MAX_RATIO * packed))
    if size > limit:
        raise InputError(
            f"{name} unpacks to {size / 2**20:,.0f} MiB or more, and the limit for it is "
            f"{limit / 2**20:,.0f} MiB. Save fewer episodes or columns, or save it uncompressed."
        )


def chunk_rows(name: object, columns: int) -> int:
    """How many rows of a table this wide make a chunk."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save one row for each step, with only the columns that you need."
        )
    return CHUNK_CELLS // max(columns, 1)
