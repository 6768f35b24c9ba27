"""A policy as a small tree that a person can read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from causalgcrl.arrays import Floats, Numbers, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.actors import Act
from causalgcrl.evaluation.replay import logged_histories
from causalgcrl.models import followup
from causalgcrl.models.progress import GoalPool

LEAVES = 8
MAX_EPISODES, MAX_STEPS = 600, 30
MAX_LABELS = 20
"""The tree may ask about this many of a categorical column's first labels."""
NEAR = 0.25
"""Continuous actions agree if they are within this many of the log's standard deviations."""


@dataclass(eq=False)
class RuleTree:
    """Imitates a policy with a few questions on the state, the step and the goal.

    Parameters
    ----------
    schema : Schema
        The log's columns.
    goal : Goal
        What the policy aims for.
    """

    schema: Schema
    goal: Goal

    def fit(self, policy: Act, data: Trajectories, goals: GoalPool | None, rng: Rng) -> RuleTree:
        """Learn from the policy's choices at some of a log's decisions, and score the agreement.

        A third of those decisions are held out for the score.
        """
        data = data.select(rng.permutation(data.n_episodes)[:MAX_EPISODES])
        targets = self.goal.targets(data) if goals is None else goals.for_log(data, rng)
        lengths, seen, chosen = followup.lengths(data), [], []
        every = lengths.max() // MAX_STEPS + 1
        for _, rows, past, asked in logged_histories(data, self.goal, targets, lengths, every):
            free = np.isin(rows, data.decisions)
            questions = self._questions(past, asked)
            seen.append(np.column_stack(list(questions.values()))[free])
            chosen.append(policy(past, asked, int(lengths.max()) - past.step)[free])
        inputs, actions, self.names = np.vstack(seen), np.vstack(chosen), list(questions)
        held = np.arange(len(inputs)) % 3 == 2
        settings = {"max_leaf_nodes": LEAVES, "min_impurity_decrease": 0.004, "random_state": 0}
        self.scale = np.nanstd(data.actions, axis=0) + 1e-12
        if self.schema.action_table is None:
            self.tree = DecisionTreeRegressor(**settings).fit(
                inputs[~held], actions[~held] / self.scale
            )
        else:
            codes = self.schema.action_codes(actions[~held])
            self.tree = DecisionTreeClassifier(**settings).fit(inputs[~held], codes)
        misses = np.abs(self._actions(self.tree.apply(inputs)) - actions)[
            held if held.any() else ~held
        ]
        allowed = NEAR * self.scale * (self.schema.action_table is None)
        self.agreement = float((misses <= allowed).all(axis=1).mean())
        return self

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Numbers:
        """The tree's own actions, as the log spelled them."""
        goals = None if goal is None else self.schema.encode(goal, self.goal.names)
        questions = self._questions(self.schema.history(history), goals)
        leaves = self.tree.apply(np.column_stack(list(questions.values())))
        return self.schema.decode(self._actions(leaves), self.schema.action_names)

    def __str__(self) -> str:
        return "\n".join(self._lines(0))

    def _questions(self, history: History, goals: Floats | None) -> dict[str, Floats]:
        now, names, labels = history.states[:, -1], self.schema.state_names, self.schema.categories
        columns = dict(zip(names, now.T, strict=True))
        if goals is not None and self.goal.strategy == "return":
            columns["return still needed"] = goals[:, 0]
        elif goals is not None and self.goal.target is None:
            for name, wanted in zip(self.goal.names, goals.T, strict=True):
                if name in columns and name not in labels:
                    columns[f"goal − {name}"] = wanted - columns[name]
        for name in labels.keys() & set(names):
            codes = columns.pop(name)
            columns |= {
                f"{name} is {x}": codes == k for k, x in enumerate(labels[name][:MAX_LABELS])
            }
        return dict(sorted(columns.items())) | {"step": np.full(len(now), history.step)}

    def _actions(self, nodes: Any) -> Any:
        values = self.tree.tree_.value[nodes]
        if self.schema.action_table is not None:
            return np.asarray(self.schema.action_table[self.tree.classes_[values[:, 0].argmax(1)]])
        actions = values[:, :, 0] * self.scale
        return np.where(
            np.isin(self.schema.action_names, [*self.schema.categories]), actions.round(), actions
        )

    def _lines(self, node: int) -> list[str]:
        tree, names = self.tree.tree_, self.schema.action_names
        if tree.children_left[node] < 0:
            (action,) = self.schema.decode(self._actions([node]), names)
            shown = (x if isinstance(x, str) else f"{x:.3g}" for x in action)
            return [", ".join(f"{name} = {x}" for name, x in zip(names, shown, strict=True))]
        yes, no = self._lines(tree.children_left[node]), self._lines(tree.children_right[node])
        if yes == no:
            return yes
        name = self.names[tree.feature[node]]
        if any(name.startswith(f"{column} is ") for column in self.schema.categories):
            question, yes, no = name, no, yes
        else:
            question = f"{name} ≤ {tree.threshold[node]:.4g}"
        return [*_branch(f"if {question}:", yes), *_branch("else:", no)]


def _branch(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {lines[0]}"] if len(lines) == 1 else [head, *(f"  {line}" for line in lines)]
