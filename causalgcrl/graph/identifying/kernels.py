"""What one source of data says about interventions.

A *kernel* is the distribution of some nodes when all others are set from outside. Tian's two
steps [1] lead from one known kernel to a smaller one: keep the ancestors of the target, then keep
its c-component. Under selection the ancestors of the selection node must stay [2], unless other
data give the mechanism of one, which can then be divided out.

References
----------
.. [1] Tian and Pearl (2002). A general identification condition for causal effects. AAAI.
.. [2] Bareinboim and Tian (2015). Recovering causal effects from selection bias. AAAI.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

from causalgcrl.graph.diagram import NONE, Diagram, Nodes, Target
from causalgcrl.graph.identifying.formulas import (
    Formula,
    as_ones,
    at_one,
    normalized,
    probability,
    product,
    ratio,
    total,
)

# Most derivations are only asked whether they exist, so their formulas are built on demand.
Derivation = Callable[[], Formula]
Lender = Callable[[Target], Derivation | None]


@dataclass(frozen=True, eq=False)
class Kernel:
    """The known distribution of `seen` given `held` = 1, with all but `nodes` set from outside.

    It is known only where the indicators `ones` are 1, whether they are held or set.
    """

    diagram: Diagram
    nodes: Nodes
    seen: Nodes
    held: Nodes
    margin: Callable[[Nodes], Formula]
    ones: Nodes = NONE
    sources: tuple[Kernel, ...] = ()

    @cached_property
    def tilted(self) -> Nodes:
        """The nodes whose mechanisms selection distorts."""
        return self.diagram.ancestors(self.held, self.nodes)

    @cached_property
    def observed(self) -> Nodes:
        return self.seen | self.held

    def covers(self, target: Target) -> bool:
        """Whether the kernel has the target's mechanisms, and sees all that it names."""
        conditions = target.given | (target.inputs & self.nodes)
        return (
            target.nodes <= self.nodes
            and target.outcome | (conditions - (self.ones & self.held)) <= self.seen
            and self.held & target.nodes <= target.given
        )

    def gives(self, target: Target) -> bool:
        """Whether the target is a plain conditional of this kernel."""
        conditions = target.given | target.inputs | self.held
        return (
            self.covers(target)
            and self.diagram.target(target.outcome, conditions, self.nodes).nodes == target.nodes
        )

    def conditional(self, head: Nodes, given: Nodes) -> Formula:
        """The formula for `head` given `given`, from the earliest kernel that has it."""
        if self.sources and len(self.sources[0].nodes) < 200:
            target = self.diagram.target(head, given | self.held, self.nodes)
            for source in self.sources:
                if source.gives(target):
                    return source.reading(target)()
        joint = self.margin(head | (given & self.seen))
        return joint if given.isdisjoint(self.seen) else normalized(head, joint)

    def reading(self, target: Target) -> Derivation:
        """The formula for a target that the kernel gives."""
        return partial(self.conditional, target.outcome, target.given | target.inputs)

    def towards(self, nodes: Nodes) -> Kernel | None:
        """A smaller kernel that still holds the nodes, by Tian's two steps."""
        ancestors = self.diagram.ancestors(nodes | self.held, self.nodes)
        kept = self.diagram.district(nodes, ancestors, self.observed) | self.tilted
        return self.restricted(kept) if kept != self.nodes else None

    def restricted(self, kept: Nodes) -> Kernel:
        """The product of the conditionals of `kept`, with the tilted nodes first, as one block."""
        block = self.tilted & kept

        @cache
        def joint() -> Formula:
            factors, earlier = [self.conditional(block & self.seen, NONE)], set(block)
            for node in sorted(kept - block):
                if node in self.seen:
                    blanket = self.diagram.blanket(node, earlier, self.observed) - self.held
                    factors.append(self.conditional(frozenset({node}), blanket))
                earlier.add(node)
            return product(factors)

        return self._smaller(kept, joint)

    def without(self, node: int, mechanism: Derivation) -> Kernel:
        """The kernel with a node set from outside, by dividing out its known conditional."""

        def joint() -> Formula:
            weighted = ratio(self.conditional(self.seen, NONE), at_one(self.ones, mechanism()))
            return normalized(self.seen - {node}, weighted)

        return self._smaller(self.nodes - {node}, cache(joint))

    def _smaller(self, kept: Nodes, joint: Derivation) -> Kernel:
        seen = self.seen & kept

        def margin(keep: Nodes) -> Formula:
            return total(seen - keep, joint())

        return Kernel(self.diagram, kept, seen, self.held & kept, margin, self.ones, (self,))

    def derive(
        self, target: Target, lender: Lender | None = None, lent: Nodes = NONE
    ) -> Derivation | None:
        """Shrink the kernel until the target is one of its conditionals, if that can be done.

        The `lender` is asked for the mechanisms of the nodes in `lent`.
        """
        kernel: Kernel | None = self if self.covers(target) else None
        if kernel and self._is_whole_district(target):
            return lambda: self.restricted(target.nodes).margin(target.outcome)
        while kernel and not kernel.gives(target):
            kernel = kernel.towards(target.nodes) or (
                lender and kernel._borrow(target, lender, lent)
            )
        return kernel.reading(target) if kernel else None

    def _is_whole_district(self, target: Target) -> bool:
        """The common case in a long graph, which needs no search of the rest of it."""
        return (
            target.outcome == target.nodes & self.seen
            and self.tilted.isdisjoint(target.nodes)
            and self.diagram.district(target.nodes, self.nodes, self.observed) == target.nodes
        )

    def _borrow(self, target: Target, lender: Lender, lent: Nodes) -> Kernel | None:
        """Divide out a tilted node whose conditional the lender knows. Do-calculus cannot."""
        diagram = self.diagram
        for node in sorted((self.tilted & self.observed & lent) - target.nodes, reverse=True):
            district = diagram.district([node], self.nodes, self.observed)
            others = (district & self.observed) - {node}
            if node not in diagram.ancestors(others, self.nodes):
                mechanism = diagram.target(frozenset({node}), others, district)
                if known := lender(mechanism.where(self.ones)):
                    return self.without(node, known)
        return None


def selected_rows(diagram: Diagram, nodes: Nodes, ones: Nodes = NONE) -> Kernel:
    """The selected rows in which the indicators `ones` are 1."""
    hidden = [node for node, indicator in diagram.indicator.items() if indicator not in ones]
    diagram.budget.spend(len(hidden))
    seen = nodes.difference(diagram.unseen, ones, hidden)
    margin = partial(probability, given=as_ones(ones), selected=True)
    return Kernel(diagram, nodes, seen, diagram.selection | ones, margin, ones)


def external_rows(diagram: Diagram, nodes: Nodes) -> Kernel:
    margin = partial(probability, given=NONE, selected=False)
    return Kernel(diagram, nodes, nodes & diagram.external, NONE, margin)


def reweighted_rows(selected: Kernel, external: Kernel) -> Kernel:
    """The population's joint of the external nodes and of all that they screen from selection."""
    diagram, known = selected.diagram, external.seen & selected.seen
    diagram.budget.spend(len(selected.nodes))
    screened = selected.seen - diagram.dag.connected(selected.held, known)

    def margin(keep: Nodes) -> Formula:
        rest = diagram.target(keep - known, known, selected.nodes)
        strata = rest.given | rest.inputs
        weights = external.margin(strata | (keep & known))
        return total(strata - keep, product([selected.conditional(rest.outcome, strata), weights]))

    sources = external, selected
    return Kernel(diagram, selected.nodes, known | screened, NONE, margin, sources=sources)
