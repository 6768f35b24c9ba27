"""Find the situations in which a log never takes an action.

A shallow tree splits the log wherever the mix of actions clearly changes. In each node, a stretch
of one column in which an action is never taken is tested against the hypothesis that the action
is merely rare there. That is the rule of three (Hanley and Lippman-Hand 1983), with Bonferroni's
correction for the stretches searched: it takes a thousand rows or more. Where the log itself says
that there was no choice, a few dozen do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Numbers

RARE = 1 / 200
"""An action that is taken this often in a situation is allowed there."""
RARE_IF_FORCED = 1 / 5
"""The same, in a situation whose every row is marked as having no choice."""
ALPHA = 0.02
DEPTH = 3
BINS = 64

Condition = tuple[int, Floats]
"""A column, and the ends of the intervals that it must lie in, in rising order."""


@dataclass(frozen=True, eq=False)
class Exclusion:
    """An action's code, and the conditions under which, together, the log never takes it."""

    action: int
    conditions: tuple[Condition, ...]

    def covers(self, columns: Sequence[Numbers]) -> Bools:
        """Which situations meet every condition. A missing value meets none."""
        covered = np.ones(len(columns[0]), dtype=bool)
        for j, ends in self.conditions:
            covered &= _within(columns[j], ends)
        return covered


def find_exclusions(
    columns: Mapping[int, tuple[Numbers, bool]], codes: Ints, chosen: Bools, actions: int
) -> list[Exclusion]:
    """The exclusions that a log's rows give ample evidence for.

    Parameters
    ----------
    columns : mapping
        Each column's values, and whether they are labels. Ties go to the earlier column.
    codes : ndarray
        Each row's action.
    chosen : ndarray
        Whether each row had a choice.
    actions : int
        The number of actions. One that no row takes is excluded everywhere.
    """
    search = _Search({j: _Column(*column) for j, column in columns.items()}, codes, chosen, actions)
    search.visit(np.arange(len(codes)), ())
    untaken = np.flatnonzero(np.bincount(codes, minlength=actions) == 0)
    return [Exclusion(int(action), ()) for action in untaken] + search.found


class _Column:
    """Values in bins: one for each label or level, or else quantiles. The last is for gaps."""

    def __init__(self, values: Numbers, labelled: bool) -> None:
        known = np.isfinite(values)
        ordered = np.sort(values[known])
        levels = ordered[np.diff(ordered, append=np.inf) > 0]
        if not labelled and len(levels) > 4 * BINS:
            levels = np.unique(ordered[np.linspace(0, len(ordered) - 1, BINS).astype(int)])
        self.values, self.labelled, self.tops = values, labelled, levels.astype(float)
        self.bins = np.where(known, np.searchsorted(levels, values), len(levels)).astype(np.int32)

    def count(self, rows: Ints, codes: Ints | None = None, actions: int = 1) -> Ints:
        """How many of the rows take each action in each bin, gaps aside."""
        cells = self.bins[rows] if codes is None else self.bins[rows] * actions + codes
        counts = np.bincount(cells, minlength=(len(self.tops) + 1) * actions)
        return counts.reshape(-1, actions)[:-1]

    def stretches(self, taken: Ints) -> Ints:
        """A number for each bin, shared by neighbours that lie between the same takers."""
        return np.arange(len(taken)) if self.labelled else np.cumsum(taken > 0)

    def ends(self, bins: Ints, rows: Ints, takers: Ints) -> list[float]:
        """The ends of a stretch, each midway between its outermost row and the nearest taker."""
        top = self.tops[bins[0]]
        if self.labelled:
            return [top - 0.5, top + 0.5]
        taken, values = self.values[takers].astype(float), self.values[rows]
        below = taken.max(where=taken < top, initial=-np.inf)
        above = taken.min(where=taken > top, initial=np.inf)
        between = values[(values > below) & (values < above)]
        return [(below + between.min()) / 2, (above + between.max()) / 2]


