"""What the cells of a column mean: numbers, flags or labels.

Columns are indexed by the file's row numbers, so that each refusal can name its place.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalgcrl.arrays import Floats, Ints
from causalgcrl.errors import InputError, brief

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "#N/A", r"\N")
"""What stands for a missing value in any column."""
# pandas 2.2 anchors only the outer alternatives of a pattern that is not a group.
_NO_NUMBER = r"(?:(?i:n\.?/?a\.?|null)|None|[-–—.?]|#[A-Z/0]+[!?])"
"""What stands for one among numbers, and may be a label elsewhere."""
_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_SHORT_FLAGS = {"t": 1, "y": 1, "f": 0, "n": 0}
_CODE = re.compile(r"[0-9]+|[1-9][0-9]*\.[0-9]*[1-9]0*")
_FEW_CODES = 64
SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average")
"""What names a last row that sums up the others."""
MISSING_CODES = [
    sign * (10**k - less) for sign in (1, -1) for k in range(2, 7) for less in (1, 2, 3)
]
"""Numbers such as 99, 998 and -999, which surveys and instruments write for a missing value."""
MAX_LEVELS = 100_000
"""A discrete space with more values than this is coded by those that occur."""
TEXT = pd.StringDtype("pyarrow")


def refuse(source: str, column: pd.Series, bad: object, problem: str) -> InputError:
    """The error for the first of a column's `bad` cells."""
    cells = column[bad]
    more = f" ({len(cells) - 1:,} more like it)" if len(cells) > 1 else ""
    place = f"{source}, row {cells.index[0]}, column {column.name!r}"
    return InputError(f"{place}: {str(cells.iloc[0])[:60]!r}{more} {problem}")


def text(column: pd.Series) -> pd.Series:
    """Each cell as trimmed text, or missing."""
    cells = column.astype(TEXT).str.strip()
    if not pc.all(pc.string_is_ascii(pa.array(cells)), min_count=0).as_py():
        cells = cells.str.normalize("NFC").str.replace("\u00a0", " ")
    return cells.mask(cells.isin(MISSING))


def plain_numbers(column: pd.Series) -> pd.Series:
    """A text column as floats if every cell is plainly a number, or else as it is."""
    if isinstance(column.dtype, pd.StringDtype):
        cells = pa.array(column)
        with suppress(pa.ArrowInvalid):
            cells[:64].cast(pa.float64())  # A cast that fails is slow, so try a few first.
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
            return pd.Series(values, column.index, name=column.name)
    return column


def look_like_codes(column: pd.Series) -> bool:
    """Whether text holds codes that would merge as numbers: 250.1 and 250.10, or 007 and 7.

    Measurements may be spelled in two ways too, so codes must be few, or all shaped like ICD-9's.
    """
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    for cells in (column.iloc[: 4 * _FEW_CODES], column):  # The first rows clear most columns.
        if column.dtype == object:
            cells = cells[cells.map(type).eq(str)].astype(TEXT)
        distinct = pc.unique(pa.array(cells)).drop_null()
        shaped = pc.match_substring_regex(distinct, r"^(\d{3}|[VE]\d+)(\.\d\d?)?$")
        if len(distinct) > _FEW_CODES and not pc.all(shaped).as_py():
            return False
    return len(_merging(distinct.to_pylist())) > 0


def _merging(spellings: Iterable[str]) -> list[str]:
    """Two spellings of one number, other than 2 and 2.0, or 0.5 and 0.50, if there are any."""
    seen: dict[float, str] = {}
    for cell in spellings:
        if _CODE.fullmatch(cell) and seen.setdefault(float(cell), cell) != cell:
            return [seen[float(cell)], cell]
    return []


def tidy(chunk: pd.DataFrame) -> pd.DataFrame:
    """A table with each column of text that plainly holds numbers as floats."""
    columns = {k: c if look_like_codes(c) else plain_numbers(c) for k, c in chunk.items()}
    return pd.DataFrame(columns, chunk.index, copy=False)


def parse(column: pd.Series, *, flags: bool = True) -> tuple[Floats, pd.Series]:
    """A column's numbers, with NaN for its other cells, and which of those cells are words."""
    column = plain_numbers(column)
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan), pd.Series(False, column.index)
    cells = text(column).str.replace("−", "-")
    percent = cells.str.endswith("%").fillna(False)
    cells = cells.mask(percent, cells.str.replace(r"\s*%$", "", regex=True))
    number = cells.str.fullmatch(_NUMBER).fillna(False)
    values = plain_numbers(cells.where(number)).to_numpy(float) / np.where(percent, 100, 1)
    words = ~(number | cells.str.fullmatch(_NO_NUMBER).fillna(True))
    if flags and words.any():
        truth = cells[words].str.lower().map(_FLAGS).to_numpy(float, na_value=np.nan)
        if not np.isnan(truth).any():
            values[words.to_numpy(bool)] = truth
            words[:] = False
    return values, words.astype(bool)


