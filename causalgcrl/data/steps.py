"""Put a table's rows in order of episode and time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data import cells
from causalgcrl.data.roles import Roles
from causalgcrl.data.sampling import EPISODE
from causalgcrl.data.source import Source
from causalgcrl.data.times import read_times
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief


@dataclass(frozen=True)
class Steps:
    """The usable rows of a table, in order of episode and time."""

    source: Source
    table: pd.DataFrame
    order: Ints
    """Each row's position in the table."""
    episode: Ints
    labels: tuple[str, ...]
    time: Floats | None

    @cached_property
    def _in_order(self) -> bool:
        return len(self.order) == len(self.table) and bool((np.diff(self.order) == 1).all())

    def take(self, values: Floats) -> Floats:
        """A value for each row of the table, as one for each step."""
        return values if self._in_order else values[self.order]

    def note(self, rows: Bools, message: str, *, fault: bool = True) -> None:
        """Count the rows that something is true of, if there are any."""
        if rows.any():
            episodes = tuple(self.labels[e] for e in np.unique(self.episode[rows]))
            message += f" (rows {_some(self.table.index[self.order[rows]])})." if fault else "."
            self.source.notes.append(Note(message, int(rows.sum()), fault, episodes=episodes))

    def note_alike(self, column: str, labels: tuple[str, ...]) -> None:
        """Name the labels that differ only in letter case, width or a final full stop."""
        for message in cells.look_alike(column, labels):
            self.source.notes.append(Note(message, fault=True, columns=(column,)))


def _some(rows: Any) -> str:
    return brief(rows[:5]) + (f" and {len(rows) - 5:,} more" if len(rows) > 5 else "")


def sort_steps(source: Source, table: pd.DataFrame, roles: Roles) -> Steps:
    last = table[EPISODE].iloc[-1]
    if cells.SUMMARY.fullmatch(str(last)) and (table[EPISODE] == last).sum() == 1 < len(table):
        source.notes.append(Note(f"Row {table.index[-1]} is a summary, and was left out.", 1))
        table = table.iloc[:-1]
    time = None
    if roles["time"]:
        time = read_times(source, table[roles["time"][0]], pd.factorize(table[EPISODE])[0])
    usable = table[EPISODE].notna().to_numpy() & (time is None or np.isfinite(time))
    if not usable.all():
        keys, rows = roles["episode"] + roles["time"], table.index[~usable]
        lost = f"no {' or no '.join(map(repr, keys))} (rows {_some(rows)})"
        if usable.mean() <= 0.5:
            raise InputError(f"{source.name}: most rows have {lost}. Fill it in on every row.")
        source.notes.append(Note(f"Rows were left out for having {lost}.", len(rows), True, keys))
    order = np.flatnonzero(usable)
    episode, names = cells.labels(table[EPISODE].iloc[order])
    by = np.argsort(episode, kind="stable") if time is None else np.lexsort((time[order], episode))
    order, episode = order[by], episode[by]
    steps = Steps(source, table, order, episode, names, None if time is None else time[order])
    steps.note_alike(",".join(roles["episode"]), names)
    same = np.diff(episode) == 0
    if steps.time is None:
        apart = "An episode resumes after other episodes' rows, and no --time confirms the order"
        steps.note(np.append(False, same & (np.diff(by) > 1)), apart)
    elif len(repeats := np.flatnonzero(same & (np.diff(steps.time) == 0))):
        raise _repeated(steps, table[roles["time"][0]], repeats)
    return steps


def _repeated(steps: Steps, times: pd.Series, repeats: Ints) -> InputError:
    examples = []
    for i in repeats[:3]:
        pair = cells.identifiers(times.iloc[steps.order[i : i + 2]])
        key = f"episode {steps.labels[steps.episode[i]]} at {times.name} {pair.iloc[0]}"
        examples.append(f"{key} (rows {pair.index[0]} and {pair.index[1]})")
    return InputError(
        f"{steps.source.name}: a time is repeated within an episode, in {len(repeats):,} of the "
        f"rows: {'; '.join(examples)}. Remove repeated rows, or give each episode its own id: "
        f"--episode takes several columns. If {times.name!r} is no time of a row, add --time ''."
    )
