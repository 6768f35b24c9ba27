"""Decide a question: by a formula, by a theorem, by two models that differ, or not at all."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING

from causalgcrl.graph.diagram import NONE, Diagram, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.identification import Solver
from causalgcrl.graph.identifying.kernels import Derivation
from causalgcrl.graph.identifying.missingness import solver_for
from causalgcrl.graph.identifying.saturation import last_resort

if TYPE_CHECKING:
    from causalgcrl.graph.refuting.twins import Twins

_SMALL = 16


class Verdict(StrEnum):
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
    TWINS = auto()
    UNDECIDED = auto()


@dataclass(frozen=True, slots=True)
class Finding:
    ground: Ground
    derivation: Derivation | None = None
    covariates: Nodes = NONE
    path: Sequence[int] | None = None
    twins: Twins | None = None

    @property
    def verdict(self) -> Verdict:
        if self.derivation:
            return Verdict.RECOVERABLE
        return Verdict.UNKNOWN if self.ground is Ground.UNDECIDED else Verdict.NOT_RECOVERABLE


def allowance(diagram: Diagram) -> int:
    """The nodes that one search may visit: some seconds' work, and linear in a long graph."""
    return 4_000_000 + 100 * len(diagram.names)


def decide(diagram: Diagram, question: Question) -> Finding:
    """Try the cheap arguments first. A search that outruns the budget leaves it undecided."""
    with suppress(OutOfBudgetError):
        diagram.budget.spend(0)
        solver = solver_for(diagram, question)
        if derivation := solver.plain(solver.goal):
            return Finding(Ground.CONDITIONAL, derivation)
        if path := distorting_path(diagram, question):
            return Finding(Ground.OPEN_PATH, path=path)
        if adjustment := solver.adjustment():
            return Finding(Ground.ADJUSTMENT, adjustment[1], adjustment[0])
        if solver.population and (adjustment := solver.adjustment(reweighted=True)):
            return Finding(Ground.REWEIGHTING, adjustment[1], adjustment[0])
        if derivation := solver.sequential(solver.goal):
            return Finding(Ground.SEQUENCE, derivation)
        if diagram.selection and len(solver.nodes) > _SMALL and (found := _nearby(solver)):
            return found
        if derivation := solver.solve(solver.goal):
            return Finding(Ground.COMPONENTS, derivation)
        return _refuted_by_theorem(diagram, question) or _searched(solver)
    return Finding(Ground.UNDECIDED)


def distorting_path(diagram: Diagram, question: Question) -> list[int] | None:
    """An open path from the outcome to selection that touches no external or intervened node.

    In a model with only that path, and the arrows that open its colliders, the query is a plain
    conditional and the external data say nothing. Theorem 1 then shows it not recoverable.
    """
    dag = diagram.unconstrained(question.do)
    return dag.open_path(sorted(question.outcome), diagram.selection, question.given)


def _refuted_by_theorem(diagram: Diagram, question: Question) -> Finding | None:
    """A failure is a proof where the algorithm is complete: see the references of `Solver`."""
    complete_data = Solver(replace(diagram, selection=NONE, indicator={}), question)
    if not complete_data.solve(complete_data.goal):
        return Finding(Ground.HEDGE)
    return None


def _nearby(solver: Solver) -> Finding | None:
    """In a long graph a local counterexample costs less than the search for a formula."""
    from causalgcrl.graph.refuting.counterexamples import nearby_twins

    twins = nearby_twins(solver.diagram, solver.question)
    return Finding(Ground.TWINS, twins=twins) if twins else None


def _searched(solver: Solver) -> Finding:
    from causalgcrl.graph.refuting.counterexamples import Search

    search = Search(solver.diagram, solver.question)
    twins = search.quick()
    if not twins and (derivation := last_resort(solver)):
        return Finding(Ground.ALGEBRA, derivation)
    twins = twins or search.thorough()
    return Finding(Ground.TWINS, twins=twins) if twins else Finding(Ground.UNDECIDED)
