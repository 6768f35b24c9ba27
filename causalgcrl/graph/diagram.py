"""The graph as the algorithms see it: nodes numbered parents first, and queries in normal form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.queries import Query
from causalgcrl.graph.separation import Dag, closure, topological_order

Nodes = frozenset[int]
Edge = tuple[int, int]
NONE: Nodes = frozenset()


class Question(NamedTuple):
    """A query, by the numbers of its nodes."""

    outcome: Nodes
    do: Nodes
    given: Nodes


class Target(NamedTuple):
    """P(outcome | given) when `nodes` follow their mechanisms and `inputs` are set from outside.

    `nodes` holds just the mechanisms that matter, and `inputs` their other parents. Queries that
    the three rules of do-calculus turn into each other have the same target. It is wanted only
    where the indicators `ones`, which are among the conditions and inputs, are 1.
    """

    outcome: Nodes
    given: Nodes
    nodes: Nodes
    inputs: Nodes
    ones: Nodes = NONE

    @property
    def named(self) -> Nodes:
        return self.outcome | self.given | self.inputs

    def where(self, ones: Nodes) -> Target:
        """The target, wanted only where those of these indicators that it is given are 1."""
        return self._replace(ones=ones & (self.given | self.inputs)) if ones else self


class OutOfBudgetError(Exception):
    """A search has visited as many nodes as it may."""


@dataclass(slots=True)
class Budget:
    """Bounds a search by the nodes that it visits, so that answers do not depend on the clock."""

    left: float = float("inf")

    def spend(self, visits: int) -> None:
        self.left -= visits + 5
        if self.left < 0:
            raise OutOfBudgetError

    @contextmanager
    def share(self, most: float) -> Iterator[Budget]:
        """A budget for a part of the work, whose spending comes out of this one."""
        part = Budget(granted := min(most, self.left))
        try:
            yield part
        finally:
            self.left -= granted - part.left


@dataclass(frozen=True, slots=True)
class Diagram:
    """A DAG with its latent, selection and external nodes. Parents have lower numbers.

    A variable in `indicator` is seen only where its value there, one of `indicators`, is 1.
    """

    names: Sequence[str]
    number: dict[str, int]
    parents: Sequence[Sequence[int]]
    children: Sequence[Sequence[int]]
    latent: Nodes
    selection: Nodes
    external: Nodes
    indicator: Mapping[int, int]
    indicators: Nodes
    budget: Budget = field(default_factory=Budget)

    @classmethod
    def of(cls, graph: nx.DiGraph) -> Diagram:
        names = topological_order(graph)
        number = {name: i for i, name in enumerate(names)}
        successors = dict(graph.adjacency())
        children = [[number[child] for child in successors[name]] for name in names]
        parents: list[list[int]] = [[] for _ in names]
        for node, own in enumerate(children):
            for child in own:
                parents[child].append(node)
        marked = [(number[name], marks) for name, marks in graph.nodes(data=True) if marks]
        latent, selection, external = (
            frozenset(node for node, marks in marked if marks.get(flag))
            for flag in ("latent", "selection", "external")
        )
        for node in (latent | selection) & external:
            raise InputError(f"{names[node]} is not measured, so it cannot be external. Unmark it.")
        indicator = {
            node: number[marks["missing"]]
            for node, marks in marked
            if marks.get("missing") is not None
        }
        flags = latent - selection, selection, external
        return cls(
            names, number, parents, children, *flags, indicator, frozenset(indicator.values())
        )

    @property
    def dag(self) -> Dag[int]:
        return Dag(self.parents.__getitem__, self.children.__getitem__)

    @property
    def unseen(self) -> Nodes:
        """The nodes that are no column of the data."""
        return self.latent | self.selection

    def indicators_of(self, nodes: Iterable[int]) -> Nodes:
        """The indicators that must be 1 for these nodes to be seen."""
        if not self.indicator:
            return NONE
        return frozenset([self.indicator[node] for node in nodes if node in self.indicator])

    def held(self, question: Question) -> Nodes:
        """The nodes that are 1 in every row that shows the whole query."""
        named = NONE.union(*question)
        return self.selection | (self.indicators_of(named) - named)

    def needs(self, node: int) -> Sequence[int]:
        """The node's parents, and then its indicator."""
        parents = self.parents[node]
        return [*parents, self.indicator[node]] if node in self.indicator else parents

    def prerequisites(self, nodes: Iterable[int]) -> Nodes:
        """The nodes and their ancestors, with the indicators of each and their ancestors too."""
        if not self.indicator:
            return self.ancestors(nodes)
        found = closure(nodes, self.needs)
        self.budget.spend(len(found))
        return frozenset(found)

    def unconstrained(self, do: Nodes = NONE) -> Dag[int]:
        """The arrows along which selection can distort a query, unseen by the external data."""
        fixed = self.external | do
        return self.dag.cut(into=fixed, out_of=fixed | self.selection)

    def named(self, nodes: Iterable[int]) -> list[str]:
        return [self.names[node] for node in nodes]

    def question(self, query: Query) -> Question:
        parts = (query.outcome, query.do, query.given)
        return Question(*(frozenset(self.number[name] for name in part) for part in parts))

    def limited(self, visits: float) -> Diagram:
        return replace(self, budget=Budget(visits))

    def edges_into(self, nodes: Iterable[int]) -> list[Edge]:
        return [(parent, node) for node in sorted(nodes) for parent in self.parents[node]]

    def with_edges(self, edges: Iterable[Edge]) -> Diagram:
        """The same nodes with only these edges."""
        self.budget.spend(len(self.names) // 8)
        parents: list[Sequence[int]] = [()] * len(self.names)
        children = parents.copy()
        for tail, head in edges:
            parents[head] = (*parents[head], tail)
            children[tail] = (*children[tail], head)
        return replace(self, parents=parents, children=children)

    def ancestors(self, nodes: Iterable[int], within: Set[int] | None = None) -> Nodes:
        """The nodes and their ancestors, by paths that stay within a set."""
        found = set(nodes) if within is None else {node for node in nodes if node in within}
        queue = list(found)
        for node in queue:
            for parent in self.parents[node]:
                if parent not in found and (within is None or parent in within):
                    found.add(parent)
                    queue.append(parent)
        self.budget.spend(len(queue))
        return frozenset(found)

    def inputs(self, nodes: Set[int]) -> Nodes:
        """The parents of the nodes that are not among them."""
        return frozenset([p for node in nodes for p in self.parents[node] if p not in nodes])

    def district(self, nodes: Iterable[int], within: Set[int], seen: Set[int]) -> Nodes:
        """The c-component: all that the nodes are tied to by arrows out of unseen nodes."""
        found = set(nodes)
        queue = list(found)
        for node in queue:
            ties = [parent for parent in self.parents[node] if parent not in seen]
            for other in ties if node in seen else [*ties, *self.children[node]]:
                if other not in found and other in within:
                    found.add(other)
                    queue.append(other)
        self.budget.spend(len(queue))
        return frozenset(found)

    def blanket(self, node: int, earlier: Set[int], seen: Nodes) -> Nodes:
        """The earlier nodes that the node depends on: its c-component and that one's parents."""
        district = self.district([node], earlier, seen)
        return ((district & seen) | self.inputs(district)) - {node}

    def districts(self, nodes: Set[int], seen: Set[int]) -> Iterator[Nodes]:
        done: set[int] = set()
        for node in sorted(nodes):
            if node not in done:
                done |= (district := self.district([node], nodes, seen))
                yield district

    def target(self, outcome: Nodes, given: Nodes, within: Set[int]) -> Target:
        """P(outcome | given) when every node that is not `within` is set from outside.

        A mechanism matters when it is an ancestor of the query's nodes and is tied to the outcome
        by arrows out of nodes that are not given: Shachter's requisite probability nodes.
        """
        nodes = self.district(outcome, self.ancestors(outcome | given, within), given)
        return Target(outcome, given & nodes, nodes, self.inputs(nodes))

    def target_of(self, question: Question) -> Target:
        outcome, do, given = question
        return self.target(outcome, given, self.ancestors(outcome | given) - do)
