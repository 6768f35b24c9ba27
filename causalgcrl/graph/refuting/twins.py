"""Search a small graph for two models that agree on the data and differ on the query.

Both models move at once, by damped Gauss-Newton steps on the differences between their data and
on the distance of their answers from a chosen gap. The solutions form a manifold along the null
space of the data's Jacobian, on which the steps converge quadratically.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

import numpy as np

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.graph.diagram import Diagram, Nodes, Question
from causalgcrl.graph.refuting.contraction import Table

Model = dict[int, Table]
"""Each node's conditional distribution, with the node as the first axis and then its parents."""
Twins = tuple[Model, Model]

MAX_STATES, MAX_PARAMETERS = 2**18, 600
_FLOOR = 0.02  # No conditional probability falls below this.


class Family:
    """All models of a graph whose nodes have given numbers of states."""

    def __init__(self, diagram: Diagram, question: Question, states: Mapping[int, int]) -> None:
        self.states, self.question, self.budget = states, question, diagram.budget
        self.axes = {node: (node, *diagram.parents[node]) for node in states}
        grid = np.indices(tuple(states.values()), dtype=np.int32).reshape(len(states), -1)
        self.value = dict(zip(states, grid, strict=True))
        sizes = [prod(states[axis] for axis in axes) for axes in self.axes.values()]
        self.starts = dict(zip(states, np.cumsum([0, *sizes[:-1]]).tolist(), strict=True))
        self.size = sum(sizes)
        # The parameter that each node uses in each joint state, and each parameter's distribution.
        self.used = np.stack([self.starts[n] + self._cell(self.axes[n]) for n in states], axis=1)
        self.lengths = np.repeat(list(states.values()), sizes)
        self.group = np.concatenate(
            [
                self.starts[node] + np.arange(size) % (size // states[node])
                for node, size in zip(states, sizes, strict=True)
            ]
        )
        self.same = self.group[:, None] == self.group
        nodes = frozenset(states)
        kept = np.all([self.value[node] == 1 for node in diagram.selection & nodes], axis=0)
        hiding = {node: r for node, r in diagram.indicator.items() if {node, r} <= nodes}
        self.data = [self._view(nodes - diagram.unseen, kept, hiding)]
        if external := nodes & diagram.external:
            self.data.append(self._view(external, np.True_, {}))

    def _cell(self, axes: tuple[int, ...], hiding: Mapping[int, int] | None = None) -> Ints:
        """Each joint state's cell in a table. A variable that is hidden there counts as 0."""
        cell = np.zeros(prod(self.states.values()), dtype=np.int64)
        for axis in axes:
            shown = self.value[hiding[axis]] if hiding and axis in hiding else 1
            cell = cell * self.states[axis] + self.value[axis] * shown
        return cell

    def _view(
        self, nodes: Nodes, kept: np.typing.ArrayLike, hiding: Mapping[int, int]
    ) -> tuple[Ints, Ints]:
        """The parameters and the cell of a marginal table, for each joint state that counts."""
        cell = self._cell(tuple(sorted(nodes)), hiding)
        if hiding:
            cell = np.unique(cell, return_inverse=True)[1]
        rows = np.broadcast_to(kept, cell.shape)
        return self.used[rows], cell[rows]

    def aim(self, rng: Rng) -> None:
        """Choose the entry of the query's table on which the models are to differ."""
        outcome, do, given = (part & frozenset(self.states) for part in self.question)
        fixed = [self.value[node] == rng.integers(2) for node in do | given]
        used, cell = self._view(outcome, np.all(fixed, axis=0), {})
        free = [i for i, node in enumerate(self.states) if node not in do]
        self.query = used[:, free], np.minimum(cell, 1)

    def start(self, rng: Rng, *, parity: bool) -> Floats:
        """Random logits in which each node follows its parents, so that long paths carry.

        Following their sum makes the colliders strong, and following each makes the margins so.
        """
        logits = rng.normal(size=self.size) * 0.7
        for node, axes in self.axes.items():
            own, *parents = np.indices([self.states[a] for a in axes]).reshape(len(axes), -1)
            for lead in [sum(parents)] if parity and parents else parents:
                pull = 3 if parity else 3 / len(parents) ** 0.5
                logits[self.starts[node] :][: len(own)] += pull * (own == lead % self.states[node])
        return logits

    def probabilities(self, logits: Floats) -> tuple[Floats, Floats]:
        """The parameters, and the Jacobian of their logarithms."""
        weights = np.exp(np.clip(logits, -30, 30))
        shares = weights / np.bincount(self.group, weights)[self.group]
        scaled = (1 - _FLOOR * self.lengths) * shares
        jacobian = (np.eye(self.size) - self.same * shares) * (scaled / (scaled + _FLOOR))[:, None]
        return scaled + _FLOOR, jacobian

    def observe(self, logits: Floats) -> tuple[Floats, Floats]:
        """The logarithms of all the data and then of the answer, and their Jacobian."""
        self.budget.spend(200 + self.used.size // 40 + self.size**2 // 10)
        parameters, chain = self.probabilities(logits)
        logs, slopes = [], []
        for used, cell in [*self.data, self.query]:
            joint = parameters[used].prod(axis=1)
            table = np.bincount(cell, joint)
            index = (cell[:, None] * self.size + used).ravel()
            mass = np.bincount(index, joint.repeat(used.shape[1]), len(table) * self.size)
            mass = mass.reshape(len(table), self.size)
            logs.append(np.log(table / table.sum()))
            slopes.append(mass / table[:, None] - mass.sum(axis=0) / table.sum())
        logs[-1], slopes[-1] = logs[-1][:1] - logs[-1][1:], slopes[-1][:1] - slopes[-1][1:]
        return np.concatenate(logs), np.concatenate(slopes) @ chain

    def model(self, logits: Floats) -> Model:
        parameters, _ = self.probabilities(logits)
        shapes = {node: [self.states[axis] for axis in axes] for node, axes in self.axes.items()}
        return {
            node: Table(self.axes[node], parameters[self.starts[node] :][: prod(s)].reshape(s))
            for node, s in shapes.items()
        }


def find_twins(family: Family, rng: Rng, gap: float, *, parity: bool) -> Twins | None:
    """One attempt at two models whose answers differ by `gap` in log odds."""
    family.aim(rng)
    point = np.tile(family.start(rng, parity=parity), 2) + rng.normal(size=2 * family.size) * 0.1

    def residual(point: Floats) -> tuple[Floats, Floats]:
        one, one_slope = family.observe(point[: family.size])
        two, two_slope = family.observe(point[family.size :])
        one[-1] -= gap
        return one - two, np.hstack([one_slope, -two_slope])

    errors, jacobian = residual(point)
    damping, history = 0.03, []
    for step in range(80):
        history.append(norm := float(np.linalg.norm(errors)))
        if norm < 1e-13 * len(errors) ** 0.5:
            return family.model(point[: family.size]), family.model(point[family.size :])
        if step > 12 and norm > 0.9 * history[-10]:
            break
        normal = jacobian.T @ jacobian + max(damping * norm, 1e-13) * np.eye(len(point))
        moved = point - np.linalg.solve(normal, jacobian.T @ errors)
        trial = residual(moved)
        if np.linalg.norm(trial[0]) < norm:
            point, (errors, jacobian), damping = moved, trial, damping / 3
        else:
            damping *= 6
    return None
