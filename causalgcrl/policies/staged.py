"""What GCRL-SL and FQI share: a score for each action, from a model for each stage of an episode.

A stage is a run of steps. With a model of its own, even a linear learner can find that an action
helps late and harms early. Where the log is large enough, each step of a short task is a stage.
"""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.goal import Goal, Target
from causalgcrl.data.history import History
from causalgcrl.data.labels import with_labels
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.relabelling import Strategy
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.history import Features
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.policies.base import Policy

MAX_CELLS = 1_000_000_000
"""The most rows times features in one fit: 4 GB."""
MAX_ENTRIES = 20_000_000
"""The largest table of states by last actions by actions."""
MAX_LEVELS, MAX_REMEMBERED_LEVELS = 1024, 128
"""The most features for one categorical column, without and with history."""
FEWEST = 5
"""An action that a stage shows fewer times than this is never chosen there."""
ROWS_PER_WEIGHT = 5


@dataclass(frozen=True, slots=True, eq=False)
class Situations:
    """Rows of a log, or the ends of histories, as a policy sees them."""

    states: Floats
    step: Ints
    last: Ints
    """The code of the action before, or -1."""
    features: Floats
    """They have no columns if the policy counts."""


@dataclass(eq=False)
class StagedPolicy(Policy):
    """A policy over discrete actions that takes the allowed one with the highest score."""

    learner: Any = "auto"
    _: KW_ONLY
    relabel: Strategy = "final"
    target: Target | None = None
    tolerance: float | None = None
    radius: float | None = None
    step: bool = True
    history: bool = False
    stages: int = 8
    actions: ArrayLike | None = None
    seed: int = 0

    lowest: ClassVar[float]
    """The score of an action that is not to be taken."""

    def scores(self, data: Any, goal: ArrayLike | None = None, **columns: Any) -> Floats:
        """Each action's score at every row of a log. The policy takes the highest.

        Parameters
        ----------
        data : Trajectories, path, DataFrame or mapping
            A log, which need not be the one fitted.
        goal : array-like, optional
            As in `act`: one for all rows, or one for each.
        **columns
            The options of `read_trajectories`.

        Returns
        -------
        ndarray of shape (rows, actions)
            Its columns follow `actions_`.
        """
        self._need_fit()
        log = self.schema_.align(read_trajectories(data, **columns))
        scores = self._scores(self._of_log(log), self._goals(goal, len(log)))
        return self._restricted(scores, self.support_.allowed_in(log))

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        assert allowed is not None
        n, step = len(history), history.step
        last = self.schema_.action_codes(history.actions[:, -1]) if step else np.full(n, -1)
        features = self.features_.of_history(history) if self.features_ else np.empty((n, 0))
        seen = Situations(history.states[:, -1], np.full(n, step), last, features)
        return self._table[self._choose(self._restricted(self._scores(seen, goals), allowed))]

    @abstractmethod
    def _scores(self, seen: Situations, goals: Floats | None) -> Floats: ...

    def _choose(self, scores: Floats) -> Ints:
        return np.asarray(scores.argmax(axis=1))

    def _restricted(self, scores: Floats, allowed: Bools) -> Floats:
        """Where it has no opinion of any allowed action, they tie."""
        scores = np.where(allowed, scores, self.lowest)
        tied = allowed & (scores == self.lowest).all(axis=1, keepdims=True)
        return np.where(tied, np.nextafter(self.lowest, 1), scores)

    def _schema(self, data: Trajectories) -> Schema:
        schema = Schema.of(data)
        if self.actions is not None:
            given = np.reshape(self.actions, (-1, len(data.action_names)))
            return replace(schema, action_table=schema.encode(given, data.action_names))
        if schema.action_table is None:
            raise InputError(
                f"{data.source} has continuous actions, and {type(self).__name__} needs discrete "
                "ones. Bin them, or use Planner."
            )
        return schema

    @property
    def _table(self) -> Floats:
        assert self.schema_.action_table is not None
        return self.schema_.action_table

    def _aim(self, data: Trajectories) -> Goal:
        """Set the goal, and refuse a target far outside the log."""
        goal = Goal.of(
            data, self.relabel, self.target, tolerance=self.tolerance, radius=self.radius
        )
        if goal.target is not None:
            self.schema_.goals(self.schema_.decode(goal.target[None], goal.names), 1, goal.names)
        self.goal_ = goal
        return goal

    def _countable(self, *blocks: Floats) -> bool:
        """Whether the default learner can count over each of these sets of columns."""
        most = MAX_ENTRIES / len(self._table) ** 2
        return self.learner == "auto" and all(
            recur(x) and len(StateIndex(x)) <= most for x in blocks
        )

    def _read(self, data: Trajectories, counts: bool, *, step: bool) -> Situations:
        """Learn the features, unless the policy `counts`, and give those of every row."""
        self.features_: Features | None = None
        if not counts:
            self.features_ = Features(
                with_labels(data),
                step=step,
                lags=int(self.history),
                means=self.history,
                most=MAX_REMEMBERED_LEVELS if self.history else MAX_LEVELS,
                schema=self.schema_,
            )
        return self._of_log(data)

    def _of_log(self, data: Trajectories) -> Situations:
        last = np.where(data.step > 0, np.roll(self.schema_.action_codes(data.actions), 1), -1)
        if self.features_ is None:
            return Situations(data.states, data.step, last, np.empty((len(data), 0)))
        first = History(data.states[:1, None], data.actions[:1, None][:, :0])
        if len(data) * (width := self.features_.of_history(first).shape[1]) > MAX_CELLS:
            raise InputError(
                f"{len(data):,} steps by {width:,} features is past the limit of {MAX_CELLS:,} "
                "values. Use fewer episodes, with `data.select`, or fewer columns."
            )
        return Situations(data.states, data.step, last, self.features_.of_log(data))

    def _divide(self, step: Ints, codes: Ints, width: int) -> list[Ints]:
        """Cut rows into stages of like size for models of `width` inputs, and give their places."""
        affordable = len(step) // (ROWS_PER_WEIGHT * max(width, 1) * max(len(self._table) - 1, 1))
        count = max(min(self.stages, affordable), 1) if self.step else 1
        sizes = np.bincount(step)
        middles = (np.cumsum(sizes) - sizes / 2)[sizes > 0] / len(step)
        firsts = np.unique((middles * count).astype(int), return_index=True)[1]
        self.starts_ = np.flatnonzero(sizes)[firsts]
        stage = self._stage(step)
        parts: list[Ints] = []
        for k in range(len(self.starts_)):
            here = np.flatnonzero(stage == k)
            shown = np.bincount(codes[here])
            parts.append(here[shown[codes[here]] >= min(FEWEST, shown.max())])
        return parts

    def _stage(self, step: Ints) -> Ints:
        return np.searchsorted(self.starts_[1:], step, side="right")


def sampling_weights(data: Trajectories, rows: Ints) -> Floats | None:
    """The rows' sampling weights, scaled to a mean of 1, or None if the log has none.

    Parameters
    ----------
    data : Trajectories
        The log.
    rows : ndarray
        The rows to weight.
    """
    return None if data.weight is None else data.weight[rows] / data.weight[rows].mean()
