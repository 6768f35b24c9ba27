"""Two models that no amount of data can tell apart, and that disagree on a query.

A model need not use every edge, so every construction works on a small subgraph. The nodes outside
it are fair coins. Every pair is checked, apart from how it was made, before it is returned.
"""

from __future__ import annotations

from math import prod

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.graph.diagram import Diagram, Edge, Nodes, Question
from causalgcrl.graph.identifying.saturation import derivable
from causalgcrl.graph.refuting.contraction import Table, contract
from causalgcrl.graph.refuting.twins import (
    MAX_PARAMETERS,
    MAX_STATES,
    Family,
    Model,
    Twins,
    find_twins,
)
from causalgcrl.graph.subsets import minimal

SAME, DIFFERENT = 1e-10, 1e-4
"""Data agree to this relative error, and answers differ by at least this much."""


class Search:
    """Drop edges while no formula appears, then solve for two models of what is left."""

    def __init__(self, diagram: Diagram, question: Question) -> None:
        self.diagram, self.question = diagram, question
        self.rng = np.random.default_rng(0)
        named = question.outcome | question.given
        self.edges = diagram.edges_into(diagram.prerequisites(named | diagram.selection))
        self.distance = diagram.dag.distances(question.outcome)

    def quick(self) -> Twins | None:
        return self._attempts(self._core(deep=False, jitter=1), 3)

    def thorough(self) -> Twins | None:
        tried: set[frozenset[Edge]] = set()
        for attempt in range(12):
            core = self._core(deep=True, jitter=2 + attempt)
            if core not in tried and (twins := self._attempts(core, 24)):
                return twins
            tried.add(core)
        return None

    def _core(self, *, deep: bool, jitter: float) -> frozenset[Edge]:
        """A minimal set of edges without a formula. Far edges go first, so that it is small."""
        shaken = self.rng.random(len(self.edges)) * jitter
        far = [-sum(self.distance.get(node, 1e9) for node in edge) for edge in self.edges] + shaken
        return minimal(
            [self.edges[i] for i in np.argsort(far)],
            lambda edges: not derivable(self.diagram.with_edges(edges), self.question, deep=deep),
        )

    def _attempts(self, core: frozenset[Edge], count: int) -> Twins | None:
        """Binary nodes first. A node with more states than the external ones has more freedom."""
        diagram = self.diagram.with_edges(sorted(core))
        binary = diagram.selection | diagram.external | diagram.indicators
        for attempt in range(count):
            choices = [[2], [3], [2], [2, 3], [2, 3, 4], [2, 3]][attempt % 6]
            states = {
                node: 2 if node in binary else int(self.rng.choice(choices))
                for node in sorted(self.question.outcome.union(*core))
            }
            cells = sum(prod(states[n] for n in (node, *diagram.parents[node])) for node in states)
            if prod(states.values()) <= MAX_STATES and cells <= MAX_PARAMETERS:
                family = Family(diagram, self.question, states)
                gap, parity = [0.2, 0.03, 0.005][min(attempt // 4, 2)], attempt % 4 < 2
                twins = find_twins(family, self.rng, gap, parity=parity)
                if twins and verified(diagram, self.question, twins):
                    return twins
        return None


def answers(model: Model, question: Question) -> Table:
    """The query in a model, over those of its variables that are more than fair coins."""
    kept = [
        Table((node,), np.ones(len(table.values))) if node in question.do else table
        for node, table in model.items()
    ]
    joint = contract(kept, set(model).difference(*question))
    outcome = tuple(i for i, node in enumerate(joint.axes) if node in question.outcome)
    return Table(joint.axes, joint.values / joint.values.sum(axis=outcome, keepdims=True))


def verified(diagram: Diagram, question: Question, twins: Twins) -> bool:
    """Whether the models are positive, give the same data, and differ on the query."""
    nodes = frozenset(twins[0])
    chosen = [Table((node,), np.array([0.0, 1.0])) for node in nodes & diagram.selection]
    if any(table.values.min() <= 0 for model in twins for table in model.values()):
        return False
    hidden = frozenset(node for node in nodes if diagram.indicator.get(node) in nodes)
    # The column of a hidden variable is a node of its own, which is 0 where the indicator is.
    masks = {~node: _mask(node, diagram.indicator[node], twins[0]) for node in hidden}
    columns = (nodes - diagram.unseen - hidden).union(masks)
    rows = [_data(model | masks, columns, chosen) for model in twins]
    external = [_data(model, nodes & diagram.external, []) for model in twins]
    if not all(np.allclose(one, two, rtol=SAME, atol=0) for one, two in (rows, external)):
        return False
    first, second = (answers(model, question).values for model in twins)
    return bool(np.abs(first - second).max() > DIFFERENT)


def _mask(node: int, indicator: int, model: Model) -> Table:
    count = len(model[node].values)
    column, value, shown = np.indices((count, count, 2))
    return Table((~node, node, indicator), (column == value * shown).astype(float))


def _data(model: Model, columns: Nodes, evidence: list[Table]) -> Floats:
    """The joint table of the columns or, where that is too large, random projections of it."""
    tables = [*model.values(), *evidence]
    states = {node: len(model[node].values) for node in sorted(columns)}
    if prod(states.values()) <= MAX_STATES:
        joint = contract(tables, set(model) - columns).values
        return np.asarray(joint / joint.sum())
    rng, spread = np.random.default_rng(0), len(columns) ** -0.5
    probes = (
        [Table((node,), 1 + rng.uniform(-spread, spread, n)) for node, n in states.items()]
        for _ in range(3)
    )
    mass = contract(tables, model).values
    return np.array([contract([*tables, *probe], model).values / mass for probe in probes])
