"""Wide tables, with a row for each episode and a column for each visit: `CD4_0, A0, CD4_1`."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from causalgcrl.errors import InputError, suggest

Visits = dict[int, str]
"""One variable's column at each visit."""
_WORD = r"(?:t|v|w|m|time|step|visit|wave|day|week|month|year)[\s._]?"


def visits_of(header: Iterable[str], stem: str) -> Visits:
    """Find one variable's columns.

    Parameters
    ----------
    header : iterable of str
        A table's column names.
    stem : str
        The variable, in any letter case. `L` finds `L1`, `L_1`, `L.1`, `L[1]`, `L_t1` and `t1_L`.

    Returns
    -------
    dict of int to str
        The column for each visit's number, in order of the numbers.
    """
    name = re.escape(stem)
    pattern = rf"{name}(?:[\s._]{_WORD}|[\s._\[(]*)(\d+)[\])]?|{_WORD}(\d+)[\s._]?{name}"
    found: Visits = {}
    for column in header:
        if match := re.fullmatch(pattern, column, re.IGNORECASE):
            number = int(match[1] or match[2])
            if found.setdefault(number, column) != column:
                raise InputError(
                    f"Both {found[number]!r} and {column!r} could be {stem!r} at visit {number}. "
                    "Rename one."
                )
    return dict(sorted(found.items()))


def repeated(header: Iterable[str]) -> dict[str, Visits]:
    """Find the variables that have a column at two visits or more.

    Parameters
    ----------
    header : iterable of str
        A table's column names.

    Returns
    -------
    dict
        For each variable, what `visits_of` returns.
    """
    pattern = rf"(.+?)(?:[\s._]{_WORD}|[\s._\[(]*)\d+[\])]?|{_WORD}\d+[\s._]?(.+)"
    stems: dict[str, list[str]] = {}
    for column in header:
        if match := re.fullmatch(pattern, column, re.IGNORECASE):
            stems.setdefault(match[1] or match[2], []).append(column)
    return {stem: visits_of(columns, stem) for stem, columns in stems.items() if len(columns) > 1}


def to_long(
    table: pd.DataFrame,
    variables: Sequence[str] | Mapping[str, Visits] | None = None,
    *,
    step: str = "step",
) -> pd.DataFrame:
    """Turn a wide table into one with a row for each visit.

    Parameters
    ----------
    table : DataFrame
        A row for each episode.
    variables : sequence of str or mapping, optional
        The stems of the columns that repeat, or each variable's column at each visit. By
        default, all that `repeated` finds.
    step : str
        The name of the new column of visits' numbers.

    Returns
    -------
    DataFrame
        Every visit of every episode, under the episode's own index. A variable is missing at a
        visit that has no column for it, and the other columns are repeated on each row.

    Examples
    --------
    >>> to_long(pd.DataFrame({"age": [40], "L0": 5, "A0": 1, "L1": 6}), ["L", "A"])
       step  age  L    A
    0     0   40  5  1.0
    0     1   40  6  NaN
    """
    header = [column for column in table if isinstance(column, str)]
    if variables is None:
        variables = repeated(header)
    elif not isinstance(variables, Mapping):
        variables = {stem: visits_of(header, stem) for stem in variables}
    for stem, visits in variables.items():
        if not visits:
            raise InputError(f"No column is {stem!r} with a number. {suggest(stem, header)}")
    if not variables:
        raise InputError("No column is repeated with a visit's number, as in dose_1 and dose_2.")
    numbers = sorted({number for visits in variables.values() for number in visits})
    fixed = table.drop(columns=[c for visits in variables.values() for c in visits.values()])
    for name in {step, *variables}.intersection(fixed):
        raise InputError(f"The long table would have two columns called {name!r}. Rename one.")

    row, visit = np.divmod(np.arange(len(table) * len(numbers)), len(numbers))
    long = fixed.iloc[row].reset_index(drop=True)
    long.insert(0, step, np.array(numbers)[visit])
    for stem, visits in variables.items():
        places = np.arange(len(table)) * len(numbers)
        parts = [table[c].set_axis(places + numbers.index(n)) for n, c in visits.items()]
        long[stem] = pd.concat([part for part in parts if part.notna().any()] or parts)
    return long.set_axis(table.index[row])
