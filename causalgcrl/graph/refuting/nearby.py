"""Refute a query in a long graph from the few nodes around it.

Two models of a subgraph are two models of the graph. The subgraph is a window around the query,
with at most one long way to selection, which the search sees as a single arrow. Windows of one
shape share their models, so a graph that repeats itself is searched only once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import product
from typing import TYPE_CHECKING

from causalgcrl.graph.diagram import NONE, Budget, Diagram, Edge, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.saturation import derivable
from causalgcrl.graph.shapes import Shape

if TYPE_CHECKING:
    from causalgcrl.graph.refuting.twins import Twins

# The windows' sizes, and how many of the query's nodes they start from.
_SIZES, _STARTS = (8, 20), 6
# What the windows of one query may spend of its budget.
_VISITS = 2_000_000
# A node with more neighbours than this, such as a lasting trait, does not widen the window.
_HUB = 16


class Windows:
    """The windows of one graph, and the models found for each shape."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.unseen = diagram.unseen
        self.known: dict[Shape, Twins | None] = {}
        self.parents = cache(lambda node: frozenset(diagram.parents[node]))

    def refutation(self, question: Question, budget: Budget) -> Callable[[], Twins] | None:
        """What builds two models of the whole graph, if some window has them."""
        with budget.share(_VISITS) as share, suppress(OutOfBudgetError):
            for size in _SIZES:
                for nodes, shape, tie in self._candidates(question, size, share):
                    share.spend(len(nodes))
                    if shape not in self.known:
                        self.known[shape] = _search(shape, share)
                    if twins := self.known[shape]:
                        return partial(self._lifted, twins, nodes, tie)
        return None

    def _candidates(
        self, question: Question, size: int, budget: Budget
    ) -> Iterator[tuple[list[int], Shape, Edge | None]]:
        """The window alone, and then with each way out, given by its first two nodes."""
        diagram, named = self.diagram, NONE.union(*question)
        window = self._around(question, size)
        whole = frozenset(window) | diagram.indicators_of(window)
        nodes = sorted(whole)
        yield nodes, Shape.of(diagram, question, nodes, self._edges(whole)), None
        inner = whole - diagram.selection
        for start, hop, near in self._exits(window, named, max(inner | named), budget):
            # The way would give its start away, so that must be seen. Uphill, it is the only cause.
            end, kept = self._ends[hop], inner - near
            edges = [edge for edge in self._edges(kept) if edge[1] != start or start < hop]
            nodes = [*sorted(kept), end]
            shape = Shape.of(diagram, question, nodes, [*edges, (start, end)], shown=start)
            yield nodes, shape, (start, hop)

    def _around(self, question: Question, size: int) -> list[int]:
        """The nodes nearest to the query, in order of distance."""
        diagram, (outcome, do, given) = self.diagram, question
        starts = sorted(outcome, reverse=True) + sorted(given | do, reverse=True)
        queue = starts[:_STARTS]
        for node in queue:
            hub = len(diagram.parents[node]) + len(diagram.children[node]) > _HUB
            if len(queue) >= size:
                break
            if not hub or node in outcome:
                near = [*diagram.needs(node)[-_HUB:], *diagram.children[node][:_HUB]]
                queue += [other for other in dict.fromkeys(near) if other not in queue]
        return queue

    def _edges(self, nodes: Nodes) -> list[Edge]:
        return [(parent, node) for node in nodes for parent in nodes & self.parents(node)]

    def _exits(
        self, window: list[int], named: Nodes, last: int, budget: Budget
    ) -> Iterator[tuple[int, int, Nodes]]:
        """From each node a way down and a way up that avoid the query, with their nodes to `last`.

        Past `last`, a way leads only further down.
        """
        diagram, onward = self.diagram, self._onward
        starts = [node for node in window if node not in self.unseen]
        for neighbours, start in product((diagram.children, diagram.parents), starts):
            for hop in neighbours[start][:_HUB]:
                # After a step down, a step up would make a collider.
                if onward.get(hop, hop) == hop or start < hop > onward[hop]:
                    continue
                near = []
                for node in self._way(hop):
                    if node > last or node == start or node in named:
                        break
                    near.append(node)
                budget.spend(len(near))
                if node != start and node not in named:
                    yield start, hop, frozenset(near)
                    break

    @cached_property
    def _onward(self) -> dict[int, int]:
        """Each node's next step to selection: down the arrows if it can be, and else up them."""
        diagram = self.diagram
        onward = {node: node for node in sorted(diagram.selection)}
        barred = diagram.external | diagram.indicators
        for neighbours in (diagram.parents, diagram.children):
            queue = [n for n in onward if neighbours is diagram.parents or onward[n] != n]
            for node in queue:
                for other in neighbours[node]:
                    if other not in onward and other not in barred:
                        onward[other] = node
                        queue.append(other)
        return onward

    @cached_property
    def _ends(self) -> dict[int, int]:
        """The selection node at the end of each node's way."""
        ends: dict[int, int] = {}
        for node, following in self._onward.items():
            ends[node] = ends.get(following, node)
        return ends

    def _way(self, node: int) -> Iterator[int]:
        yield node
        while self._onward[node] != node:
            yield (node := self._onward[node])

    def _lifted(self, twins: Twins, nodes: list[int], tie: Edge | None) -> Twins:
        from causalgcrl.graph.refuting.constructions import renumbered, stretched

        one, two = (renumbered(model, nodes) for model in twins)
        if not tie:
            return one, two
        way = [tie[0], *self._way(tie[1])]
        return stretched(one, way), stretched(two, way)


def _search(shape: Shape, budget: Budget) -> Twins | None:
    with budget.share(_VISITS / 4) as share, suppress(OutOfBudgetError):
        diagram = shape.diagram(share)
        if derivable(diagram, shape.question, deep=False):
            return None
        from causalgcrl.graph.refuting.counterexamples import Search

        search = Search(diagram, shape.question)
        if (twins := search.quick()) or derivable(diagram, shape.question):
            return twins
        return search.thorough()
    return None
