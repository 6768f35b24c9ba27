"""Divide a log that has no episode column, by its flags as the states bear them out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data import cells
from causalgcrl.data.resets import (
    SAMPLE_ROWS,
    Moves,
    differ,
    lands_in,
    mostly,
    shifted,
    steps_since,
)
from causalgcrl.data.roles import Roles
from causalgcrl.data.source import Source
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError

_MARGIN = 3
"""How many rows on either side can bear on whether a row ends its episode."""
_SAMPLE_CELLS = 4_000_000
_FINDINGS = {
    "passing": (
        "Terminal flags were ignored where the state runs on, as near a maze's goal",
        False,
    ),
    "early": ("End flags stand a row before the state is reset, and were moved", True),
    "late": ("End flags stand on the first row of the next episode, and were moved", False),
    "reset": ("A vector environment's reset steps were kept only as final states", False),
    "limit": ("The state is reset without a flag at a time limit, which ends the episode", False),
    "start": ("The state jumps back to a start without a flag, which ends the episode", True),
    "jump": ("The logged next state is not the next row's state, which ends the episode", True),
    "overwritten": ("An episode's last next state is the next one's start, and was dropped", True),
}


def divide(
    source: Source, chunks: Iterable[pd.DataFrame], roles: Roles
) -> Iterator[tuple[pd.DataFrame, Ints]]:
    """Each chunk, with its flags mended, and the number of each row's episode."""
    ask = InputError(
        f"{source.name}: nothing says where its episodes end. Name the episode's column with "
        "--episode, or the end flags with --terminal and --timeout. For one long episode, add a "
        "column that gives every row the same episode. If each row is an episode, add --wide."
    )
    if not roles["terminal"] + roles["timeout"]:
        raise ask
    chunks, head = iter(chunks), []
    for chunk in chunks:
        head.append(chunk)
        if (rows := sum(map(len, head))) >= SAMPLE_ROWS or rows * chunk.shape[1] >= _SAMPLE_CELLS:
            break
    ends = Ends(source, roles)
    ends.learn(pd.concat(head).iloc[:SAMPLE_ROWS])
    number = 0
    for window, own in _windows(chain(head, chunks)):
        mended, stops = ends.mend(window, own)
        yield mended, number + np.cumsum(stops) - stops
        number += stops.sum()
    if not number:
        raise ask
    for key, count in (+ends.counts).items():
        message, fault = _FINDINGS[key]
        source.notes.append(Note(f"{message} ({count:,} rows).", count, fault))


def _windows(chunks: Iterator[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, slice]]:
    """The rows in pieces, each with a margin of its neighbours' and the slice that is its own."""
    held, start = next(chunks), 0
    for chunk in chunks:
        if len(held) > start + 2 * _MARGIN:
            yield held, slice(start, len(held) - _MARGIN)
            held, start = held.iloc[-2 * _MARGIN :], _MARGIN
        held = pd.concat([held, chunk])
    yield held, slice(start, len(held))


