"""The last resort on a small graph: everything that products, ratios and sums of the data give.

The logarithm of any margin of any kernel is a sum of *c-factors*, one for each c-component. So
what is known is a linear space of such sums, and products and ratios are linear algebra. One rule
enlarges the space: when the terms of a known sum that depend on a variable are those of some
kernel, normalising over the variable gives its conditional in that kernel. This finds formulas
that do-calculus lacks, such as those that need a likelihood only up to a factor.

With missing values, a c-factor may be known only where some indicators are 1.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from causalgcrl.graph.diagram import NONE, Diagram, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.formulas import (
    Formula,
    at_one,
    mentioning,
    normalized,
    power,
    product,
    ratio,
    total,
)
from causalgcrl.graph.identifying.identification import Solver
from causalgcrl.graph.identifying.kernels import Derivation
from causalgcrl.graph.identifying.missingness import solver_for

MAX_VARIABLES, MAX_INDICATORS, MAX_VISITS = 14, 5, 800_000

# Coefficients of c-factors under their numbers, and of known facts under negative numbers.
Vector = dict[int, int]


class CFactor(NamedTuple):
    """The product of the mechanisms of `nodes`, summed over those that are `hidden`.

    The indicators `ones` are fixed at 1.
    """

    nodes: Nodes
    hidden: Nodes
    inputs: Nodes
    ones: Nodes

    @property
    def scope(self) -> Nodes:
        return ((self.nodes - self.hidden) | self.inputs) - self.ones

    def fits(self, other: CFactor) -> bool:
        """Whether the product of the two is the margin of a kernel."""
        return (
            self.nodes.isdisjoint(other.nodes)
            and self.hidden.isdisjoint(other.inputs)
            and self.inputs.isdisjoint(other.hidden)
            and (not self.ones or self.ones.isdisjoint(other.scope))
            and (not other.ones or other.ones.isdisjoint(self.scope))
        )


@dataclass
class Span:
    """The known sums, reduced to the c-factors that depend on some variables."""

    factors: set[int] = field(default_factory=set)
    rows: dict[int, Vector] = field(default_factory=dict)

    def reduce(self, vector: Vector) -> tuple[Vector, list[int]]:
        """What no known sum accounts for, and the c-factors that are left in it."""
        rest = {key: value for key, value in vector.items() if key < 0 or key in self.factors}
        for pivot in [key for key in rest if key in self.rows]:
            _subtract(rest, self.rows[pivot], pivot)
        return rest, [key for key in rest if key >= 0]

    def add(self, vector: Vector) -> bool:
        row, left = self.reduce(vector)
        pivots = [key for key in left if abs(row[key]) == 1]
        if pivots:
            pivot = max(pivots)
            for other in [other for other in self.rows.values() if pivot in other]:
                _subtract(other, row, pivot)
            self.rows[pivot] = row
        return bool(pivots)


def _subtract(vector: Vector, row: Vector, pivot: int) -> None:
    times = vector[pivot] * row[pivot]
    for key, value in row.items():
        vector[key] = vector.get(key, 0) - times * value
        if not vector[key]:
            del vector[key]


class Saturation:
    def __init__(self, diagram: Diagram, solver: Solver) -> None:
        self.diagram, self.goal = diagram, solver.goal
        self.numbers: dict[CFactor, int] = {}
        self.factors: list[CFactor] = []
        self.facts: list[Derivation] = []
        measured = solver.nodes - diagram.unseen
        self.sites = [frozenset({node}) for node in sorted(measured, reverse=True)]
        self.spans = {site: Span() for site in (*self.sites, self.goal.outcome)}
        self.used: set[tuple[Nodes, frozenset[int]]] = set()
        for source in solver.all_sources():
            known = self._margin(source.nodes, source.nodes - source.observed, source.ones)
            self._learn(dict.fromkeys(known, 1), partial(source.margin, source.seen))

    def search(self) -> Derivation | None:
        outcome, given, nodes, *_ = self.goal
        wanted = self._margin(nodes, nodes - outcome - given, NONE)
        learnt = 0
        while learnt < len(self.facts):
            learnt = len(self.facts)
            for site in self.sites:
                for terms, kernel in list(self._kernels(site)):
                    self._condition(site, terms, kernel)
                if joint := self._express(outcome, wanted):
                    return lambda: normalized(outcome, joint())
        return None

    def _margin(self, nodes: Nodes, hidden: Nodes, ones: Nodes) -> list[int]:
        """The c-factors of a kernel's margin."""
        diagram, visible, found = self.diagram, nodes - hidden, []
        for part in diagram.districts(diagram.ancestors(visible, nodes), visible):
            inputs = diagram.inputs(part)
            found.append(self._number(CFactor(part, part & hidden, inputs, ones & (part | inputs))))
        return found

    def _number(self, factor: CFactor) -> int:
        if factor not in self.numbers:
            self.numbers[factor] = len(self.factors)
            self.factors.append(factor)
            for site, span in self.spans.items():
                if not site.isdisjoint(factor.scope):
                    span.factors.add(self.numbers[factor])
        return self.numbers[factor]

    def _learn(self, vector: Vector, formula: Derivation) -> None:
        """Add a known sum, and what it becomes where an indicator is 1."""
        tagged = vector | {~len(self.facts): 1}
        if any([span.add(tagged) for span in self.spans.values()]):  # noqa: C419
            self.facts.append(known := cache(formula))
            self.diagram.budget.spend(len(self.facts))
            for node in sorted(self.diagram.indicators):
                self._learn_at_one(frozenset({node}), vector, known)

    def _learn_at_one(self, one: Nodes, vector: Vector, formula: Derivation) -> None:
        fixed: Counter[int] = Counter()
        for key, times in vector.items():
            factor = self.factors[key]
            fixed[self._number(factor._replace(ones=factor.ones | (one & factor.scope)))] += times
        if fixed != vector:
            nonzero = {key: times for key, times in fixed.items() if times}
            self._learn(nonzero, lambda: at_one(one, formula()))

    def _kernels(self, site: Nodes) -> Iterator[tuple[frozenset[int], CFactor]]:
        """Each way to join the site's own c-factor with c-factors of its children."""
        [node] = site
        known = sorted({key for row in self.spans[site].rows.values() for key in row if key >= 0})
        kernels = [
            (frozenset({key}), self.factors[key])
            for key in known
            if node in self.factors[key].nodes
        ]
        for key in known:
            factor = self.factors[key]
            if node in factor.inputs:
                self.diagram.budget.spend(len(kernels) // 4)
                kernels += [
                    (terms | {key}, CFactor(*map(frozenset.union, kernel, factor)))
                    for terms, kernel in kernels
                    if kernel.fits(factor)
                ]
        return (kernel for kernel in kernels if (site, kernel[0]) not in self.used)

    def _condition(self, site: Nodes, terms: frozenset[int], kernel: CFactor) -> None:
        if joint := self._express(site, list(terms)):
            self.used.add((site, terms))
            margin = self._margin(kernel.nodes, kernel.hidden | site, kernel.ones)
            vector = dict.fromkeys(terms, 1) | dict.fromkeys(margin, -1)

            def conditional() -> Formula:
                part = mentioning(site, joint())
                return ratio(part, total(site, part))

            self._learn(vector, conditional)

    def _express(self, site: Nodes, terms: list[int]) -> Derivation | None:
        """A formula that depends on the site just as the product of these c-factors does."""
        self.diagram.budget.spend(len(terms))
        rest, left = self.spans[site].reduce(dict.fromkeys(terms, 1))
        if left:
            return None
        return lambda: product(power(self.facts[~key](), -times) for key, times in rest.items())


def last_resort(solver: Solver) -> Derivation | None:
    """Saturate, if the graph is small enough and within a share of the budget."""
    measured = solver.nodes - solver.diagram.unseen
    indicators = solver.diagram.indicators_of(measured)
    if len(measured) > MAX_VARIABLES or len(indicators) > MAX_INDICATORS:
        return None
    with solver.diagram.budget.share(MAX_VISITS) as budget, suppress(OutOfBudgetError):
        return Saturation(replace(solver.diagram, budget=budget), solver).search()
    return None


def derivable(diagram: Diagram, question: Question, *, deep: bool = True) -> bool:
    solver = solver_for(diagram, question)
    several_sources = solver.population or diagram.indicator
    return bool(solver.solve(solver.goal) or (deep and several_sources and last_resort(solver)))
