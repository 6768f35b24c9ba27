"""`Trajectories`, the one container for logs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.errors import InputError

MAX_ACTIONS = 64
"""A log with more distinct actions than this has continuous actions."""


@dataclass(frozen=True, slots=True)
class Note:
    """Something that a reader met in a file. The integrity check reports every one.

    Parameters
    ----------
    message : str
        What it was, in a sentence.
    rows : int
        How many of the file's rows it affects.
    fault : bool
        Whether the log is at fault, as against a mere fact about how it was read.
    columns, episodes : tuple of str
        The names of those that it concerns.
    """

    message: str
    rows: int = 0
    fault: bool = False
    columns: tuple[str, ...] = ()
    episodes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trajectories:
    """Episodes as flat arrays with one row per visited state, in order of episode and time.

    Row i holds a state, the action then taken and the reward that followed. A row may hold only
    a state, with NaN for its action: an episode's final state is such a row. Missing values are
    NaN. Where `linked[i]`, row i + 1 holds the next state; elsewhere that is unknown.

    Parameters
    ----------
    episode : ndarray of int
        Each row's episode, numbered from 0 without gaps.
    states, actions : ndarray of shape (rows, columns)
        Each row's state, and the action then taken.
    achieved : ndarray of shape (rows, columns)
        The goal that each row's state achieves.
    linked : ndarray of bool
        Whether the next row holds the next state. A row without an action may be linked too.
    state_names, action_names, goal_names : tuple of str
        The columns' names.
    rewards : ndarray, optional
        The reward that followed each row.
    desired : ndarray of shape (rows, columns), optional
        The goal that each row was aiming for.
    time : ndarray, optional
        Each row's time. Dates count in days.
    propensity : ndarray, optional
        The logged probability of the action taken.
    eligible : ndarray of bool, optional
        Whether there was a choice of action.
    cluster : ndarray of int, optional
        Each row's group of dependent episodes.
    weight : ndarray, optional
        The known sampling weight of each row's episode.
    terminal : ndarray of bool, optional
        Whether the row's action ended the task.
    timeout : ndarray of bool, optional
        Whether the episode was cut short after the row's action.
    source_row : ndarray of int, optional
        Each row's number in its file, as the user would look it up.
    episode_labels : tuple of str, optional
        The name that the log gave each episode.
    categories : mapping of str to tuple of str
        The labels of each categorical column, whose values are indices into them.
    continuous : bool
        Whether the actions were declared continuous, whatever their values.
    notes : tuple of Note
        What the reader met.
    source : str
        What messages call the log.
    """

    episode: Ints
    states: Floats
    actions: Floats
    achieved: Floats
    linked: Bools
    state_names: tuple[str, ...]
    action_names: tuple[str, ...]
    goal_names: tuple[str, ...]
    rewards: Floats | None = None
    desired: Floats | None = None
    time: Floats | None = None
    propensity: Floats | None = None
    eligible: Bools | None = None
    cluster: Ints | None = None
    weight: Floats | None = None
    terminal: Bools | None = None
    timeout: Bools | None = None
    source_row: Ints | None = None
    episode_labels: tuple[str, ...] | None = None
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    continuous: bool = False
    notes: tuple[Note, ...] = ()
    source: str = "the log"

    @classmethod
    def from_arrays(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | None = None,
        *,
        propensity: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        state_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
        goal_names: Sequence[str] | None = None,
        **others: Any,
    ) -> Trajectories:
        """Build a log from arrays indexed by episode and step.

        Parameters
        ----------
        states : array of shape (n, T + 1) or (n, T + 1, columns)
            With only T steps if final states were not logged.
        actions : array of shape (n, T) or (n, T, columns)
            The action at each step.
        rewards, propensity : array of shape (n, T), optional
            The reward that followed each action, and the probability with which it was taken.
        lengths : array of shape (n,), optional
            How many actions each episode has, where the rest is padding.
        state_names, action_names : sequence of str, optional
            By default `s0`, `s1`, ... and `a0`, `a1`, ...
        goal_names : sequence of str, optional
            The state columns that make up the goal; by default, all.
        **others
            Other fields of `Trajectories`.
        """
        seen, taken = (np.atleast_3d(np.asarray(x, dtype=float)) for x in (states, actions))
        n, horizon = taken.shape[:2]
        final = seen.shape[1] - horizon
        if seen.ndim != 3 or taken.ndim != 3 or len(seen) != n or final not in (0, 1):
            raise InputError(
                f"States of shape {np.shape(states)} do not fit actions of shape "
                f"{np.shape(actions)}. Give (episodes, steps + 1, columns) and "
                "(episodes, steps, columns)."
            )
        length = np.broadcast_to(horizon if lengths is None else lengths, n)
        episode, step = np.nonzero(np.arange(seen.shape[1]) < length[:, None] + final)
        acted = step < length[episode]

        def flat(values: ArrayLike) -> Floats:
            array = np.asarray(values, dtype=float)
            if array.shape[:2] != (n, horizon):
                raise InputError(f"Expected one value an action, {(n, horizon)}: {array.shape}.")
            rows = np.full((len(step), *array.shape[2:]), np.nan)
            rows[acted] = array[episode[acted], step[acted]]
            return rows

        names = tuple(state_names or (f"s{i}" for i in range(seen.shape[2])))
        goals = tuple(goal_names or names)
        if unknown := set(goals) - set(names):
            raise InputError(f"The goal {sorted(unknown)} is not among the states {names}.")
        rows = seen[episode, step]
        return cls(
            episode=np.unique(episode, return_inverse=True)[1],
            states=rows,
            actions=flat(taken),
            achieved=rows[:, [names.index(name) for name in goals]],
            linked=np.append(episode[1:] == episode[:-1], False),
            state_names=names,
            action_names=tuple(action_names or (f"a{i}" for i in range(taken.shape[2]))),
            goal_names=goals,
            rewards=None if rewards is None else flat(rewards).reshape(-1),
            propensity=None if propensity is None else flat(propensity).reshape(-1),
            **others,
        )

    def __len__(self) -> int:
        return len(self.episode)

    def __repr__(self) -> str:
        return (
            f"Trajectories({self.n_episodes:,} episodes, {self.acted.sum():,} steps, "
            f"states={self.state_names}, actions={self.action_names})"
        )

    @cached_property
    def bounds(self) -> Ints:
        """Episode e occupies the rows from `bounds[e]` up to `bounds[e + 1]`."""
        return np.append(0, np.cumsum(np.bincount(self.episode)))

    @property
    def n_episodes(self) -> int:
        """How many episodes the log has."""
        return len(self.bounds) - 1

    @cached_property
    def step(self) -> Ints:
        """Each row's place in its episode, from 0."""
        return np.arange(len(self)) - self.bounds[self.episode]

    @cached_property
    def acted(self) -> Bools:
        """Whether each row has an action."""
        return np.asarray(np.isfinite(self.actions).all(axis=1))

    @cached_property
    def transitions(self) -> Ints:
        """The rows with an action and a known next state, which is in the row after."""
        return np.flatnonzero(self.acted & self.linked)

    @cached_property
    def decisions(self) -> Ints:
        """The rows with an action that was a choice."""
        return np.flatnonzero(self.acted if self.eligible is None else self.acted & self.eligible)

    @cached_property
    def action_table(self) -> Floats | None:
        """The distinct actions, one a row, or None if actions are continuous.

        They are discrete if all are labels or whole numbers and there are at most `MAX_ACTIONS`,
        or if there are at most a quarter as many and each is seen ten times on average.
        """
        if self.continuous:
            return None
        taken = self.actions[self.acted]
        codes, first = np.zeros(len(taken), dtype=int), np.zeros(0, dtype=int)
        for column in taken.T:  # Column by column is far quicker than sorting whole rows.
            if len(values := np.unique(column)) > MAX_ACTIONS:
                return None
            joint = codes * len(values) + np.searchsorted(values, column)
            _, first, codes = np.unique(joint, return_index=True, return_inverse=True)
        table = taken[first]
        whole = np.array_equal(table, table.round())
        most = MAX_ACTIONS if whole else min(MAX_ACTIONS / 4, len(taken) / 10)
        return table if len(table) <= most else None

    @cached_property
    def action_codes(self) -> Ints:
        """Each row's index in `action_table`, or -1 where it has no action."""
        if self.action_table is None:
            raise InputError(f"{self.source} has continuous actions; this needs discrete ones.")
        codes = np.full(len(self), -1)
        for code, action in enumerate(self.action_table):
            codes[(self.actions == action).all(axis=1)] = code
        return codes

    def label(self, episode: int) -> str:
        """The name that the log gave an episode.

        Parameters
        ----------
        episode : int
            Its number.
        """
        return self.episode_labels[episode] if self.episode_labels else str(episode)

    def select(self, episodes: Ints | Bools) -> Trajectories:
        """The log of some whole episodes, in the log's order.

        Parameters
        ----------
        episodes : ndarray of int or bool
            Their numbers, or a mask over all episodes.
        """
        keep = np.zeros(self.n_episodes, dtype=bool)
        keep[episodes] = True
        rows = keep[self.episode]
        columns = {f.name: getattr(self, f.name) for f in fields(self)}
        kept: dict[str, Any] = {k: v[rows] for k, v in columns.items() if isinstance(v, np.ndarray)}
        kept["episode"] = (np.cumsum(keep) - 1)[self.episode[rows]]
        kept["episode_labels"] = tuple(map(self.label, np.flatnonzero(keep).tolist()))
        return replace(self, **kept)

    def padded(self, values: Floats) -> Floats:
        """Per-row values laid out as (episodes, longest episode, ...), padded with NaN.

        Parameters
        ----------
        values : ndarray
            A value, or an array of them, for each row.
        """
        grid = np.full((self.n_episodes, self.step.max() + 1, *values.shape[1:]), np.nan)
        grid[self.episode, self.step] = values
        return grid