def typed(column: pd.Series) -> pd.Series:
    """A column as whole numbers, floats or text, whichever is the first to fit."""
    if column.dtype.kind in "biu":  # pandas' own whole numbers and flags may have gaps.
        plain = getattr(column.dtype, "numpy_dtype", column.dtype)
        return column.astype(float if column.hasnans else plain)
    if column.dtype.kind not in "fO" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    values, words = parse(column, flags=False)
    if words.any() or look_like_codes(column):
        return text(column)
    whole = (abs(values) < 2**53).all() and (values == values.round()).all()
    return pd.Series(values.astype(int) if whole else values, column.index)


def numbers(source: str, column: pd.Series) -> Floats:
    values, words = parse(column)
    if words.any():
        raise refuse(source, column, words, "is not a number. Correct it or leave the cell empty.")
    return values


def without_codes(name: object, values: Floats) -> tuple[Floats, list[str]]:
    """A column of amounts with NaN for its missing-value codes, and a note if it had any.

    A code is one of `MISSING_CODES` that recurs, further from the other values than those are from
    each other, or that alone is negative.
    """
    if not (suspect := np.isin(values, MISSING_CODES)).any():
        return values, []
    others = values[np.isfinite(values) & ~suspect]
    if not len(others) or (low := others.min()) == (high := others.max()):
        return values, []
    codes, counts = np.unique(values[suspect], return_counts=True)
    apart = (np.maximum(low - codes, codes - high) > high - low) & (counts.sum() > 1)
    if not len(codes := codes[apart | ((codes < 0) & (low >= 0))]):
        return values, []
    coded = np.isin(values, codes)
    note = f"{name} has {coded.sum():,} codes such as {codes[0]:g}, which were read as missing."
    return np.where(coded, np.nan, values), [note]


def flags(source: str, column: pd.Series) -> Floats:
    """A column of yes and no as 1 and 0, with NaN where it is empty."""
    values, words = parse(column)
    if words.any():
        spelled = text(column[words]).str.lower().map(_FLAGS | _SHORT_FLAGS)
        values[words] = spelled.to_numpy(float, na_value=-1)
    if (bad := ~(np.isin(values, (0, 1)) | np.isnan(values))).any():
        raise refuse(source, column, bad, "is not a flag. Write 1 or 0, true or false, yes or no.")
    return values


def labels(column: pd.Series) -> tuple[Ints, tuple[str, ...]]:
    """A code for each cell, or -1 if it is empty, and the labels in their natural order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(int), tuple(map(str, column.cat.categories))
    codes, distinct = pd.factorize(column)
    names = identifiers(pd.Series(distinct))
    if names.duplicated().any() and names.str.fullmatch(r"\d+\.\d+").any():
        names = text(pd.Series(distinct))  # Among codes such as 250.1, 250.0 is not 250.
    values, _ = parse(names, flags=False)
    order = pd.DataFrame({"value": values, "name": names}).sort_values(["value", "name"])
    known = pd.Index(order["name"].dropna().unique())
    return np.append(known.get_indexer(names), -1)[codes], tuple(known)


def look_alike(name: object, labels: tuple[str, ...]) -> list[str]:
    """A note on the labels that differ only in letter case, width or a final full stop, if any."""
    keys = pd.Index([normalize("NFKC", label).casefold().rstrip(".") for label in labels])
    alike = list(compress(labels, keys.duplicated(keep=False)))
    note = f"{name!r} has labels that look alike but were kept apart: {brief(alike)}."
    return [note] if alike else []


def identifiers(column: pd.Series) -> pd.Series:
    """Cells as names. A whole number has one name whether or not it was saved as a float."""
    if column.dtype.kind in "iu":
        return pd.Series(pd.array(pa.array(column).cast(pa.large_string()), TEXT), column.index)
    return text(column).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def variable(
    source: str, column: pd.Series, categorical: bool, levels: range | None
) -> tuple[Floats, tuple[str, ...]]:
    """A state, action or goal column as numbers, or as codes with their labels."""
    if levels and len(levels) <= MAX_LEVELS:
        values = numbers(source, column)
        if (bad := (values < levels.start) | (values >= levels.stop)).any():
            space = f"{levels.start} to {levels.stop - 1}"
            raise refuse(
                source, column, bad, f"is outside its space, {space}. Correct one of them."
            )
        return values - levels.start, tuple(map(str, levels))
    if not (categorical or levels) and not isinstance(column.dtype, pd.CategoricalDtype):
        values, words = parse(column)
        if not words.any() and look_like_codes(column):
            first, second = _merging(text(column).dropna().unique())
            problem = (
                f"and {first!r} are one number, but may be two codes. Name the column in "
                "--categorical, or write each number one way."
            )
            raise refuse(source, column, text(column).eq(second).fillna(False), problem)
        if not words.any():
            return values, ()
        cure = "Correct it, leave the cell empty, or name the column in --categorical."
        if np.count_nonzero(~np.isnan(values)) >= words.sum():
            raise refuse(source, column, words, f"is not a number, unlike most others. {cure}")
        distinct = text(column).dropna().drop_duplicates()
        if len(distinct) > 12 and distinct.str.match(r"[^A-Za-z]*\d").mean() > 0.5:
            raise refuse(source, column, words, f"is not a plain number. {cure}")
        if len(distinct) > max(1000, len(column) / 2):
            raise refuse(source, column, words, f"is text that hardly ever repeats. {cure}")
    codes, names = labels(column)
    return np.where(codes < 0, np.nan, codes), names
