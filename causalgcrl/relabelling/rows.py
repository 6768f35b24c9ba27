"""Relabelled rows with their weights, as arrays, a table and a file."""

from __future__ import annotations

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.relabelling import Relabelled
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.files import PathLike, replacing
from causalgcrl.policies.transitions import Transitions
from causalgcrl.relabelling.advantages import advantage_weights

VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class WeightedRows(Relabelled):
    """Steps with goals that know nothing of their luck. `relabel` returns it.

    Attributes
    ----------
    rows, following : ndarray
        Each step's row in `data`, and its next state's.
    goals, next_goals : ndarray
        Its goal, with labels as codes, and the next step's. They differ only under `return`.
    goal_rows : ndarray
        The row that achieved the goal, or -1 for a target or a logged goal.
    success : ndarray
        Whether the step achieves its goal. This is its reward.
    done : ndarray
        Whether nothing follows: the step succeeds, or the task ends.
    remaining : ndarray
        How many actions are left, this one included.
    bellman_weights : ndarray
        The sampling weight over the logged propensity, with a mean of 1.
    data : Trajectories
        The log.
    goal : Goal
        What counts as success.
    transitions : Transitions
        All the log's steps whose outcome is known.
    discount : float
        The discount behind the imitation weights.
    seed : int
        Fixes the imitation weights.
    """

    following: Ints
    next_goals: Floats
    done: Bools
    remaining: Ints
    bellman_weights: Floats
    data: Trajectories
    goal: Goal
    transitions: Transitions
    discount: float
    seed: int

    @classmethod
    def of(
        cls,
        data: Trajectories,
        goal: Goal,
        steps: Transitions,
        places: Ints,
        goals: Floats,
        goal_rows: Ints,
        discount: float,
        rng: Rng,
    ) -> WeightedRows:
        """Work out the rewards and the endings of the `steps` at `places`, given their goals."""
        rows, following, done = steps.rows[places], steps.following[places], steps.ended[places]
        remaining = data.step[steps.rows].max() + 1 - data.step[rows]
        achieved, next_goals = data.achieved[following], goals
        if goal.strategy == "return":
            assert data.rewards is not None
            achieved = np.nan_to_num(data.rewards[rows, None], posinf=0, neginf=0)
            next_goals = goals - achieved
        success = goal.reached(achieved, goals)
        if goal.strategy in ("final", "return"):
            done, discount = done | (remaining == 1), 1.0
            success &= done
        return cls(
            rows=rows,
            goals=goals,
            goal_rows=goal_rows,
            success=success,
            following=following,
            next_goals=next_goals,
            done=done | success,
            remaining=remaining,
            bellman_weights=steps.weights[places],
            data=data,
            goal=goal,
            transitions=steps,
            discount=discount,
            seed=int(rng.integers(2**31)),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def imitation_weights(self) -> Floats:
        """Weights that favour each state's best actions for the goal, with a mean of 1.

        Values are fitted when this is first read. A step without a choice weighs nothing.
        """
        weights = advantage_weights(self)
        if self.data.weight is not None:
            weights *= self.data.weight[self.rows]
        if self.data.eligible is not None:
            weights *= self.data.eligible[self.rows]
        return np.asarray(weights / (weights.mean() or 1))

    def to_frame(self) -> pd.DataFrame:
        """The rows as a table, with values as the log spelled them."""
        data, schema = self.data, Schema.of(self.data)
        labels = [data.label(episode) for episode in range(data.n_episodes)]
        columns: dict[str, Any] = {
            "episode": pd.Categorical(labels)[data.episode[self.rows]],
            "step": data.step[self.rows],
            "remaining": self.remaining,
        }
        roles = {
            "state": (data.states[self.rows], data.state_names),
            "action": (data.actions[self.rows], data.action_names),
            "next_state": (data.states[self.following], data.state_names),
            "goal": (self.goals, self.goal.names),
        }
        if self.goal.strategy == "return":
            roles["next_goal"] = self.next_goals, self.goal.names
        for role, (values, names) in roles.items():
            for j, (name, short) in enumerate(zip(names, _without_role(names), strict=True)):
                columns[f"{role}.{short}"] = schema.decode(values[:, [j]], [name])[:, 0]
        columns["reward"], columns["done"] = self.success.astype(float), self.done
        columns["bellman_weight"] = self.bellman_weights
        columns["imitation_weight"] = self.imitation_weights
        return pd.DataFrame(columns, copy=False)

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as Parquet, with `to_dict` as its attributes.

        Parameters
        ----------
        path : path-like
            The file, whose name ends in `.parquet`. A failure leaves the old one.
        """
        if Path(path).suffix.lower() != ".parquet":
            raise InputError(f"{path}: end the name with .parquet.")
        table = self.to_frame()
        table.attrs = self.to_dict()
        with replacing(path) as scratch:
            table.to_parquet(scratch, index=False)

    def to_dict(self) -> dict[str, Any]:
        """A summary that JSON can hold."""
        return {
            "version": VERSION,
            "rows": len(self),
            "steps": len(np.unique(self.rows)),
            "relabel": self.goal.strategy,
            "discount": self.discount,
            "successes": int(self.success.sum()),
            "effective_rows": {
                "bellman": _effective_size(self.bellman_weights),
                "imitation": _effective_size(self.imitation_weights),
            },
            "notes": self._notes(),
        }

    def __str__(self) -> str:
        facts = self.to_dict()
        sizes = facts["effective_rows"]
        lines = [
            f"{facts['rows']:,} rows from {facts['steps']:,} steps, with {facts['relabel']} goals "
            "from other episodes.",
            f"Bellman backups: weight by bellman_weight ({sizes['bellman']:,} effective rows).",
            f"Imitation: weight by imitation_weight ({sizes['imitation']:,} effective rows).",
        ]
        return "\n".join(lines + facts["notes"])

    def __repr__(self) -> str:
        return f"WeightedRows({len(self):,} rows, relabel={self.goal.strategy!r})"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _notes(self) -> list[str]:
        data, notes = self.data, []
        if self.discount == 1:
            notes.append("The best action depends on `remaining`, so give that to the learner.")
        if not self.success.any():
            notes.append("No row reaches its goal, so none teaches anything. Widen the tolerance.")
        if (self.transitions.ended & ~data.linked[self.transitions.rows]).any():
            notes.append("Some episodes end in an unlogged state, taken to be the one before it.")
        aimed = self.goal.targets(data) is not None
        if aimed and self.goal.successes(data).all():
            notes.append(
                "Every episode succeeds. If failures were dropped, these rows still hide the risks."
            )
        return notes


def _without_role(names: tuple[str, ...]) -> list[str]:
    """Column names less the role that they all begin with, if they do."""
    for role in ("state.", "action.", "goal."):
        if all(name.startswith(role) for name in names):
            return [name.removeprefix(role) for name in names]
    return list(names)


def _effective_size(weights: Floats) -> int:
    """Kish's effective sample size."""
    return round(float(weights.sum() ** 2 / ((weights**2).sum() or 1)))
