"""A log's columns, labels and actions, and the check of what a policy is given.

A log holds each label as its index among the column's `categories`: its code. Users never see
codes. They give and get values as the log spelled them, and `Schema` translates.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from causalgcrl.arrays import Floats, Ints, Numbers
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, brief, suggest


@dataclass(frozen=True, eq=False)
class Schema:
    """What a policy or a model knows of the log that it was fitted on. It holds none of its rows.

    Parameters
    ----------
    state_names, action_names, goal_names : tuple of str
        The columns of each role, in the log's order.
    categories : mapping
        The labels of each categorical column.
    action_table : ndarray or None
        The distinct actions as codes, one a row, or None if actions are continuous.
    action_range, goal_range : ndarray
        The least and the greatest logged value of each column, as two rows.
    """

    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    goal_names: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    action_table: Floats | None
    action_range: Floats
    goal_range: Floats

    @classmethod
    def of(cls, data: Trajectories) -> Schema:
        """The schema of a log."""
        names = data.state_names, data.action_names, data.goal_names
        ranges = _range(data.actions), _range(data.achieved)
        return cls(*names, dict(data.categories), data.action_table, *ranges)

    def encode(self, values: ArrayLike, names: Sequence[str], *, strict: bool = False) -> Floats:
        """Values as the log spelled them, with `names` on the last axis, as numbers and codes.

        A label that the log never showed becomes NaN or, if `strict`, is refused.
        """
        given = np.asarray(values)
        if given.dtype.kind in "biuf" and not self.categories.keys() & set(names):
            return given.astype(float, copy=False)
        coded = np.empty(given.shape)
        for j, name in enumerate(names):
            index, distinct = pd.factorize(given[..., j].ravel())
            codes = [self._code(name, value, strict) for value in distinct]
            coded[..., j] = np.array([*codes, np.nan])[index].reshape(given.shape[:-1])
        return coded

    def decode(self, coded: Floats, names: Sequence[str]) -> Numbers:
        """The inverse of `encode`: floats, or objects if some label is a word."""
        labels = {j: self._spelled(name) for j, name in enumerate(names) if name in self.categories}
        if not labels:
            return coded
        spelled = coded.astype(np.result_type(*labels.values()))
        for j, known in labels.items():
            spelled[..., j] = known[np.nan_to_num(coded[..., j], nan=-1).astype(int)]
        return spelled

    def history(self, history: History) -> History:
        """A batch of histories, checked and encoded."""
        states, actions = np.asarray(history.states), np.asarray(history.actions)
        n, steps = (*states.shape, 0, 0)[:2]
        expected = (n, steps, len(self.state_names)), (n, steps - 1, len(self.action_names))
        if not n or (states.shape, actions.shape) != expected:
            raise InputError(
                f"The history has states of shape {states.shape} and actions of shape "
                f"{actions.shape}. Give (episodes, steps + 1, {len(self.state_names)}) for "
                f"{brief(self.state_names)}, and (episodes, steps, {len(self.action_names)}) for "
                f"{brief(self.action_names)}."
            )
        return History(
            self.encode(states, self.state_names), self.encode(actions, self.action_names)
        )

    def goals(self, goal: ArrayLike | None, n: int, names: Sequence[str] | None = None) -> Floats:
        """A goal for each of `n` episodes, checked and encoded. `names` defaults to the goal's.

        A goal that lies farther outside the logged range than that range is wide is refused. So
        is one below zero, or above it, by a tenth of the range, if the log never crosses zero.
        """
        names = self.goal_names if names is None else tuple(names)
        goals = np.atleast_1d(np.asarray(np.nan if goal is None else goal))
        if goals.ndim == 1:
            goals = goals[:, None] if len(names) == 1 else goals[None]
        fits = goals.shape in ((1, len(names)), (n, len(names)))
        coded = self.encode(goals, names, strict=True) if fits else np.array(np.nan)
        if not np.isfinite(coded).all():
            raise InputError(
                f"Give a finite goal for {brief(names)}: one for all, or one for each of the {n} "
                f"histories. This one is {'missing' if goal is None else brief(np.ravel(goal))}."
            )
        if names == self.goal_names:
            self._refuse_far(coded)
        return np.broadcast_to(coded, (n, len(names)))

    def action_codes(self, actions: Floats) -> Ints:
        """Each encoded action's index in `action_table`, or -1."""
        assert self.action_table is not None
        codes = np.full(actions.shape[:-1], -1)
        for code, action in enumerate(self.action_table):
            codes[(actions == action).all(axis=-1)] = code
        return codes

    def align(self, data: Trajectories) -> Trajectories:
        """Another log, with its states and actions put in this schema's order and codes.

        Its goals follow if it has the goal's columns.
        """
        theirs = Schema.of(data)

        def aligned(values: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
            if missing := [name for name in wanted if name not in names]:
                raise InputError(f"{data.source} lacks {missing}, which the policy was fitted on.")
            picked = values[:, [names.index(name) for name in wanted]]
            return self.encode(theirs.decode(picked, wanted), wanted)

        changes: dict[str, Any] = {
            "states": aligned(data.states, data.state_names, self.state_names),
            "actions": aligned(data.actions, data.action_names, self.action_names),
            "state_names": self.state_names,
            "action_names": self.action_names,
        }
        if set(self.goal_names) <= set(data.goal_names):
            changes["goal_names"] = self.goal_names
            changes["achieved"] = aligned(data.achieved, data.goal_names, self.goal_names)
            if data.desired is not None:
                changes["desired"] = aligned(data.desired, data.goal_names, self.goal_names)
        recoded = {*self.state_names, *self.action_names, *changes.get("goal_names", ())}
        labels = {name: known for name, known in data.categories.items() if name not in recoded}
        return replace(data, **changes, categories=labels | dict(self.categories))

    def _refuse_far(self, goals: Floats) -> None:
        low, high = self.goal_range
        span = high - low
        floor = np.where(low >= 0, np.maximum(low - span, -span / 10), low - span)
        ceiling = np.where(high <= 0, np.minimum(high + span, span / 10), high + span)
        far = ((goals < floor) | (goals > ceiling)) & (span > 0)
        if far.any():
            row, j = np.argwhere(far)[0]
            raise InputError(
                f"The goal {self.goal_names[j]} = {goals[row, j]:g} lies far outside the log, "
                f"which runs from {low[j]:g} to {high[j]:g}. Give a goal in that range."
            )

    def _spelled(self, name: str) -> Numbers:
        """A column's labels and then NaN: as numbers, if they are all distinct numbers."""
        labels = self.categories[name]
        numbers = np.array([*map(_number, labels), np.nan])
        plain = np.isfinite(numbers[:-1]).all() and len(set(numbers[:-1])) == len(labels)
        return numbers if plain else np.array([*labels, np.nan], dtype=object)

    def _code(self, name: str, value: object, strict: bool) -> float:
        text, labels = str(value).strip(), self.categories.get(name)
        if labels is None:
            if np.isnan(number := _number(value)) and text.casefold() not in ("", "nan"):
                raise InputError(f"{name} holds numbers in the log, and {text!r} is not one.")
            return number
        codes = _spellings(tuple(labels))
        for spelling in (text, text.casefold(), _number(value)):
            if spelling in codes:
                return codes[spelling]
        worded = self._spelled(name).dtype == object and not isinstance(value, str)
        if strict or worded:
            raise InputError(f"{text!r} is no value of {name}. {suggest(text, labels)}")
        return np.nan


@lru_cache(maxsize=256)
def _spellings(labels: tuple[str, ...]) -> dict[object, int]:
    """The code of each way to write a label. The exact spelling wins."""
    ways: tuple[Any, ...] = _number, str.casefold, str
    return {way(label): code for way in ways for code, label in enumerate(labels)}


def _number(value: Any) -> float:
    try:
        return float({"true": 1, "false": 0}.get(str(value).casefold(), value))
    except (TypeError, ValueError):
        return float("nan")


def _range(values: Floats) -> Floats:
    known = np.isfinite(values)
    low = values.min(axis=0, where=known, initial=np.inf)
    return np.stack([low, values.max(axis=0, where=known, initial=-np.inf)])
