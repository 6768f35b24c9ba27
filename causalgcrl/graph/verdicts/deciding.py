"""Decide a question: by a formula, by two models that differ, or not at all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import partial
from typing import TYPE_CHECKING

from causalgcrl.graph.diagram import NONE, Diagram, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.identification import Solver
from causalgcrl.graph.identifying.kernels import Derivation
from causalgcrl.graph.identifying.missingness import solver_for
from causalgcrl.graph.identifying.saturation import last_resort
from causalgcrl.graph.refuting.hedges import Hedge, find_hedge
from causalgcrl.graph.refuting.nearby import Windows

if TYPE_CHECKING:
    from causalgcrl.graph.refuting.twins import Twins

_SMALL = 16


class Verdict(StrEnum):
    """Whether the data determine a query. Each member equals its name in lower case."""

    RECOVERABLE = "recoverable"
    NOT_RECOVERABLE = "not_recoverable"
    UNKNOWN = "unknown"


class Ground(Enum):
    """Why a verdict holds."""

    CONDITIONAL = auto()
    ADJUSTMENT = auto()
    REWEIGHTING = auto()
    SEQUENCE = auto()
    COMPONENTS = auto()
    ALGEBRA = auto()
    OPEN_PATH = auto()
    HEDGE = auto()
    TILTED_COMPONENT = auto()
    TWINS = auto()
    UNDECIDED = auto()


@dataclass(frozen=True, slots=True)
class Finding:
    """A verdict's proof: what builds its formula or its two models, when they are asked for."""

    ground: Ground
    derivation: Derivation | None = None
    covariates: Nodes = NONE
    path: Sequence[int] | None = None
    twins: Callable[[], Twins] | None = None

    @property
    def verdict(self) -> Verdict:
        if self.derivation:
            return Verdict.RECOVERABLE
        return Verdict.NOT_RECOVERABLE if self.twins else Verdict.UNKNOWN


def allowance(diagram: Diagram) -> int:
    """The nodes that one search may visit: some seconds' work, and linear in a long graph."""
    return 4_000_000 + 100 * len(diagram.names)


def decide(diagram: Diagram, question: Question, windows: Windows | None = None) -> Finding:
    """Try the cheap arguments first. A search that outruns the budget leaves it undecided."""
    with suppress(OutOfBudgetError):
        diagram.budget.spend(0)
        solver = solver_for(diagram, question)
        if derivation := solver.plain(solver.goal):
            return Finding(Ground.CONDITIONAL, derivation)
        if path := distorting_path(diagram, question):
            build = partial(_from_path, diagram, question, path)
            return Finding(Ground.OPEN_PATH, path=path, twins=build)
        if adjustment := solver.adjustment():
            return Finding(Ground.ADJUSTMENT, adjustment[1], adjustment[0])
        if solver.population and (adjustment := solver.adjustment(reweighted=True)):
            return Finding(Ground.REWEIGHTING, adjustment[1], adjustment[0])
        if derivation := solver.sequential(solver.goal):
            return Finding(Ground.SEQUENCE, derivation)
        # In a long graph a local counterexample costs less than the search for a formula.
        if len(solver.nodes) > _SMALL and (diagram.selection or diagram.indicator):
            windows = windows or Windows(diagram)
            if twins := windows.refutation(question, diagram.budget):
                return Finding(Ground.TWINS, twins=twins)
        if derivation := solver.solve(solver.goal):
            return Finding(Ground.COMPONENTS, derivation)
        if hedge := find_hedge(diagram, question):
            ground = Ground.TILTED_COMPONENT if hedge.nodes & diagram.selection else Ground.HEDGE
            return Finding(ground, twins=partial(_from_hedge, hedge))
        return _searched(solver)
    return Finding(Ground.UNDECIDED)


def distorting_path(diagram: Diagram, question: Question) -> list[int] | None:
    """An open path from the outcome to selection that touches no external or intervened node.

    In a model with only that path, and the arrows that open its colliders, the query is a plain
    conditional and the external data say nothing. Theorem 1 then shows it not recoverable.
    """
    dag = diagram.unconstrained(question.do)
    return dag.open_path(sorted(question.outcome), diagram.selection, question.given)


def _from_path(diagram: Diagram, question: Question, path: Sequence[int]) -> Twins:
    from causalgcrl.graph.refuting.constructions import path_twins

    return path_twins(diagram, question, path)


def _from_hedge(hedge: Hedge) -> Twins:
    from causalgcrl.graph.refuting.parity import hedge_twins

    return hedge_twins(hedge)


def _searched(solver: Solver) -> Finding:
    from causalgcrl.graph.refuting.counterexamples import Search

    search = Search(solver.diagram, solver.question)
    twins = search.quick()
    if not twins and (derivation := last_resort(solver)):
        return Finding(Ground.ALGEBRA, derivation)
    twins = twins or search.thorough()
    return Finding(Ground.TWINS, twins=lambda: twins) if twins else Finding(Ground.UNDECIDED)
