"""Read a column of times, and hold it against the order in which the rows stand."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from causalgcrl.arrays import Floats, Ints
from causalgcrl.data import cells
from causalgcrl.data.source import Source
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError

_DAY = pd.Timedelta(days=1)
_CLOCK = r"(?:\d\d?:\d\d(:\d\d(\.\d+)?)?|(?i:\d\d?(:\d\d){0,2} ?[ap]\.?m\.?))"
_DURATION = r"(\d+ days?,? )?\d+:\d\d(:\d\d(\.\d+)?)?"
_SHORT_DATE = r"^(\d\d?)([./-](?:\d\d?|[A-Za-z]{3})[./-])(\d\d)\b"
_CURE = "Write times as numbers, or dates as 2024-12-31 23:59."


@dataclass(frozen=True)
class Pairs:
    """Each two rows of one episode that follow each other in the file, episode by episode."""

    earlier: Ints
    later: Ints
    episode: Ints

    @classmethod
    def of(cls, episode: Ints, rows: Ints) -> "Pairs":
        rows = rows[np.argsort(episode[rows], kind="stable")]
        same = np.diff(episode[rows]) == 0
        return cls(rows[:-1][same], rows[1:][same], episode[rows[1:]][same])

    def waits(self, time: Floats) -> Floats:
        return time[self.later] - time[self.earlier]

    def reversed(self) -> "Pairs":
        return Pairs(self.later[::-1], self.earlier[::-1], self.episode[::-1])


def read_times(source: Source, column: pd.Series, episode: Ints) -> Floats:
    """Numbers as they are; dates and clock times as days since the earliest."""
    numeric = _numbers(source.name, column)
    if numeric is not None:
        usable = np.isfinite(numeric)
    else:
        usable = (column if column.dtype.kind in "mM" else cells.text(column)).notna().to_numpy()
    pairs = Pairs.of(episode, np.flatnonzero(usable & (episode >= 0)))
    time = _days(source, column, pairs) if numeric is None else numeric
    if (back := pairs.waits(time) < 0).any():
        forward = np.mean(back) <= 0.5
        ordered = pairs if forward else pairs.reversed()
        if _starts_again(time, ordered) or _goes_round(time, ordered):
            cure = "If it starts again, as at midnight or New Year, write it in full."
            wrong = ordered.later[ordered.waits(time) < 0]
            raise _contradiction(source.name, column, wrong, f"{cure} If not, sort by it.")
        if numeric is not None and _end_in_years(time[usable]):
            raise _contradiction(source.name, column, pairs.later[back], _CURE)
        count = len(np.unique(pairs.episode[back]))
        source.notes.append(
            Note(f"Rows were put in order of {column.name!r} in {count:,} episodes.")
        )
    return time


def _numbers(source: str, column: pd.Series) -> Floats | None:
    """The times, if they are plain numbers and not dates written as 20241231."""
    if column.dtype.kind in "mM":
        return None
    values, words = cells.parse(column, flags=False)
    if np.count_nonzero(~np.isnan(values)) < words.sum():
        return None
    values = cells.numbers(source, column)
    if not ((values > 19_000_000) & (values < 21_000_000) | np.isnan(values)).all():
        return values
    known = cells.identifiers(pd.Series(np.unique(values)).dropna())
    dated = len(known) and pd.to_datetime(known, format="%Y%m%d", errors="coerce").notna().all()
    return None if dated else values


def _days(source: Source, column: pd.Series, pairs: Pairs) -> Floats:
    if column.dtype.kind in "mM":
        moments = column
    else:
        codes, distinct = pd.factorize(cells.identifiers(column))
        first = column.index[np.unique(codes, return_index=True)[1][-len(distinct) :]]
        texts = pd.Series(distinct, first, name=column.name)
        clock = pd.Series(dtype=float)
        if texts.str.fullmatch(_CLOCK).all():
            clock = _parse("2000-01-01 " + texts, "mixed")
        if len(clock) and clock.notna().all():
            return _past_midnight(source, column, _since_first(_take(clock, codes)), pairs)
        if texts.str.fullmatch(_DURATION).all():
            read = pd.to_timedelta(texts.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True))
        elif texts.str.match(_SHORT_DATE).any():
            read = _short_dates(source, texts, codes, pairs)
        else:
            read = _one_of(source.name, texts, _readings(texts))
        moments = _take(read, codes)
    days = _since_first(moments)
    if moments.dtype.kind == "M":
        _refuse_clock_change(source.name, column, moments, days, pairs)
    return days


def _take(distinct: pd.Series, codes: Ints) -> pd.Series:
    return pd.Series(distinct.array.take(codes, allow_fill=True))


def _since_first(moments: pd.Series) -> Floats:
    return np.array((moments - moments.min()) / _DAY, dtype=float)


def _parse(texts: pd.Series, form: str, dayfirst: bool = False) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(texts, format=form, dayfirst=dayfirst, utc=True, errors="coerce")


def _readings(texts: pd.Series) -> list[pd.Series]:
    """The dates with the month first and with the day first, or once if they are ISO's."""
    if (dates := _parse(texts, "ISO8601")).notna().all():
        return [dates]
    with warnings.catch_warnings(action="ignore"):
        forms = [guess_datetime_format(texts.iloc[0], dayfirst=first) for first in (False, True)]
    readings = [_parse(texts, form) for form in forms if form]
    if any(reading.notna().all() for reading in readings):
        return readings
    # Reading each cell by itself is slow, so it is tried only if the first is a date.
    if _parse(texts.iloc[:1], "mixed").notna().all():
        return [_parse(texts, "mixed", first) for first in (False, True)]
    return [dates]


