"""The one translation between a log's units and what the networks see."""

from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError

LARGEST_LEVEL, LARGEST_CHANGE = 30, 10
"""In standard deviations. Absurd values are cut to these."""


@dataclass(frozen=True, eq=False)
class LevelScaling:
    """Levels are z-scores of the outcomes, which are the goal's columns, then of the other states.

    A column that is never negative and whose 99th percentile is over ten times its median, such
    as a tumour's volume, is logged first. Actions run from 0 to 1 over their logged range.
    """

    order: Ints
    """The state column behind each level. Past the states' end, it is a column of `readout`."""
    readout: Floats
    """The affine map from states to outcomes, for goals that are not columns of the state."""
    offset: Floats
    """What is added before the logarithm, or NaN for a level that is not logged."""
    mean: Floats
    spread: Floats
    stride: Floats
    """The size of each level's usual change in one step."""
    low: Floats
    high: Floats

    @classmethod
    def fit(cls, data: Trajectories, *, logarithms: bool = True) -> "LevelScaling":
        if not np.isfinite(data.achieved[data.transitions + 1]).all(axis=1).any():
            raise InputError(
                f"{data.source} has no step with an action and a known outcome to learn from."
            )
        width, order = data.states.shape[1], []
        for index, outcome in enumerate(data.achieved.T):
            same = (np.array_equal(outcome, state, equal_nan=True) for state in data.states.T)
            order.append(next((i for i, found in enumerate(same) if found), width + index))
        readout = np.zeros((width + 1, len(order)))
        if max(order) >= width:
            known = np.isfinite(np.hstack([data.states, data.achieved])).all(axis=1)
            design = np.column_stack([data.states[known], np.ones(known.sum())])
            readout[:] = np.linalg.lstsq(design, data.achieved[known])[0]
        order += [column for column in range(width) if column not in order]
        values = np.hstack([data.states, data.achieved])[:, order]
        offset = np.array([_offset(column) if logarithms else np.nan for column in values.T])
        values = _logged(values, offset)
        mean, spread = np.transpose([_moments(column) for column in values.T])
        changes = (values[data.transitions + 1] - values[data.transitions]) / spread
        stride = np.array([_moments(column, centred=False)[1] for column in changes.T])
        taken = data.actions[data.acted]
        return cls(
            np.array(order), readout, offset, mean, spread, stride, taken.min(0), taken.max(0)
        )

    @property
    def n_outcomes(self) -> int:
        return int(self.readout.shape[1])

    def levels(self, states: Floats) -> Floats:
        if self.order.max() >= states.shape[1]:
            states = np.hstack([states, states @ self.readout[:-1] + self.readout[-1]])
        return self.goals(states[:, self.order])

    def goals(self, values: Floats) -> Floats:
        """The levels of outcomes given in the log's units."""
        first = slice(values.shape[1])
        scores = (_logged(values, self.offset[first]) - self.mean[first]) / self.spread[first]
        return np.asarray(scores.clip(-LARGEST_LEVEL, LARGEST_LEVEL))

    def to_unit(self, actions: Floats) -> Floats:
        span = self.high - self.low
        return np.asarray((actions - self.low) / np.where(span > 0, span, 1))

    def from_unit(self, actions: Floats) -> Floats:
        return np.asarray((self.low + actions * (self.high - self.low)).clip(self.low, self.high))

    def features(self, levels: Floats, actions: Floats, first: Bools) -> Floats:
        """For each row: its levels, their changes in strides, and the action before it, centred.

        `first` marks the rows that begin a sequence, and `actions` are the rows' own. A missing
        level repeats the last one seen in its sequence, or else is the mean.
        """
        if (missing := np.isnan(levels)).any():
            seen = np.where(missing & ~first[:, None], 0, np.arange(len(levels))[:, None])
            levels = np.take_along_axis(levels, np.maximum.accumulate(seen), axis=0)
        changes = np.diff(levels, axis=0, prepend=0) / self.stride
        before = np.roll(2 * self.to_unit(actions) - 1, 1, axis=0)
        recent = np.hstack([changes, before]).clip(-LARGEST_CHANGE, LARGEST_CHANGE)
        recent[first] = 0
        return np.nan_to_num(np.hstack([levels, recent], dtype=np.float32), copy=False)


def _offset(column: Floats) -> float:
    positive = column[np.isfinite(column) & (column > 0)]
    if (column < 0).any() or not len(positive):
        return np.nan
    median, top = np.quantile(positive, [0.5, 0.99])
    return float(median / 100) if top > 10 * median else np.nan


def _logged(values: Floats, offset: Floats) -> Floats:
    values, logged = np.where(np.isfinite(values), values, np.nan), np.isfinite(offset)
    values[:, logged] = np.log(np.maximum(values[:, logged], 0) + offset[logged])
    return values


def _moments(column: Floats, centred: bool = True) -> tuple[float, float]:
    """The mean and spread of the middle 99% or, where that is constant, of all."""
    known = column[np.isfinite(column)].astype(float)
    if not len(known):
        return 0.0, 1.0
    low, high = np.quantile(known, [0.005, 0.995], method="nearest")
    known = known.clip(low, high) if low < high else known
    mean = known.mean() if centred else 0.0
    spread = np.sqrt(np.mean((known - mean) ** 2))
    return mean, spread if spread > 1e-12 * abs(mean) else 1.0
