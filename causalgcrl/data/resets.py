"""What the states say about where episodes end: a reset moves them further than a step does."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints

FALSE_ALARM = 1e-6
"""The level of each binomial test that may overrule a log's flags."""
SAMPLE_ROWS = 50_000


def differ(first: Floats, second: Floats) -> Bools:
    """Which rows hold different states, beyond rounding and missing values."""
    same = np.isclose(first, second, rtol=1e-4, atol=1e-6) | np.isnan(first) | np.isnan(second)
    return np.asarray(~same.all(axis=1))


def shifted(marks: Bools, rows: int) -> Bools:
    """Each mark moved down by some rows, or up if that is negative."""
    padded = np.pad(marks, abs(rows))
    return padded[abs(rows) - rows :][: len(marks)]


def mostly(hits: Bools, elsewhere: Bools) -> bool:
    """Whether at least half are hits, which the rate elsewhere cannot explain."""
    if not len(hits) or hits.mean() < 0.5:
        return False
    from scipy.special import bdtrc

    rate = (elsewhere.sum() + 1) / (len(elsewhere) + 2)
    return bool(bdtrc(hits.sum() - 1, len(hits), rate) < FALSE_ALARM)


@dataclass(frozen=True)
class Moves:
    """A log's first rows, as evidence of how far an ordinary step moves the state."""

    states: Floats
    ends: Bools
    """The rows that are said to end an episode."""
    contradicted: Bools
    """The rows whose logged next state is not the next row's."""

    @cached_property
    def ordinary(self) -> Bools:
        """The steps that are clear of every end."""
        clear = ~(self.ends | shifted(self.ends, 1) | shifted(self.ends, -1))
        clear[-1] = False
        return clear

    @cached_property
    def _scale(self) -> Floats:
        """Each column's mean step, leaving aside the wildest. A constant one gets a tiny step."""
        steps = _gap(self.states[:-1], self.states[1:])[self.ordinary[:-1]]
        usual = np.minimum(steps, np.quantile(steps, 0.99, axis=0, method="lower")).mean(axis=0)
        spread = _gap(
            *np.quantile(np.nan_to_num(self.states), (0.01, 0.99), axis=0, method="lower")
        )
        return np.asarray(usual + 1e-3 * spread + 1e-12)

    def _distance(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(np.linalg.norm(_gap(first, second) / self._scale, axis=1))

    @cached_property
    def _reach(self) -> float:
        """Twice the distance that nine in ten ordinary steps stay within."""
        steps = self._distance(self.states[:-1], self.states[1:])[self.ordinary[:-1]]
        return 2 * float(np.quantile(steps, 0.9))

    def jumps_in(self, states: Floats, share: float = 1.0) -> Bools:
        """The rows after which some states move beyond a share of an ordinary step's reach."""
        return np.append(self._distance(states[:-1], states[1:]) > share * self._reach, False)

    @cached_property
    def jumps(self) -> Bools:
        return self.jumps_in(self.states) | self.contradicted

    def resets_at(self, rows: Bools) -> bool:
        """Whether the states jump after these rows, more than after others."""
        return mostly(self.jumps[:-1][rows[:-1]], self.jumps[self.ordinary & ~rows])

    def offset(self) -> int:
        """How many rows after the ends the resets come: 1, -1, or else 0."""
        if not self.ends[:-1].any():
            return 0
        if offset := self._offset_of(self.contradicted):
            return offset
        first = self.states[:1]
        # Where every episode starts in one state, arriving there shows a reset as a jump does.
        home = np.append(~differ(self.states[1:], first), False)
        if self._rare_at_ends(self.jumps) and self._rare_at_ends(home):
            large = self.jumps_in(self.states, 0.5)
            offset = self._offset_of(self.jumps) or self._offset_of(home) or self._offset_of(large)
        offset = offset or self._offset_of_starts()
        # A large first or last step is no reset. The log's own first and last rows tell which.
        away = self._distance(self.states, first)
        moved, kept = (np.median(away[shifted(self.ends, rows + 1)]) for rows in (offset, 0))
        natural = self.jumps[0] if offset > 0 else self.ends[-1]
        return 0 if natural or moved > 2 * kept else offset

    def _offset_of_starts(self) -> int:
        """Which neighbours of the ends lead to states like the log's first, as the ends do not."""
        for offset in 1, -1:
            resets = shifted(self.ends, offset)[:-1]
            if not resets.any():
                continue
            box = self._box(offset)
            if differ(self.states[:1], self.states[:1].clip(*box)):
                continue
            lands = lands_in(self.states, box)
            # One state that every episode passes through at that row is a sign in itself.
            missed = not lands[:-1][self.ends[:-1]].all() and not differ(box[0][None], box[1][None])
            telling = missed or self._rare_at_ends(lands)
            if telling and mostly(lands[:-1][resets], lands[self.ordinary]):
                return offset
        return 0

    def _box(self, offset: int = 0) -> tuple[Floats, Floats]:
        """The range of the states with which episodes start, if their ends are moved so far."""
        starts = np.nan_to_num(self.states[shifted(self.ends, offset + 1)])
        margin = _gap(starts.max(axis=0), starts.min(axis=0)) / 4
        return starts.min(axis=0) - margin, starts.max(axis=0) + margin

    def _rare_at_ends(self, sign: Bools) -> bool:
        return bool(sign[:-1][self.ends[:-1]].mean() <= 0.25)

    def _offset_of(self, sign: Bools) -> int:
        """Which neighbours of the ends show a sign of a reset that the ends themselves lack."""
        for offset in (1, -1) if self._rare_at_ends(sign) else ():
            if mostly(sign[shifted(self.ends, offset)], sign[self.ordinary]):
                return offset
        return 0

    def runs_on_at(self, rows: Bools) -> bool:
        """Whether the states go smoothly on after these rows, where a reset would have shown."""
        starts = self.states[np.append(True, (self.ends & self.jumps)[:-1])]
        here = self.states[:-1][rows[:-1]]
        if not len(here):
            return False
        shown = self._distance(here, starts[np.arange(len(here)) % len(starts)]) > self._reach
        return mostly(~self.jumps[:-1][rows[:-1]], ~shown)

    def time_limit(self) -> int | None:
        """The length after which episodes are reset without a flag, if there is one."""
        return min(self._time_limits(), default=None)

    def _time_limits(self) -> Iterator[int]:
        step, open_ = steps_since(self.ends), np.append(~self.ends[:-1], False)
        for length in _lengths(step, open_, self.jumps):
            due = open_ & (step % length == length - 1)
            if self.resets_at(due) and self._forgets(due):
                yield length
        if not self.ends[:-1].any():
            return
        # A reset that moves the state no further than a step does may yet always lead to a start.
        lands, lengths = lands_in(self.states, self._box()), step[self.ends] + 1
        away = open_ & ~shifted(lands, 1) & (step > 0)
        for sign, rows, least in (lands, away, 0.9), (self._novel, open_, 0.5):
            for length in _lengths(step, rows, sign):
                due = rows & (step % length == length - 1)
                # Episodes that are all made of whole rounds of this length may really be longer.
                rounds = not (lengths % length).any() and np.median(lengths) > length
                shown = sign[due].mean() > least and mostly(sign[due], sign[rows & ~due])
                if shown and not rounds and self._moves_as_resets(due):
                    yield length

    def _moves_as_resets(self, rows: Bools) -> bool:
        """Whether every column moves after these rows at least half as far as after the ends."""
        steps = _gap(self.states[:-1], self.states[1:])
        here, flagged = (steps[marks[:-1]].mean(axis=0) for marks in (rows, self.ends))
        return bool((2 * here >= flagged).all())

    @property
    def _novel(self) -> Bools:
        """The rows after which the state changes by an amount that under 1 step in 500 shows."""
        changes = np.diff(np.nan_to_num(self.states), axis=0)
        if (changes % 1).any():
            return np.zeros(len(self.states), dtype=bool)
        _, kind, counts = np.unique(changes, axis=0, return_inverse=True, return_counts=True)
        return np.append(counts[kind.ravel()] < len(changes) / 500, False)

    def _forgets(self, rows: Bools) -> bool:
        """Whether the columns that the flagged resets move are moved after these rows too.

        An hour of the day that wraps round moves one column, and leaves the others alone.
        """
        steps = _gap(self.states[:-1], self.states[1:]) / self._scale
        if not (self.ends & self.jumps)[:-1].any():
            return False
        flagged = np.median(steps[(self.ends & self.jumps)[:-1]], axis=0) > 3
        here = np.median(steps[rows[:-1]], axis=0) > 1.5
        return bool(2 * (flagged & here).sum() > flagged.sum())

    def start_region(self) -> tuple[Floats, Floats] | None:
        """The box in which episodes start, if the states also jump into it without a flag.

        Whole-number states are passed over, since grids often send the agent back to the start.
        """
        if not self.resets_at(self.ends) or not (np.nan_to_num(self.states) % 1).any():
            return None
        low, high = self._box()
        box = low - self._scale, high + self._scale
        unflagged, lands = self.jumps & self.ordinary, lands_in(self.states, box)
        elsewhere = lands[self.ordinary & ~self.jumps]
        found = mostly(lands[unflagged], elsewhere) and self._forgets(unflagged & lands)
        return box if found else None


def _lengths(step: Ints, rows: Bools, sign: Bools) -> list[int]:
    """The first few lengths, from 2 up, at which at least half of some rows show a sign."""
    reached = np.bincount(step[rows])
    shown = np.bincount(step[rows & sign], minlength=len(reached))
    lengths = np.flatnonzero((2 * shown >= reached) & (shown > 0)) + 1
    return [int(length) for length in lengths[lengths > 1][:10]]


def lands_in(states: Floats, box: tuple[Floats, Floats]) -> Bools:
    """The rows whose next row's state lies in a box."""
    return np.append(((states[1:] >= box[0]) & (states[1:] <= box[1])).all(axis=1), False)


def steps_since(ends: Bools, first: int = 0) -> np.ndarray:
    """Each row's place in its episode, where the first row's is `first`."""
    rows = np.arange(len(ends))
    return np.asarray(rows - np.maximum.accumulate(np.where(shifted(ends, 1), rows, -first)))


def _gap(first: Floats, second: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.minimum(np.nan_to_num(abs(first - second)), 1e100))
