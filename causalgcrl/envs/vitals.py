"""The vital signs under the ICU simulator: generated, or from a table of real stays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from causalgcrl.arrays import Floats, Rng
from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

ROLES = (
    *("heart_rate", "glucose", "sodium", "anion_gap"),
    *("urea", "resistance", "bicarbonate", "urine", "magnesium"),
)
"""The parts that the first nine vitals play, in order. Fewer vitals take them in turn."""
HOURS, WIDTH, PERSISTENCE = 60, 25, 0.95
FEWEST_STAYS = 5


@dataclass(frozen=True, eq=False)
class Vitals:
    """Standardised hourly vitals. Without `stays`, each is an AR(1) series of unit variance.

    Parameters
    ----------
    names : tuple of str
        The vitals' names.
    stays : ndarray of shape (stays, hours, vitals), optional
        Real values to draw from.
    """

    names: tuple[str, ...] = (*ROLES, *(f"vital{i + 1}" for i in range(len(ROLES), WIDTH)))
    stays: Floats | None = None

    @property
    def hours(self) -> int:
        """How many hours a stay lasts."""
        return HOURS if self.stays is None else int(self.stays.shape[1])

    @cached_property
    def persistence(self) -> Floats:
        """The slope of each vital on its value an hour before."""
        if self.stays is None:
            return np.full(len(self.names), PERSISTENCE)
        before, after = self.stays[:, :-1], self.stays[:, 1:]
        return np.asarray((before * after).sum((0, 1)) / ((before**2).sum((0, 1)) + 1e-12))

    def sample(self, n: int, rng: Rng) -> Floats:
        """The vitals of n patients. No stay is used again until all have been."""
        if self.stays is not None:
            return self.stays[np.resize(rng.permutation(len(self.stays)), n)]
        series = rng.normal(size=(n, HOURS, len(self.names)))
        for hour in range(1, HOURS):
            series[:, hour] *= np.sqrt(1 - PERSISTENCE**2)
            series[:, hour] += PERSISTENCE * series[:, hour - 1]
        return series

    def split(self, rng: Rng) -> list[Vitals]:
        """Three parts that share no stay, for training (60%), validation and testing."""
        if self.stays is None:
            return [self] * 3
        cuts = [len(self.stays) * 3 // 5, len(self.stays) * 4 // 5]
        return [replace(self, stays=part) for part in np.split(rng.permutation(self.stays), cuts)]


def read_vitals(
    table: PathLike | pd.DataFrame,
    *,
    stay: str = "stay",
    hour: str = "hour",
    columns: Sequence[str] | None = None,
) -> Vitals:
    """Read a table with a row for each stay and hour.

    `columns` default to the 25 best-observed numeric ones that change within stays. Stays are cut
    to 60 hours, or to the median stay if that is shorter, and shorter ones are left out. Each
    vital is clipped to its middle 99%, filled forwards and then backwards, and standardised.

    Parameters
    ----------
    table : path or DataFrame
        The table.
    stay, hour : str
        The columns that say which stay and hour a row holds.
    columns : sequence of str, optional
        The vitals.
    """
    import pandas as pd

    from causalgcrl.data.reading import read_table

    frame: Any = table if isinstance(table, pd.DataFrame) else read_table(table)
    source = "the table" if frame is table else str(table)
    stays = frame[_named(frame, stay, source)]
    clock = _numbers(frame[_named(frame, hour, source)], source)
    values = _vitals(frame.drop(columns=[stays.name, clock.name]), stays, columns, source)
    elapsed = (clock - clock.groupby(stays).transform("min")) // 1
    lengths = elapsed.groupby(stays).max().dropna() + 1
    if (kept := lengths.index[lengths >= min(HOURS, lengths.median())]).size < FEWEST_STAYS:
        raise InputError(
            f"{source} has {len(kept)} usable stays in column {stays.name!r}. "
            f"Give at least {FEWEST_STAYS}, with a row for each hour."
        )
    hours = np.arange(min(HOURS, lengths[kept].min()))
    grid = (
        values.groupby([stays, elapsed]).mean().reindex(pd.MultiIndex.from_product([kept, hours]))
    )
    grid = grid.clip(grid.quantile(0.005), grid.quantile(0.995), axis=1)
    grid = grid.groupby(level=0).ffill().groupby(level=0).bfill()
    grid = ((grid - grid.mean()) / grid.std().where(grid.std() > 1e-12)).fillna(0)
    return Vitals(tuple(map(str, grid)), grid.to_numpy().reshape(len(kept), len(hours), -1))


def _vitals(
    frame: pd.DataFrame, stays: pd.Series, columns: Sequence[str] | None, source: str
) -> pd.DataFrame:
    """The named columns as numbers, or else the best-observed ones that change within stays."""
    import pandas as pd

    from causalgcrl.data.cells import without_codes

    if columns:
        names = [_named(frame, name, source) for name in columns]
    else:  # A stray word in a column of numbers is a fault, and does not make it a text column.
        frame = frame.select_dtypes(exclude=["datetime", "datetimetz", "timedelta"])
        numeric = frame.apply(pd.to_numeric, errors="coerce").count()
        names = list(frame.columns[2 * numeric > frame.count()])
    values = pd.DataFrame({name: _numbers(frame[name], source) for name in names}, frame.index)
    for name in values:
        values[name] = without_codes(name, values[name].to_numpy())[0]
    if not columns:
        varied = values.loc[:, values.groupby(stays).std().max() > 0]
        values = varied[varied.count().sort_values(ascending=False, kind="stable").index[:WIDTH]]
    if values.empty or not values.count().all():
        empty = brief(values.columns[values.count() == 0]) or "any vital that changes"
        raise InputError(f"{source} has no values for {empty}. Name vitals that have some.")
    return values


def _named(frame: pd.DataFrame, name: str, source: str) -> Any:
    known = {str(column).strip().casefold(): column for column in frame.columns}
    if (found := name if name in frame else known.get(name.strip().casefold())) is None:
        raise InputError(f"{source} has no column {name!r}. {suggest(name, frame.columns)}")
    return found


def _numbers(column: pd.Series, source: str) -> pd.Series:
    import pandas as pd

    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    if len(words := column[numbers.isna() & column.notna()]) or column.dtype.kind in "mM":
        row, text = next((words if len(words) else column).items())
        raise InputError(
            f"{source}, row {row}: column {column.name!r} holds {text!r}, which is not a number. "
            "Mend it, or name other columns."
        )
    return numbers.where(np.isfinite(numbers))