def _one_of(source: str, texts: pd.Series, readings: list[pd.Series]) -> pd.Series:
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        raise cells.refuse(source, texts, readings[0].isna(), f"is not a time. {_CURE}")
    if (differ := whole[0] != whole[-1]).any():
        raise cells.refuse(source, texts, differ, f"may give the day or the month first. {_CURE}")
    return whole[0]


def _short_dates(source: Source, texts: pd.Series, codes: Ints, pairs: Pairs) -> pd.Series:
    """Dates such as 24-03-16. The year is at whichever end makes them span the least time.

    As in POSIX, years run from 1969 to 2068. If only the other end fits the rows' order, the
    evidence is split, and they are refused.
    """

    def year(digits: str) -> str:
        return ("19" if digits >= "69" else "20") + digits

    def in_order(dates: pd.Series) -> bool:
        waits = pairs.waits(_since_first(_take(dates, codes)))
        return bool((waits >= 0).all() or (waits <= 0).all())

    late = texts.str.replace(_SHORT_DATE, lambda m: m[1] + m[2] + year(m[3]), regex=True)
    early = texts.str.replace(_SHORT_DATE, lambda m: year(m[1]) + m[2] + m[3], regex=True)
    year_last, year_first = _readings(late), _readings(early)[:1]
    if not texts.str.match(r"\d\d").all():
        year_first = []
    whole = [reading for reading in year_last + year_first if reading.notna().all()]
    best = min(whole, key=lambda dates: dates.max() - dates.min(), default=None)
    if best is None or not any(best is reading for reading in year_first):
        best = _one_of(source.name, texts, year_last)
    if not in_order(best) and any(map(in_order, whole)):
        problem = f"may give the year first or last. {_CURE}"
        raise cells.refuse(source.name, texts, np.arange(len(texts)) == 0, problem)
    source.notes.append(Note(f"{texts.iloc[0]!r} was read as {best.iloc[0]:%Y-%m-%d}."))
    return best


