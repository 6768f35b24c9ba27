"""A small part of a graph, renumbered so that parts which are alike compare equal."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from causalgcrl.graph.diagram import Budget, Diagram, Edge, Nodes, Question


class Shape(NamedTuple):
    """A graph on the numbers below `size`, with its marks and a question."""

    size: int
    edges: frozenset[Edge]
    latent: Nodes
    selection: Nodes
    external: Nodes
    hiding: frozenset[Edge]
    question: Question

    @classmethod
    def of(
        cls,
        diagram: Diagram,
        question: Question,
        nodes: Iterable[int],
        edges: Iterable[Edge],
        shown: Collection[int] = (),
    ) -> Shape:
        """The nodes, numbered in the order given. A negative one is a hidden common cause.

        The nodes `shown` are always seen, and so is any whose indicator is left out.
        """
        number = {node: i for i, node in enumerate(nodes)}

        def among(marked: Nodes) -> Nodes:
            return frozenset([i for node, i in number.items() if node in marked])

        causes = {i for node, i in number.items() if node < 0}
        hiding = [
            (i, number[indicator])
            for node, i in number.items()
            if node not in shown and (indicator := diagram.indicator.get(node)) in number
        ]
        return cls(
            len(number),
            frozenset([(number[tail], number[head]) for tail, head in edges]),
            among(diagram.latent) | causes,
            among(diagram.selection),
            among(diagram.external),
            frozenset(hiding),
            Question(*map(among, question)),
        )

    def diagram(self, budget: Budget) -> Diagram:
        names, indicator = [""] * self.size, dict(self.hiding)
        marks = self.latent, self.selection, self.external
        bare = Diagram(names, {}, [], [], *marks, indicator, frozenset(indicator.values()), budget)
        return bare.with_edges(sorted(self.edges))
