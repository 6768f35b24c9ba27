"""Derive a formula when some variables are seen only where their indicators are 1.

Each set of indicators gives a *pattern*: the rows in which they are all 1. That is one more kind of
selection, in which more variables are seen, so each piece of a query is taken from a pattern that
suits it [1]. An indicator that distorts a piece is divided out by its propensity, which is derived
in the same way [2].

References
----------
.. [1] Mohan and Pearl (2014). Graphical models for recovering probabilistic and causal queries
   from missing data. NeurIPS.
.. [2] Bhattacharya, Nabi, Shpitser and Robins (2019). Identification in missing data models
   represented by directed acyclic graphs. UAI.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property, partial

from causalgcrl.graph.diagram import NONE, Diagram, Nodes, Question, Target
from causalgcrl.graph.identifying.dropout import completed_rows
from causalgcrl.graph.identifying.identification import Solver, Split
from causalgcrl.graph.identifying.kernels import (
    Derivation,
    Kernel,
    reweighted_rows,
    selected_rows,
)
from causalgcrl.graph.subsets import subsets

# Past this many spare indicators, only the fewest and the most are tried.
_MOST_COMBINED = 4
# Propensities are divided out of at most so many indicators, and nested at most so deep.
_MOST_DIVIDED, _DEEPEST = 24, 40


def solver_for(diagram: Diagram, question: Question) -> Solver:
    return (MissingSolver if diagram.indicator else Solver)(diagram, question)


class MissingSolver(Solver):
    """A `Solver` whose sources are the patterns."""

    def __init__(self, diagram: Diagram, question: Question) -> None:
        super().__init__(diagram, question)
        self.pattern = cache(partial(selected_rows, diagram, self.nodes))
        self.measured = self.nodes - diagram.unseen
        self.external = self.sources[1:]
        self.depth = 0

    def plain(self, target: Target, *, reweighted: bool = False) -> Derivation | None:
        if found := super().plain(target, reweighted=reweighted):
            return found
        ones = self._required(target)
        if _allows(target, ones) and (kernel := self.pattern(ones)).gives(target):
            return kernel.reading(target)
        return None

    def sequential(self, target: Target) -> Derivation | None:
        """The target from the rows as they would be with nothing missing."""
        kernel = self._completed
        if not kernel or not _allows(target, kernel.ones):
            return None
        found = kernel.derive(target)
        # The external data are of the rows as they are, which setting an indicator must not change.
        unchanged = kernel.ones.isdisjoint(self.diagram.inputs(kernel.nodes))
        if not found and self.external and kernel.held and unchanged:
            found = reweighted_rows(kernel, *self.external).derive(target)
        return found

    def solve(self, target: Target) -> Derivation | None:
        if self.depth > _DEEPEST:
            return None
        self.depth += 1
        found = super().solve(target)
        self.depth -= 1
        return found

    def all_sources(self) -> Iterator[Kernel]:
        yield from self.external
        yield from map(self.pattern, subsets(self.diagram.indicators_of(self.nodes)))

    @cached_property
    def _completed(self) -> Kernel | None:
        return completed_rows(self.diagram, self.nodes)

    def _required(self, target: Target) -> Nodes:
        return self.diagram.indicators_of(target.named) | target.ones

    def _direct(self, target: Target) -> Derivation | None:
        found = self.plain(target) or self.sequential(target)
        return found or next(filter(None, self._attempts(target)), None)

    def _attempts(self, target: Target) -> Iterator[Derivation | None]:
        yield from (source.derive(target) for source in self.external)
        kernels = [self.pattern(ones) for ones in self._patterns(target) if _allows(target, ones)]
        for kernel in kernels:
            yield kernel.derive(target)
            if self.external:
                yield reweighted_rows(kernel, *self.external).derive(target)
        for kernel in kernels:
            if len(kernel.ones) <= _MOST_DIVIDED:
                lent = kernel.ones | self.diagram.external
                yield kernel.derive(target, self.solve, lent)

    def _patterns(self, target: Target) -> list[Nodes]:
        """The indicators that the target needs, with those of its possible confounders."""
        diagram, required = self.diagram, self._required(target)
        nearby = diagram.prerequisites(target.named | required | diagram.selection)
        spare = diagram.indicators_of(nearby) - required - target.named - target.nodes
        options = subsets(spare) if len(spare) <= _MOST_COMBINED else [NONE, spare]
        return [required | extra for extra in options]

    def _splits(self, target: Target) -> Iterator[Split]:
        diagram, named = self.diagram, target.outcome | target.given
        measured, always = target.nodes & self.measured, target.nodes & self.selected.seen
        views = [measured - diagram.indicators, always - diagram.indicators, always, measured]
        tilted = diagram.ancestors(self._required(target) | diagram.selection)
        bases = [NONE, tilted & target.nodes, diagram.ancestors(target.given, target.nodes)]
        for visible in dict.fromkeys(view | named for view in views):
            for base in dict.fromkeys(bases):
                yield self._by_districts(target, visible, base)
        question = Question(target.outcome, target.inputs, target.given)
        for covariates in self._covariates(question):
            yield self._extended(question, covariates)

    def _covariates(self, question: Question) -> list[Nodes]:
        """Ancestors of the query and of its indicators: first those that are always seen."""
        diagram, named = self.diagram, NONE.union(*question)
        own = diagram.indicators_of(named)
        nearby = diagram.ancestors(named | own | diagram.selection, self.nodes)
        usable = (nearby & self.measured) - named - own
        earlier = usable - diagram.dag.descendants(question.do)
        always = self.selected.seen - diagram.indicators
        kinds = [always, self.measured - diagram.indicators, self.selected.seen, diagram.external]
        options = [part & kind for part in (earlier, usable) for kind in kinds]
        options += super()._covariates(question)
        return [option for option in dict.fromkeys(options) if option]


def _allows(target: Target, ones: Nodes) -> bool:
    """Whether the target can do without the rows in which one of these indicators is 0."""
    return ones & target.named <= target.ones
