"""Derive a formula for a query, by splitting it into pieces that one source of data gives.

Without selection this is ID and IDC [1]. With it, it is recovery by c-components [2, 3]. Plain
adjustment is tried first, because it is the formula that people can read and estimate.

References
----------
.. [1] Shpitser and Pearl (2006). Identification of conditional interventional distributions. UAI.
.. [2] Bareinboim and Tian (2015). Recovering causal effects from selection bias. AAAI.
.. [3] Correa, Tian and Bareinboim (2019). Identification of causal effects in the presence of
   selection bias. AAAI.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from causalgcrl.graph.diagram import NONE, Diagram, Nodes, Question, Target
from causalgcrl.graph.identifying.formulas import Formula, normalized, product, total
from causalgcrl.graph.identifying.kernels import (
    Derivation,
    Kernel,
    external_rows,
    reweighted_rows,
    selected_rows,
)


class Split(NamedTuple):
    """A target as the product of `pieces`, summed over `summed` and perhaps normalised."""

    pieces: list[Target]
    summed: Nodes
    proportional: bool = False


class Solver:
    """The derivations for one question, sharing what they learn."""

    def __init__(self, diagram: Diagram, question: Question) -> None:
        self.diagram, self.question = diagram, question
        self.goal = diagram.target_of(question)
        self.nodes = diagram.prerequisites(question.outcome | question.given | diagram.selection)
        self.selected = selected_rows(diagram, self.nodes)
        self.sources = [self.selected]
        self.population = None
        if (diagram.selection or diagram.indicator) and diagram.external & self.nodes:
            self.sources.append(external_rows(diagram, self.nodes))
            self.population = reweighted_rows(*self.sources)
        self.solved: dict[Target, Derivation | None] = {}

    def plain(self, target: Target, *, reweighted: bool = False) -> Derivation | None:
        """The target as one conditional probability of the data, or of the reweighted rows."""
        kernels = [*self.sources, self.population] if reweighted else self.sources
        return next((k.reading(target) for k in kernels if k and k.gives(target)), None)

    def adjustment(self, *, reweighted: bool = False) -> tuple[Nodes, Derivation] | None:
        """A minimal set W, and the formula Σ_w P(y | x, z, w) P(w | z)."""
        outcome, do, given = self.question
        selection, back_doors = self.diagram.held(self.question), self.diagram.dag.cut(out_of=do)
        if reweighted:
            selection = NONE

        def adjusted(covariates: Nodes) -> Derivation | None:
            split = self._extended(self.question, covariates)
            return self._combine(self.goal, split, partial(self.plain, reweighted=reweighted))

        for covariates in [NONE] * reweighted + self._covariates(self.question):
            if found := adjusted(covariates):
                for side in (do | selection, outcome):
                    reached = back_doors.connected(side, covariates | given | (selection - side))
                    if shorter := adjusted(covariates & reached):
                        covariates, found = covariates & reached, shorter
                return covariates, found
        return None

    def sequential(self, target: Target) -> Derivation | None:
        """The target by the g-formula for missing values, of which there are none here."""
        return None

    def all_sources(self) -> Iterator[Kernel]:
        """Kernels that together hold all the data."""
        yield from self.sources

    def solve(self, target: Target) -> Derivation | None:
        if target not in self.solved:
            self.solved[target] = None  # A split may lead back here.
            tries = (self._combine(target, split, self.solve) for split in self._splits(target))
            self.solved[target] = self._direct(target) or next(filter(None, tries), None)
        return self.solved[target]

    def _direct(self, target: Target) -> Derivation | None:
        if not self.population:
            return self.selected.derive(target)
        return (
            self.selected.derive(target)
            or self.sources[1].derive(target)
            or self.population.derive(target)
            or self.selected.derive(target, self.population.derive, self.population.seen)
        )

    def _splits(self, target: Target) -> Iterator[Split]:
        diagram, tilted = self.diagram, self.selected.tilted
        named = target.outcome | target.given
        seen = target.nodes & self.selected.seen
        known = self.population.seen if self.population else NONE
        views = [seen, named | (seen - (tilted - known)), named | (seen & known)]
        bases = [tilted & target.nodes, NONE, diagram.ancestors(target.given, target.nodes)]
        for visible in dict.fromkeys(views if known else views[:1]):
            for base in dict.fromkeys(bases):
                yield self._by_districts(target, visible, base)
        if known:
            question = Question(target.outcome, target.inputs, target.given)
            for covariates in self._covariates(question):
                yield self._extended(question, covariates)

    def _by_districts(self, target: Target, visible: Nodes, base: Nodes) -> Split:
        """Factorise by c-components, keeping an ancestral set `base` apart.

        Only the distribution of the base given its share of the conditions is needed: the rest
        is a function of the conditions, which normalising removes.
        """
        diagram, pieces, needed = self.diagram, [], set(target.outcome)
        for district in diagram.districts(target.nodes, visible):
            if head := (district & visible) - base:
                pieces.append(piece := diagram.target(head, district & visible & base, district))
                needed |= piece.given | piece.inputs
        given, wanted = target.given & base, (base & needed) - target.given
        while wanted:
            group = diagram.district([min(wanted)], diagram.ancestors(wanted | given, base), given)
            pieces.append(diagram.target(wanted & group, given, base))
            wanted -= group
        summed = NONE.union(*(piece.outcome for piece in pieces)) - target.outcome - target.given
        return Split(pieces, summed, proportional=target.given != given)

    def _covariates(self, question: Question) -> list[Nodes]:
        """The largest sets worth adjusting for: ancestors of the query and of selection."""
        outcome, do, given = question
        diagram, acting = self.diagram, self.diagram.dag.cut(into=do)
        nearby = diagram.ancestors(outcome | do | given, self.nodes)
        usable = ((nearby | self.selected.tilted) & self.selected.seen) - outcome - do - given
        diagram.budget.spend(len(self.nodes))
        earlier = usable - (later := diagram.dag.descendants(do))
        options = [earlier, earlier - self.selected.tilted]
        if len(do) > 1:  # One intervention's effect may confound another.
            mediators = (later & acting.ancestors(outcome)) - do
            options.append(usable - acting.descendants(mediators))
        if self.population:
            for known in (diagram.external, self.population.seen):
                options += [earlier & known, earlier & known & nearby, usable & known]
        return [option for option in dict.fromkeys(options) if option]

    def _extended(self, question: Question, covariates: Nodes) -> Split:
        outcome, do, given = question
        world = self.nodes - do
        within = self.diagram.target(outcome, given | covariates, world)
        needed = covariates & (within.given | within.inputs)
        weights = [self.diagram.target(needed, given, world)] if needed else []
        return Split([within, *weights], needed)

    @staticmethod
    def _combine(
        target: Target, split: Split, solve: Callable[[Target], Derivation | None]
    ) -> Derivation | None:
        derivations = []
        for piece in split.pieces:
            if not (derivation := solve(piece.where(target.ones))):
                return None
            derivations.append(derivation)

        def formula() -> Formula:
            joint = total(split.summed, product(derivation() for derivation in derivations))
            return normalized(target.outcome, joint) if split.proportional else joint

        return formula
