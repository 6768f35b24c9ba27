"""The one summary of history. Fitting on a log and acting on a `History` share this code."""

from collections.abc import Collection

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.data.history import History
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.encoder import MAX_LEVELS, Encoder, carried

MAX_RESPONSES = 24
MEMORY = 32
"""Means run over at most this many past steps, so that a decision's cost has a bound."""


class Features:
    """The state and, on request, the step and a summary of the episode so far.

    The blocks, in order, are `state` (with a flag for each column that has gaps), `step`, for each
    lag k `action k` and `change k` (the state now less the state then), and with `means`:
    `mean action`, `mean state` and `first state`. Past actions close the back door of Lemma 2,
    and the means stand in for a lasting trait. No feature depends on a row's own action.

    Parameters
    ----------
    data : Trajectories
        The log to learn the scales from.
    step : bool
        Whether to give the step, as a share of the longest episode.
    lags : int
        How many past steps to give.
    means : bool
        Whether to give the means and the first state.
    responses : bool
        With `means`, whether to give `mean response` too: the mean of each action times the change
        that followed, which tells how this episode responds. It is left out if too wide.
    most : int
        The most numbers for one categorical column, as in `Encoder`.
    schema : Schema, optional
        By default the log's own.
    only : collection of str, optional
        The state columns to use; by default all.
    """

    def __init__(
        self,
        data: Trajectories,
        *,
        step: bool = False,
        lags: int = 0,
        means: bool = False,
        responses: bool = False,
        most: int = MAX_LEVELS,
        schema: Schema | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        self.schema = schema or Schema.of(data)
        self.step, self.lags, self.means, self.responses = step, lags, means, responses
        self.states = Encoder(data.states, data.state_names, data.categories, most, only)
        self.actions = Encoder(data.actions, data.action_names, data.categories)
        gappy = np.flatnonzero(~np.isfinite(data.states).all(axis=0))
        self.gappy = np.array([j for j in dict.fromkeys(self.states.columns) if j in gappy], int)
        self.last_step = max(int(data.step.max(initial=0)), 1)

    def of_log(self, data: Trajectories, rows: Ints | None = None) -> Floats:
        """The features of some rows of a log, by default all."""
        return np.hstack(list(self.blocks(data, rows).values()))

    def blocks(self, data: Trajectories, rows: Ints | None = None) -> dict[str, Floats]:
        """The same, block by block."""
        rows = np.arange(len(data)) if rows is None else rows
        step = data.step[rows]
        return self._blocks(data.states, data.actions, data.episode, rows, step, step)

    def of_history(self, history: History) -> Floats:
        """The features of the current state of each encoded history."""
        return np.hstack(list(self.current_blocks(history).values()))

    def current_blocks(self, history: History) -> dict[str, Floats]:
        """The same, block by block."""
        n, t = len(history), history.step
        gaps = not np.isfinite(history.states[:, -1 - self.lags :]).all()
        reach = MEMORY if self.means or gaps else self.lags
        kept = np.union1d(np.arange(max(t - reach, 0), t + 1), np.arange(int(self.means)))
        states = history.states[:, kept]
        actions = np.zeros((n, len(kept), history.actions.shape[2]))
        actions[:, :-1] = history.actions[:, kept[:-1]]
        return self._blocks(
            states.reshape(n * len(kept), -1),
            actions.reshape(n * len(kept), -1),
            np.arange(n).repeat(len(kept)),
            np.arange(1, n + 1) * len(kept) - 1,
            np.full(n, len(kept) - 1),
            np.full(n, t),
        )

    def action(self, actions: Floats) -> Floats:
        """Encoded actions as features: an indicator for each discrete one. No action gives 0."""
        if self.schema.action_table is None:
            return self.actions(actions)
        count = len(self.schema.action_table)
        return np.eye(count + 1, count, dtype=np.float32)[self.schema.action_codes(actions)]

    def _blocks(
        self, states: Floats, actions: Floats, episode: Ints, rows: Ints, back: Ints, step: Ints
    ) -> dict[str, Floats]:
        """`back` counts the rows that stand before each of `rows` in its episode."""
        filled = carried(states, episode)
        now = self.states(filled[rows])
        blocks = {"state": np.hstack([now, ~np.isfinite(states[rows][:, self.gappy])])}
        if self.step:
            blocks["step"] = np.minimum(step / self.last_step, 1, dtype=np.float32)[:, None]
        for lag in range(1, self.lags + 1):
            then = rows - np.minimum(lag, back)
            blocks[f"action {lag}"] = self.action(actions[then]) * (lag <= back)[:, None]
            blocks[f"change {lag}"] = now - self.states(filled[then])
        if self.means:
            encoded, span = self.states(filled), np.minimum(back, MEMORY)
            taken = self.action(actions)
            blocks["mean action"] = _mean_before(taken, rows, span)
            blocks["mean state"] = _mean_before(encoded, rows, span)
            blocks["first state"] = encoded[rows - back]
            if self.responses and taken.shape[1] * encoded.shape[1] <= MAX_RESPONSES:
                change = np.diff(encoded, axis=0, append=encoded[-1:])
                products = (taken[:, :, None] * change[:, None]).reshape(len(taken), -1)
                blocks["mean response"] = _mean_before(products, rows, span)
        return blocks


def _mean_before(values: Floats, rows: Ints, span: Ints) -> Floats:
    """The mean of the `span` rows before each of `rows`, or 0."""
    means = np.empty((len(rows), values.shape[1]), dtype=np.float32)
    for j, column in enumerate(values.T):  # A column at a time bounds the memory.
        totals = np.append(0, np.cumsum(column, dtype=float))
        means[:, j] = (totals[rows] - totals[rows - span]) / np.maximum(span, 1)
    return means
