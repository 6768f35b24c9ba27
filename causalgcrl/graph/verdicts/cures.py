"""What would make a query recoverable: data on the whole population, or one more variable."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from causalgcrl.graph.diagram import Diagram, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.saturation import derivable
from causalgcrl.graph.names import variable_and_step
from causalgcrl.graph.subsets import shrinking
from causalgcrl.graph.verdicts.deciding import distorting_path


class Cure(NamedTuple):
    """Variables whose population data, jointly with the external ones, make a query recoverable.

    Parameters
    ----------
    variables : tuple of str
        Their names.
    smallest : bool
        Whether every smaller set was tried.
    """

    variables: tuple[str, ...]
    smallest: bool


def cheapest_cure(diagram: Diagram, question: Question) -> Cure | None:
    """Shrink a set that works, then try all smaller ones for as long as the budget lasts."""

    def works(extra: Nodes) -> bool:
        richer = replace(diagram, external=diagram.external | extra)
        return not distorting_path(richer, question) and derivable(richer, question)

    best, smallest = None, False
    with suppress(OutOfBudgetError):
        named = question.outcome | question.do | question.given
        relevant = diagram.prerequisites(question.outcome | question.given | diagram.selection)
        usable = relevant - diagram.unseen - diagram.external - (diagram.indicators - named)
        around = diagram.district(diagram.held(question), relevant, relevant - diagram.latent)
        goal = diagram.target_of(question)
        guesses = [around | diagram.inputs(around), named, goal.nodes | goal.inputs, usable]
        if not (best := next(filter(works, sorted((g & usable for g in guesses), key=len)), None)):
            return None
        if len(best) > 1:
            for best in shrinking(sorted(best), works):  # noqa: B007, B020
                pass
        for count in range(1, len(best)):
            sets = map(frozenset, combinations(sorted(usable, reverse=True), count))
            if found := next(filter(works, sets), None):
                best = found
                break
        smallest = True
    return Cure(tuple(diagram.named(sorted(best))), smallest) if best else None


def worth_measuring(diagram: Diagram, question: Question, path: Sequence[int]) -> Nodes | None:
    """The latent nodes on the path, if the query would be recoverable with them in the data."""
    hidden = diagram.latent.intersection(path)
    with suppress(OutOfBudgetError):
        richer = replace(diagram, latent=diagram.latent - hidden)
        if hidden and derivable(richer, question, deep=False):
            return hidden
    return None


def screening_set(diagram: Diagram, question: Question) -> Nodes | None:
    """Further conditions under which the query is recoverable.

    The query's effects and later steps are never offered: that would be hindsight again.
    """
    outcome, do, given = question
    dag, held = diagram.dag.cut(into=do), diagram.held(question)
    with suppress(OutOfBudgetError):
        extra = diagram.ancestors(outcome | given | held) - diagram.indicators
        extra = extra - dag.descendants(outcome | do) - diagram.unseen - given
        now = max(variable_and_step(name)[1] or 0 for name in diagram.named(outcome | do | given))
        extra = frozenset(n for n in extra if (variable_and_step(diagram.names[n])[1] or 0) <= now)
        for side in (held, outcome):
            extra &= dag.connected(side, extra | do | given)
        if extra and derivable(diagram, Question(outcome, do, given | extra), deep=False):
            return extra
    return None