class _Search:
    def __init__(self, columns: dict[int, _Column], codes: Ints, chosen: Bools, count: int) -> None:
        self.columns, self.codes, self.chosen, self.count = columns, codes, chosen, count
        self.explained = np.zeros((count, len(codes)), dtype=bool)
        self.found: list[Exclusion] = []

    def visit(self, rows: Ints, path: tuple[Condition, ...]) -> None:
        """Find a node's exclusions, and then its children's."""
        least = np.log(1 / ALPHA) / (RARE if self.chosen[rows].all() else RARE_IF_FORCED)
        if len(rows) < least:
            return
        codes = self.codes[rows]
        counts = {j: column.count(rows, codes, self.count) for j, column in self.columns.items()}
        absent = {j: table.sum(axis=1) @ (table == 0) for j, table in counts.items()}
        for action in np.flatnonzero(np.bincount(codes)).tolist():
            taken = {j: counts[j][:, action] for j in counts if absent[j][action] >= least}
            while taken and (j := self._exclude(action, taken, rows, path)) is not None:
                del taken[j]
        if len(path) < DEPTH:
            for j, ends in self._split(counts):
                self.visit(rows[_within(self.columns[j].values[rows], ends)], (*path, (j, ends)))

    def _exclude(
        self, action: int, taken: dict[int, Ints], rows: Ints, path: tuple[Condition, ...]
    ) -> int | None:
        """Add the exclusion that explains the most rows not yet explained, and give its column."""
        fresh = rows[~self.explained[action, rows]]
        takers, free = rows[self.codes[rows] == action], fresh[self.chosen[fresh]]
        rate, most, best = len(takers) / len(fresh), 0, None
        for j, counts in taken.items():
            column, empty = self.columns[j], counts == 0
            stretch, here = column.stretches(counts), column.count(fresh)[:, 0] * empty
            sizes = np.bincount(stretch, here)
            choices = here if len(free) == len(fresh) else column.count(free)[:, 0] * empty
            rare = np.minimum(np.where(np.bincount(stretch, choices), RARE, RARE_IF_FORCED), rate)
            searched = len(self.columns) * 2 ** len(path) * max(np.count_nonzero(sizes), 1)
            ample = np.flatnonzero(sizes * rare >= np.log(searched / ALPHA))
            if (size := sizes[ample].sum()) > most:
                most, best = size, (j, [np.flatnonzero((stretch == s) & (here > 0)) for s in ample])
        if best is None:
            return None
        j, stretches = best
        ends = np.ravel([self.columns[j].ends(bins, rows, takers) for bins in stretches])
        self.found.append(Exclusion(action, (*path, (j, ends))))
        self.explained[action, rows] |= _within(self.columns[j].values[rows], ends)
        return j

    def _split(self, counts: dict[int, Ints]) -> list[Condition]:
        """The two sides of the cut that best predicts the action, if it pays its way by BIC."""
        best, sides = 0.0, []
        for j, table in counts.items():
            column, total = self.columns[j], table.sum(axis=0)
            if not total.any():
                continue
            left = table if column.labelled else table.cumsum(axis=0)
            gains = _log_likelihood(left) + _log_likelihood(total - left) - _log_likelihood(total)
            gains -= np.log(total.sum()) * (self.count + 1) / 2 + np.log(len(counts))
            if gains.max() > best + 1e-6:
                best, cut = gains.max(), column.tops[gains.argmax()]
                if column.labelled:
                    inside, outside = (
                        [cut - 0.5, cut + 0.5],
                        [-np.inf, cut - 0.5, cut + 0.5, np.inf],
                    )
                else:
                    values = column.values.astype(float)
                    middle = (cut + values.min(where=values > cut, initial=np.inf)) / 2
                    inside, outside = [-np.inf, middle], [middle, np.inf]
                sides = [(j, np.array(inside)), (j, np.array(outside))]
        return sides


def _within(values: Numbers, ends: Floats) -> Bools:
    if len(ends) == 2:
        return np.asarray((values > ends[0]) & (values <= ends[1]))
    return np.asarray(np.searchsorted(ends, values) % 2 == 1)


def _log_likelihood(counts: Ints) -> Floats:
    """Of each row of counts, under its own shares."""
    shares = np.maximum(counts, 1) / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.asarray((counts * np.log(shares)).sum(axis=-1))
