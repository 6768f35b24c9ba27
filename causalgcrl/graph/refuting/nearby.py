"""Refute a query in a long graph from the few nodes around it.

Two models of a subgraph are two models of the graph. The subgraph is a window around the query,
with at most one long way to or from selection, which the search sees as a single arrow. Windows of
one shape share their models, so a graph that repeats itself is searched only once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from causalgcrl.graph.diagram import NONE, Budget, Diagram, Edge, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.saturation import derivable
from causalgcrl.graph.refuting.trails import reached, trail
from causalgcrl.graph.shapes import Shape

if TYPE_CHECKING:
    from causalgcrl.graph.refuting.twins import Model, Twins

# The windows' sizes, and how many of the query's nodes they start from.
_SIZES, _STARTS = (8, 20), 6
# What the windows of one query may spend of its budget.
_VISITS = 2_000_000
# A node with more neighbours than this, such as a lasting trait, does not widen the window.
_HUB = 16


class Candidate(NamedTuple):
    """A subgraph to search: its nodes in its shape's order, and how to restore its long way."""

    nodes: list[int]
    shape: Shape
    restore: Callable[[Model], Model] = dict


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
            for candidate in self._candidates(question, share):
                share.spend(len(candidate.nodes))
                if candidate.shape not in self.known:
                    self.known[candidate.shape] = _search(candidate.shape, share)
                if twins := self.known[candidate.shape]:
                    return partial(_lifted, twins, candidate)
        return None

    def _candidates(self, question: Question, budget: Budget) -> Iterator[Candidate]:
        diagram = self.diagram
        for size in _SIZES:
            window = self._around(question, size)
            whole = frozenset(window) | diagram.indicators_of(window)
            nodes = sorted(whole)
            yield Candidate(nodes, Shape.of(diagram, question, nodes, self._edges(whole)))
            if diagram.selection:
                yield from self._with_way_out(question, window, whole - diagram.selection, budget)
            if diagram.selection and diagram.external and size == min(_SIZES):
                yield from self._with_way_in(question, whole, budget)

    def _with_way_out(
        self, question: Question, window: list[int], inner: Nodes, budget: Budget
    ) -> Iterator[Candidate]:
        """The window, with a way from one of its nodes to selection past no external node."""
        named = NONE.union(*question)
        for start, hop, near in self._exits(window, named, max(inner | named), budget):
            # The way would give its start away, so that must be seen. Uphill, it is the only cause.
            end, kept = self._ends[hop], inner - near
            edges = [edge for edge in self._edges(kept) if edge[1] != start or start < hop]
            nodes = [*sorted(kept), end]
            shape = Shape.of(self.diagram, question, nodes, [*edges, (start, end)], shown={start})
            yield Candidate(nodes, shape, partial(self._stretched, start, hop))

    def _with_way_in(
        self, question: Question, window: Nodes, budget: Budget
    ) -> Iterator[Candidate]:
        """The window and one around selection, whose external node relays to a condition."""
        diagram, named = self.diagram, NONE.union(*question)
        for end in sorted(question.given & window):
            way = list(trail(end, self._back))[::-1] if end in self._back else []
            budget.spend(len(way))
            if len(way) > 2 and named.isdisjoint(way[1:-1]):
                kept = window.union(self._near_selection).difference(way[1:-1])
                # The relay must be the same in both models, so nothing else may bear on its end.
                edges = [
                    (tail, head)
                    for tail, head in self._edges(kept)
                    if head != end and (tail < end or head not in diagram.selection)
                ]
                nodes, ends = sorted(kept), (way[0], end)
                shape = Shape.of(diagram, question, nodes, [*edges, ends], shown=ends)
                yield Candidate(nodes, shape, partial(_relayed, way))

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
                for node in trail(hop, onward):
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
        down = reached(diagram.selection, diagram.parents, self._passable - diagram.external)
        tops = down.keys() - diagram.selection
        up = reached(tops, diagram.children, self._passable - diagram.external)
        return down | {node: parent for node, parent in up.items() if node not in down}

    @cached_property
    def _back(self) -> dict[int, int]:
        """Each node's next step up the arrows to an external node near selection."""
        sources = self.diagram.external.intersection(self._near_selection)
        return reached(sources, self.diagram.children, self._passable)

    @cached_property
    def _passable(self) -> Nodes:
        """The nodes that a long way may use, since they may have any number of states."""
        diagram = self.diagram
        return frozenset(range(len(diagram.names))) - diagram.selection - diagram.indicators

    @cached_property
    def _near_selection(self) -> list[int]:
        return self._around(Question(self.diagram.selection, NONE, NONE), min(_SIZES))

    @cached_property
    def _ends(self) -> dict[int, int]:
        """The selection node at the end of each node's way."""
        ends: dict[int, int] = {}
        for node, following in self._onward.items():
            ends[node] = ends.get(following, node)
        return ends

    def _stretched(self, start: int, hop: int, model: Model) -> Model:
        from causalgcrl.graph.refuting.constructions import stretched

        return stretched(model, [start, *trail(hop, self._onward)])


def _relayed(way: list[int], model: Model) -> Model:
    from causalgcrl.graph.refuting.constructions import relayed

    return relayed(model, way)


def _lifted(twins: Twins, candidate: Candidate) -> Twins:
    from causalgcrl.graph.refuting.constructions import renumbered

    one, two = (candidate.restore(renumbered(model, candidate.nodes)) for model in twins)
    return one, two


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