@dataclass
class Ends:
    """How one log marks its ends: learned from its first rows, and then applied to all."""

    source: Source
    roles: Roles
    moves: Moves | None = None
    passing: bool = False
    """Whether terminal flags mark a place that the run passes through."""
    offset: int = 0
    """How many rows after its flag an episode ends."""
    reset_steps: bool = False
    """Whether the row after a flag holds the final state, and an action that was never taken."""
    overwritten: bool = False
    """Whether the last next state of an episode is the following episode's first state."""
    limit: int | None = None
    starts: tuple[Floats, Floats] | None = None
    counts: Counter[str] = field(default_factory=Counter)
    _step: int = 0

    def learn(self, rows: pd.DataFrame) -> None:
        terminal, timeout = self._flags(rows)
        ends = self._at_final_states(rows, terminal | timeout) | self._seams(rows)
        states, contradicted = self._numbers(rows, self.roles["state"]), self._contradicted(rows)
        moves = Moves(states, ends, contradicted)
        if not ends.any() or moves.ordinary.sum() < 10:
            return
        self.moves, self.offset = moves, moves.offset()
        if self.roles["reward"]:
            last = ends & ~self._seams(rows)
            unpaid = np.nan_to_num(self._numbers(rows, self.roles["reward"]))[:, 0] == 0
            after = unpaid[shifted(last, 1)]
            # Where states move too freely to show a reset, a step that alone pays nothing does.
            carried = bool(self.roles.following) and not contradicted[last].any()
            if carried and after.all() and not moves.resets_at(last):
                self.offset = self.offset or int(mostly(after, unpaid[moves.ordinary]))
            real = contradicted[shifted(last, 1)].any()  # A reset step's next state is a start.
            self.reset_steps = self.offset > 0 and bool(after.all()) and not real
        if self.offset:
            return
        # Without timeouts, lone flags may well cut one long run into episodes on purpose.
        repeated = (terminal & shifted(terminal, 1)).sum() > terminal.sum() / 2
        if timeout.any() or repeated:
            self.passing = moves.runs_on_at(terminal & ~timeout & ends)
        if self.passing:
            moves = Moves(states, timeout | (terminal & moves.jumps), contradicted)
        if self.roles.following:
            unbroken = ends & self._carried(rows)
            self.overwritten = 2 * unbroken.sum() > ends.sum() and moves.resets_at(unbroken)
        if not (contradicted & ~ends).any():
            self.limit = moves.time_limit()
            self.starts = None if self.limit else moves.start_region()

    def mend(self, rows: pd.DataFrame, own: slice) -> tuple[pd.DataFrame, Bools]:
        """A window's own rows, as they should have been logged, and which of them are ends."""
        roles, seams, found = self.roles, self._seams(rows), {}
        terminal, timeout = self._flags(rows)
        jumps = contradicted = self._contradicted(rows)
        if self.moves and (self.passing or self.starts):
            jumps = self.moves.jumps_in(self._numbers(rows, roles["state"])) | contradicted
        if self.passing:
            found["passing"] = terminal & (timeout | ~jumps)
            terminal = terminal & ~found["passing"]
        if self.reset_steps:
            found["reset"] = shifted((terminal | timeout) & ~seams, 1) & ~(terminal | timeout)
            unreal = [*roles["action"], *roles["reward"], *roles["propensity"]]
            rows = _blanked(rows, found["reset"], unreal)
        elif self.offset:
            terminal, timeout = shifted(terminal, self.offset), shifted(timeout, self.offset)
            found["early" if self.offset > 0 else "late"] = terminal | timeout
        flagged = self._at_final_states(rows, terminal | timeout) | seams
        stops = flagged.copy()
        if self.limit:
            step = steps_since(flagged[own], self._step)
            stops[own] |= step % self.limit == self.limit - 1
            self._step = 0 if flagged[own][-1] else step[-1] + 1
            found["limit"] = stops & ~flagged
        if self.starts:
            lands = lands_in(self._numbers(rows, roles["state"]), self.starts)
            found["start"] = jumps & lands & ~shifted(jumps, 1) & ~flagged
            stops |= found["start"]
        if roles.following and (self.overwritten or (stops & ~flagged).any()):
            found["overwritten"] = stops & self._carried(rows) & (self.overwritten | ~flagged)
            rows = _blanked(rows, found["overwritten"], list(roles.following.values()))
        if not roles["timeout"]:
            stops |= contradicted
        elif self.source.native:  # Arrays lose no rows, so nothing but an end explains the jump.
            found["jump"] = contradicted & ~stops
            stops |= contradicted
        self.counts.update({key: int(marks[own].sum()) for key, marks in found.items()})
        flags = dict.fromkeys(roles["terminal"], terminal) | dict.fromkeys(
            roles["timeout"], timeout
        )
        return rows.assign(**flags).iloc[own], stops[own]

    def _flags(self, rows: pd.DataFrame) -> list[Bools]:
        return [
            cells.flags(self.source.name, rows[names[0]]) == 1
            if names
            else np.zeros(len(rows), bool)
            for names in (self.roles["terminal"], self.roles["timeout"])
        ]

    def _seams(self, rows: pd.DataFrame) -> Bools:
        """The last row of each environment but the last, where several are read in turn."""
        streams = rows[list(self.roles["stream"])].to_numpy()
        return np.append(np.asarray((streams[:-1] != streams[1:]).any(axis=1), dtype=bool), False)

    def _at_final_states(self, rows: pd.DataFrame, flagged: Bools) -> Bools:
        """The ends, each a row later if the log puts a final state after its flagged rows."""
        idle = rows[list(self.roles["action"])].isna().all(axis=1).to_numpy()
        final = flagged & ~idle & shifted(idle, -1)
        if final.sum() <= flagged[:-1].sum() / 2:
            return flagged
        return np.asarray((flagged & ~final) | shifted(final, 1))

    def _numbers(self, rows: pd.DataFrame, names: Iterable[str]) -> Floats:
        return np.column_stack([cells.parse(rows[name])[0] for name in names])

    def _contradicted(self, rows: pd.DataFrame) -> Bools:
        """The rows whose logged next state is not the next row's state."""
        if not (following := self.roles.following):
            return np.zeros(len(rows), dtype=bool)
        after, states = self._numbers(rows, following.values()), self._numbers(rows, following)
        return np.append(differ(after[:-1], states[1:]), False)

    def _carried(self, rows: pd.DataFrame) -> Bools:
        """The rows whose logged next state is known to be the next row's state."""
        after = self._numbers(rows, self.roles.following.values())
        known = np.asarray(~np.isnan(after).any(axis=1))
        known[-1] = False
        return np.asarray(known & ~self._contradicted(rows))


def _blanked(rows: pd.DataFrame, marks: Bools, names: Sequence[str]) -> pd.DataFrame:
    plain = {
        name: rows[name].astype(float) if rows[name].dtype == bool else rows[name] for name in names
    }
    return rows.assign(**{name: column.mask(marks) for name, column in plain.items()})


def without_unfilled(source: Source, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The chunks without the rows of zeros that end a buffer that was never filled."""
    zeros: list[pd.DataFrame] = []
    begun = False
    for chunk in chunks:
        filled = len(chunk)
        if not _written(chunk.iloc[-1:])[0]:
            filled = np.flatnonzero(np.append(True, _written(chunk)))[-1]
        if filled:
            yield from zeros
            yield chunk.iloc[:filled]
            zeros, begun = [], True
        if filled < len(chunk):
            zeros.append(chunk.iloc[filled:])
    # One such row is as likely a real step, and a log of nothing else is no buffer.
    if (count := sum(map(len, zeros))) == 1 or not begun:
        yield from zeros
    elif count:
        message = (
            f"The last {count:,} rows are all zeros, as unfilled slots are, and were left out."
        )
        source.notes.append(Note(message, count))


def _written(rows: pd.DataFrame) -> Bools:
    return np.asarray(np.any([cells.parse(column)[0] != 0 for _, column in rows.items()], axis=0))
