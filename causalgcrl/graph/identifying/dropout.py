"""Recover a joint distribution from values that are missing at random, in linear time.

Put the nodes in an order in which each variable follows its parents and its indicator. If no
variable shares a c-component with an earlier indicator, its conditional given the past is the same
among the rows that are still seen. The product of these conditionals is the g-formula for monotone
dropout [1], and the ordered factorisation of [2].

References
----------
.. [1] Robins (1986). A new approach to causal inference in mortality studies with a sustained
   exposure period. Mathematical Modelling.
.. [2] Mohan, Pearl and Tian (2013). Graphical models for inference with missing data. NeurIPS.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from networkx.utils import UnionFind

from causalgcrl.graph.diagram import Diagram, Nodes
from causalgcrl.graph.identifying.formulas import Formula, as_ones, probability, product, total
from causalgcrl.graph.identifying.kernels import Kernel


@dataclass(frozen=True, eq=False)
class CompletedRows(Kernel):
    """The selected rows as they would be if every indicator were set to 1."""

    def conditional(self, head: Nodes, given: Nodes) -> Formula:
        """A variable given its parents is one term, which spares a long graph a sum for each."""
        if len(head) == 1 and not self.held:
            parents = self.diagram.inputs(head)
            if parents - self.ones == given & self.seen:
                return _term(self.diagram, head, parents)
        return super().conditional(head, given)


def completed_rows(diagram: Diagram, nodes: Nodes) -> Kernel | None:
    """The kernel of as many of the nodes as are missing at random, given the past."""
    indicators, selection = diagram.indicators, diagram.selection
    starts = [*sorted(selection), *sorted(nodes - indicators - diagram.latent)]
    order = _ignorable(diagram, _in_order(diagram, starts))
    place = {node: i for i, node in enumerate(order)}
    if not selection <= place.keys():
        return None
    # Selection ties together all that comes before it, none of which may follow from an indicator.
    first = frozenset(order[: max((place[node] + 1 for node in selection), default=0)])
    if not indicators.isdisjoint(parent for parent, _ in diagram.edges_into(first - indicators)):
        return None
    measured = frozenset(order) - diagram.latent
    seen = measured - indicators - selection

    def margin(keep: Nodes) -> Formula:
        needed = diagram.prerequisites(keep | selection)
        factors, earlier = [], set[int]()
        for node in sorted(needed, key=place.__getitem__):
            if node in seen:
                past = seen & earlier if node in first else diagram.blanket(node, earlier, measured)
                diagram.budget.spend(len(past))
                factors.append(_term(diagram, frozenset({node}), past - selection))
            earlier.add(node)
        return total((needed & seen) - keep, product(factors))

    return CompletedRows(
        diagram, frozenset(order) - indicators, seen, selection, margin, indicators
    )


def _term(diagram: Diagram, head: Nodes, given: Nodes) -> Formula:
    ones = diagram.indicators_of(head | given) | (given & diagram.indicators)
    return probability(head, (given - ones) | as_ones(ones), selected=True)


def _in_order(diagram: Diagram, starts: Iterable[int]) -> Iterator[int]:
    """Depth first, so that an indicator comes as late as it can. A cycle breaks the order."""
    entered: set[int] = set()
    stack = [(-1, iter(starts))]
    while stack:
        node = next((node for node in stack[-1][1] if node not in entered), None)
        if node is not None:
            entered.add(node)
            stack.append((node, iter(diagram.needs(node))))
        elif (done := stack.pop()[0]) >= 0:
            yield done
    diagram.budget.spend(len(entered))


def _ignorable(diagram: Diagram, order: Iterable[int]) -> list[int]:
    """The nodes that follow all that they need, and share no c-component with an indicator."""
    kept: dict[int, None] = {}
    districts, with_indicator = UnionFind(), set[int]()
    for node in order:
        if any(other not in kept for other in diagram.needs(node)):
            continue
        ties = {districts[parent] for parent in diagram.parents[node] if parent in diagram.latent}
        tied = not with_indicator.isdisjoint(ties)
        if tied and node not in diagram.latent and node not in diagram.indicators:
            continue
        kept[node] = None
        if ties:
            districts.union(node, *ties)
        if tied or node in diagram.indicators:
            with_indicator.add(districts[node])
    return list(kept)
