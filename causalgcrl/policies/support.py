"""What a log rules out: discrete actions in some situations, and some continuous ones in all."""

from functools import cached_property
from typing import Any

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.history import History
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.policies.exclusions import Exclusion, find_exclusions

BOXES = 512
"""A box of continuous actions is halved while it holds more than one in this many of them."""
FEWEST = 3
"""A box that holds fewer logged actions than this is left out."""


class Support:
    """The actions that a log supports. It holds none of the log's rows.

    A discrete action is ruled out where `exclusions` finds ample evidence that it is never taken.
    A situation is the state, the last action and the step. Rows without a choice count too.

    Continuous actions are supported inside `Boxes` around the logged ones.

    Parameters
    ----------
    data : Trajectories
        The log.
    schema : Schema, optional
        By default the log's own. Whatever is asked later must be in its columns and codes.
    """

    def __init__(self, data: Trajectories, schema: Schema | None = None) -> None:
        self.schema = schema or Schema.of(data)
        self.exclusions: list[Exclusion] = []
        self.boxes: Boxes | None = None
        rows = np.flatnonzero(data.acted)
        self.state_range = np.fmin.reduce(data.states), np.fmax.reduce(data.states)
        self.gappy = np.isnan(data.states).any(axis=0)
        if self.schema.action_table is None:
            self.boxes = Boxes(data.actions[rows])
            return
        codes = self.schema.action_codes(data.actions)
        rows = rows[codes[rows] >= 0]
        names = self.schema.state_names
        # Ties go to the last action, then to the columns by name, and only then to the step.
        order = [len(names), *sorted(range(len(names)), key=names.__getitem__), len(names) + 1]
        labelled = [*(name in data.categories for name in names), True, False]
        chosen = np.ones(len(rows), dtype=bool) if data.eligible is None else data.eligible[rows]
        columns = self._columns(data, rows)
        self.exclusions = find_exclusions(
            {j: (columns[j], labelled[j]) for j in order}, codes[rows], chosen, self._count
        )

    def allowed(self, history: History) -> Bools:
        """Which discrete actions each episode may take next. There is always at least one.

        Parameters
        ----------
        history : History
            Encoded histories.

        Returns
        -------
        ndarray of shape (episodes, actions)
        """
        n, step = len(history), history.step
        if not self.exclusions:
            return np.ones((n, self._count), dtype=bool)
        last = self.schema.action_codes(history.actions[:, -1]) if step else np.full(n, -1)
        return self._allowed([*history.states[:, -1].T, last + 1, np.full(n, step)])

    def allowed_in(self, data: Trajectories, rows: Ints | None = None) -> Bools:
        """The same for rows of a log.

        Parameters
        ----------
        data : Trajectories
            A log in this schema's columns and codes: see `Schema.align`.
        rows : ndarray, optional
            By default all.
        """
        return self._allowed(self._columns(data, np.arange(len(data)) if rows is None else rows))

    def project(self, actions: Floats) -> Floats:
        """Continuous actions, each moved into the support if it lies outside.

        Parameters
        ----------
        actions : ndarray of shape (..., action columns)
            The proposed actions.
        """
        assert self.boxes is not None
        return self.boxes(actions)

    def unfamiliar(self, states: Floats) -> Bools:
        """Which values lie beyond all the logged ones, or are missing where none was.

        Parameters
        ----------
        states : ndarray of shape (rows, state columns)
            Encoded states. A label that the log never showed counts as missing.
        """
        low, high = self.state_range
        return np.asarray((states < low) | (states > high) | (np.isnan(states) & ~self.gappy))

    @property
    def _count(self) -> int:
        assert self.schema.action_table is not None
        return len(self.schema.action_table)

    def _columns(self, data: Trajectories, rows: Ints) -> list[Any]:
        step = data.step[rows]
        last = np.where(step > 0, self.schema.action_codes(data.actions[rows - 1]), -1)
        return [*data.states[rows].T, last + 1, step]

    def _allowed(self, columns: list[Any]) -> Bools:
        allowed = np.ones((self._count, len(columns[0])), dtype=bool)
        for exclusion in self.exclusions:
            allowed[exclusion.action] &= ~exclusion.covers(columns)
        allowed |= ~allowed.any(axis=0)
        return allowed.T


class Boxes:
    """The bounding boxes of the leaves of a k-d tree on the logged actions (Bentley 1975).

    So a gap between doses, or two drugs never given together, stays out of bounds, and a log of
    a few dose levels supports only those.

    Parameters
    ----------
    logged : ndarray of shape (rows, action columns)
        The logged actions.
    """

    def __init__(self, logged: Floats) -> None:
        span = np.ptp(logged, axis=0)
        self.scale = np.where(span > 0, span, 1)
        most = max(len(logged) / BOXES, 8 * FEWEST)
        waiting, leaves = [np.ascontiguousarray(logged.T)], []
        while waiting:
            inside = waiting.pop()
            low, high = inside.min(axis=1), inside.max(axis=1)
            side = np.argmax((high - low) / self.scale)
            above = inside[side] > (low[side] + high[side]) / 2
            if len(above) > most and above.any():
                waiting += [np.compress(half, inside, axis=1) for half in (above, ~above)]
            elif len(above) >= min(FEWEST, len(logged)):
                leaves.append((low, high))
        self.low, self.high = np.swapaxes(leaves, 0, 1)

    def __call__(self, actions: Floats) -> Floats:
        """Each action, clipped to the nearest of the boxes around it."""
        finite = np.nan_to_num(actions)
        nearby = self._centers.query(finite / self.scale, k=range(1, min(len(self.low), 4) + 1))[1]
        clipped = finite[..., None, :].clip(self.low[nearby], self.high[nearby])
        moves = np.square((clipped - finite[..., None, :]) / self.scale).sum(axis=-1)
        nearest = moves.argmin(axis=-1)[..., None, None]
        return np.asarray(np.take_along_axis(clipped, nearest, axis=-2)[..., 0, :])

    @cached_property
    def _centers(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree((self.low + self.high) / 2 / self.scale)