def _past_midnight(source: Source, column: pd.Series, days: Floats, pairs: Pairs) -> Floats:
    """Clock times, with a day added at each midnight that the rows' order shows."""
    waits = pairs.waits(days)
    if (waits >= 0).all():
        return days
    for ordered in (pairs, pairs.reversed()):
        back = ordered.waits(days) < 0
        # The rows' order must be the shorter way round the clock: at each midnight, or else, if
        # the newest row is to come first, at every step.
        short = ordered.waits(days) % 1 < 0.5
        if (short[back] if ordered is pairs else short).all():
            days[ordered.later] += pd.Series(back).groupby(ordered.episode).cumsum().to_numpy()
            if back.any():
                source.notes.append(Note(f"{column.name!r} was taken to run on past midnight."))
            return days
    both = pd.Series(days[np.append(pairs.earlier, pairs.later)]).groupby(np.tile(pairs.episode, 2))
    if (both.max() - both.min()).max() >= 0.5:
        raise _contradiction(source.name, column, pairs.later[waits < 0], "Add the dates.")
    return days


def _starts_again(time: Floats, pairs: Pairs) -> bool:
    """Whether times rise and start again once, as do a night's hours, or dates without a year.

    A ring buffer's rows look the same, but sorting them closes the seam. Here it would open a
    gap of over twice the episode's longest wait.
    """
    waits = pairs.waits(time)
    table = pd.DataFrame({"from": time[pairs.earlier], "to": time[pairs.later], "wait": waits})
    episodes = table.groupby(pairs.episode)
    falls = (table["wait"] < 0).groupby(pairs.episode).sum()
    seam = (episodes["from"].first() - episodes["to"].last())[falls > 0]
    if not len(seam) or falls.max() > 1 or seam.min() <= 0 or not (waits > 0).any():
        return False
    longest = episodes["wait"].max()[falls > 0].clip(lower=np.median(waits[waits > 0]))
    return bool(np.mean(seam > 2 * longest) > 0.5)


def _goes_round(time: Floats, pairs: Pairs) -> bool:
    """Whether times mostly rise, fall only from top to bottom, and would be shuffled by sorting.

    Hours over several days do. A counter is sorted all the same, as that leaves even waits.
    """
    waits, span = pairs.waits(time), np.ptp(time[np.append(pairs.earlier, pairs.later)])
    falls = waits < 0
    if not 0 < falls.mean() <= 0.25 or waits[falls].max() > -span / 2:
        return False
    rows, place = np.unique(np.append(pairs.earlier, pairs.later), return_index=True)
    episode = np.tile(pairs.episode, 2)[place]
    order = np.lexsort((time[rows], episode))
    sorted_waits = np.diff(time[rows][order])[np.diff(episode[order]) == 0]
    shuffled = np.median(sorted_waits) < 0.75 * np.median(waits[~falls])
    return bool(shuffled and sorted_waits.min() > 0 and np.ptp(sorted_waits) > 0)


def _end_in_years(numbers: Floats) -> bool:
    """Whether the numbers may all be dates written as 31122024."""
    return bool(((numbers > 1e6) & (numbers < 32e6) & (abs(numbers % 10_000 - 2000) < 100)).all())


def _refuse_clock_change(
    source: str, column: pd.Series, moments: pd.Series, days: Floats, pairs: Pairs
) -> None:
    """Refuse rows that are in order but for steps back of under an hour, in the small hours."""
    waits = pairs.waits(days)
    rows = pairs.later[waits < 0]
    nightly = moments.iloc[rows].dt.hour.isin((1, 2, 3)).all()
    if 0 < len(rows) < len(waits) / 2 and nightly and waits.min() > -1 / 24:
        cure = "If the clocks went back, write times in UTC. If not, sort by it."
        raise _contradiction(source, column, rows, cure)


def _contradiction(source: str, column: pd.Series, rows: Ints, cure: str) -> InputError:
    bad = np.isin(np.arange(len(column)), rows)
    return cells.refuse(source, column, bad, f"contradicts the order of its episode's rows. {cure}")
