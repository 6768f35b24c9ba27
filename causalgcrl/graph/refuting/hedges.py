"""Hedges: the parts of a graph in which hidden causes can mimic an effect exactly.

A hedge [1] is a c-component of the query's mechanisms, the *roots*, inside a larger c-component
whose other nodes all lead to the roots. Here they may also lead to a selection node in it, which
hides a parity just as an intervention would. `parity.py` turns any hedge into two models.

References
----------
.. [1] Shpitser and Pearl (2006). Identification of joint interventional distributions in recursive
   semi-Markovian causal models. AAAI.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from causalgcrl.graph.diagram import Diagram, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.subsets import shrinking


class Hedge(NamedTuple):
    """`diagram` has only the edges that the models may use."""

    diagram: Diagram
    question: Question
    roots: Nodes
    nodes: Nodes

    def smallest(self) -> Hedge:
        """A hedge within this one that has no node to spare, as far as the budget allows."""
        requisite = self.diagram.target_of(self.question).nodes
        diagram = self.diagram.limited(self.diagram.budget.left)
        found = {self.nodes: self}

        def holds(nodes: Nodes) -> bool:
            if hedge := _within(diagram, self.question, requisite, nodes):
                found[nodes] = hedge
            return bool(hedge)

        with suppress(OutOfBudgetError):
            for _ in shrinking(sorted(self.nodes), holds):
                pass
        return found[min(found, key=len)]._replace(diagram=self.diagram)


def find_hedge(diagram: Diagram, question: Question) -> Hedge | None:
    """A hedge without selection if there is one, or else with it.

    Selection nodes and indicators have two states, so they pass nothing on. External data could
    tell apart the models of a hedge with selection.
    """
    binary = diagram.selection | diagram.indicators
    everything = diagram.ancestors(question.outcome | question.given | diagram.selection)
    edges = [edge for edge in diagram.edges_into(everything) if edge[0] not in binary]
    barred = [binary] if diagram.external else [binary, diagram.indicators]
    for heads in dict.fromkeys(barred):
        usable = diagram.with_edges(edge for edge in edges if edge[1] not in heads)
        if hedge := _within(usable, question, usable.target_of(question).nodes, everything):
            return hedge
    return None


def _within(diagram: Diagram, question: Question, requisite: Nodes, nodes: Nodes) -> Hedge | None:
    """Keep the ancestors of the roots, then their c-component, until neither drops a node."""
    seen = nodes - diagram.latent
    for inner in diagram.districts(diagram.ancestors(seen, requisite & nodes), seen):
        outer, before = diagram.district(inner, nodes, seen), None
        while outer != before:
            ancestors = diagram.ancestors(inner | (diagram.selection & outer), outer)
            outer, before = diagram.district(inner, ancestors, seen), outer
        if (outer - inner) & seen:
            return Hedge(diagram, question, inner & seen, outer)
    return None
