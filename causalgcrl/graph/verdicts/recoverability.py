"""Whether a query can be learnt from selected data, with the evidence either way."""

from __future__ import annotations

import html
import textwrap
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.diagram import Diagram, OutOfBudgetError, Question
from causalgcrl.graph.identifying.estimand import Estimand, tidy
from causalgcrl.graph.identifying.formulas import size
from causalgcrl.graph.names import fault
from causalgcrl.graph.queries import Query, parse_query
from causalgcrl.graph.reading.converting import as_graph
from causalgcrl.graph.refuting.nearby import Windows
from causalgcrl.graph.separation import colliders, path_text
from causalgcrl.graph.verdicts import explaining
from causalgcrl.graph.verdicts.cures import Cure, cheapest_cure, screening_set, worth_measuring
from causalgcrl.graph.verdicts.deciding import Finding, Ground, Verdict, allowance, decide

if TYPE_CHECKING:
    import pandas as pd

    from causalgcrl.graph.refuting.networks import Counterexample


def check_recoverability(graph: nx.DiGraph, query: str | Query) -> Result:
    """Decide whether the data determine a query such as "P(Y | do(X), Z)" in the population.

    The data are the joint distribution of all measured nodes in the rows whose selection nodes
    are 1, less the values that are missing, and the population's joint of the external nodes.

    Parameters
    ----------
    graph : networkx.DiGraph, path or another library's graph
        Nodes are marked by the attributes `latent`, `selection`, `external` and `missing`.
    query : str or Query
        A distribution of measured nodes, without values.

    Returns
    -------
    Result
        `recoverable` with a formula, `not_recoverable` with two models, or `unknown`.

    Examples
    --------
    >>> graph = build_graph(["age -> gain, weighed"], missing={"gain": "weighed"})
    >>> print(check_recoverability(graph, "P(gain)").estimand)
    Σ_{age} P(gain | age, weighed=1) P(age)
    """
    graph = as_graph(graph)
    diagram = Diagram.of(graph)
    return decided(graph, diagram.limited(allowance(diagram)), parse_query(graph, query), query)


def decided(
    graph: nx.DiGraph,
    diagram: Diagram,
    query: Query,
    written: object,
    windows: Windows | None = None,
    **row: Any,
) -> Result:
    """The result of a query, within the diagram's budget."""
    require_measured(diagram, query, written)
    finding = decide(diagram, diagram.question(query), windows)
    return Result(query, finding.verdict, graph, diagram, finding, **row)


def require_measured(diagram: Diagram, query: Query, written: object) -> None:
    for name in query.variables:
        if diagram.number[name] in diagram.latent:
            cure = "Ask about measured nodes; for Theorem 1's table, name them under roles."
            raise fault(written, f"{query} names {name}, which is latent. {cure}")
        if diagram.number[name] in diagram.selection:
            cure = "Leave it out: a query is about the whole population."
            raise fault(written, f"{query} names {name}, which is the selection node. {cure}")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A verdict on one query. Its evidence is worked out when it is first asked for.

    Parameters
    ----------
    query : Query
        What was asked.
    verdict : Verdict
        Equal to "recoverable", "not_recoverable" or "unknown".
    graph : networkx.DiGraph
        What it was asked of.
    pattern : str, optional
        The query with its index t, if this is one step of it.
    step : int, optional
        That value of t.
    """

    query: Query
    verdict: Verdict
    graph: nx.DiGraph
    _diagram: Diagram
    _known: Finding | None = None
    _windows: Windows | None = None
    pattern: str | None = field(default=None, kw_only=True)
    step: int | None = field(default=None, kw_only=True)

    @cached_property
    def _question(self) -> Question:
        return self._diagram.question(self.query)

    def _limited(self, share: float = 1) -> Diagram:
        return self._diagram.limited(share * allowance(self._diagram))

    def _refilled(self) -> Diagram:
        """The diagram that the derivation refers to, with a fresh budget."""
        self._diagram.budget.left = allowance(self._diagram)
        return self._diagram

    @cached_property
    def _finding(self) -> Finding:
        return self._known or decide(self._refilled(), self._question, self._windows)

    @cached_property
    def estimand(self) -> Estimand | None:
        """A formula over the available data. None also if it is too long to write out."""
        if derivation := self._finding.derivation:
            with suppress(OutOfBudgetError):
                self._refilled()
                formula = derivation()
                if size(formula) * len(self.graph) < 2_000_000:
                    formula = min(tidy(formula, self._limited()), formula, key=size)
                return Estimand(formula, self._diagram, frozenset().union(*self._question))
        return None

    @property
    def covariates(self) -> list[str]:
        """The variables that the formula adjusts for, if it is an adjustment."""
        return self._diagram.named(sorted(self._finding.covariates))

    @property
    def witness(self) -> list[str] | None:
        """Unless recoverable, the open path to blame: to selection, or through a back door."""
        return None if self.verdict is Verdict.RECOVERABLE else self.biasing_path

    @cached_property
    def biasing_path(self) -> list[str] | None:
        """Why the selected rows' plain conditional will not do, even where a formula will."""
        ground = self._finding.ground
        if ground is Ground.CONDITIONAL:
            return None
        path = self._finding.path or explaining.blamed_path(
            self._diagram, self._question, confounded=ground in (Ground.HEDGE, Ground.ADJUSTMENT)
        )
        return self._diagram.named(path) if path else None

    @cached_property
    def reason(self) -> str:
        """Why the verdict holds, in sentences."""
        finding, path = self._finding, self.biasing_path
        reason = explaining.reason(self.graph, self._diagram, self._question, finding, path)
        if self._diagram.indicator and self.estimand:
            return " ".join(filter(None, [reason, explaining.returners(self.estimand)]))
        return reason

    @cached_property
    def cure(self) -> Cure | None:
        """A smallest set of variables whose population data would make the query recoverable."""
        if self.verdict is Verdict.RECOVERABLE or self._finding.ground is Ground.HEDGE:
            return None
        return cheapest_cure(self._limited(0.2), self._question)

    @cached_property
    def advice(self) -> list[str]:
        """What would help, in sentences."""
        if self.verdict is Verdict.RECOVERABLE:
            return []
        if self._finding.ground is Ground.HEDGE:
            return [explaining.confounding_advice(self.graph, self.query, self.witness or [])]
        screen = self._diagram.named(
            sorted(screening_set(self._limited(0.2), self._question) or ())
        )
        advice = explaining.selection_advice(self._diagram, self.query, self.cure, screen)
        path = [self._diagram.number[name] for name in self.witness or ()]
        if latent := worth_measuring(self._limited(0.2), self._question, path):
            names = self._diagram.named(sorted(latent))
            advice.append(explaining.measuring_advice(self.graph, names))
        return advice

    def estimate(
        self,
        rows: pd.DataFrame | None,
        weights: str | None = None,
        external: pd.DataFrame | None = None,
        *,
        counts: str | None = None,
        bootstrap: int = 0,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The query's `probability` for every combination of its variables.

        Parameters
        ----------
        rows, external : DataFrame or None
            The selected rows and the population's, with a discrete column for each node that the
            estimand uses. If `rows` has the selection node's column, only its 1s are used. A value
            in `rows` may be blank where its indicator is 0.
        weights, counts : str, optional
            The columns of a row's weight, and of how many equal rows it stands for. Each applies
            to the tables that have it.
        bootstrap : int
            How many resamples give the percentile interval `low`, `high`.
        level : float
            That interval's coverage.
        seed : int
            Seeds the resamples.

        Returns
        -------
        DataFrame
            A probability that needs an empty stratum is NaN, with an `EmptyStratumWarning`, and
            the strata are listed in `attrs["empty_strata"]`.
        """
        from causalgcrl.graph.estimation import estimate

        if self.estimand is None:
            raise InputError(f"{self.headline} It has no formula that can be evaluated.")
        axes = [self._diagram.number[name] for name in self.query.variables]
        return estimate(
            self.estimand,
            axes,
            {True: rows, False: external},
            weights=weights,
            counts=counts,
            bootstrap=bootstrap,
            level=level,
            seed=seed,
        )

    def counterexample(self) -> tuple[Any, Any]:
        """Two pgmpy networks that agree on all the data and differ on the query."""
        return self.models.networks

    @cached_property
    def models(self) -> Counterexample:
        """The counterexample, with its two answers and a way to write it as BIF."""
        from causalgcrl.graph.refuting.counterexamples import verified
        from causalgcrl.graph.refuting.networks import Counterexample

        if not (build := self._finding.twins):
            raise InputError(f"{self.headline} There is no counterexample to build.")
        diagram, twins = self._refilled(), None
        with suppress(OutOfBudgetError, InputError):
            twins = build()
        if not twins or not verified(diagram, self._question, twins):
            raise InputError(
                f"{self.headline} Its two models are known in closed form, but their tables are"
                " too large to write out and check. Leave nodes out."
            )
        return Counterexample(diagram, self._question, twins)

    @property
    def label(self) -> str:
        """The verdict in words, which say when the plain conditional is not the formula."""
        ground = self._known.ground if self._known else Ground.CONDITIONAL
        if self.verdict is not Verdict.RECOVERABLE or ground is Ground.CONDITIONAL:
            return self.verdict.replace("_", " ")
        ways = {Ground.ADJUSTMENT: "adjustment", Ground.REWEIGHTING: "reweighting"}
        return f"recoverable by {ways.get(ground, 'a formula')}"

    @property
    def headline(self) -> str:
        """The query and its verdict, as a sentence."""
        if self.verdict is Verdict.UNKNOWN:
            return f"{self.query} is undecided."
        return f"{self.query} is {self.verdict.replace('_', ' ')}."

    def to_dict(self, *, evidence: bool = True) -> dict[str, Any]:
        """The result as JSON.

        Parameters
        ----------
        evidence : bool
            If false, all but the query and the verdict is left empty.
        """
        estimand, witness = (self.estimand, self.witness) if evidence else (None, None)
        cure = self.cure if evidence else None
        return {
            "query": str(self.query),
            "step": self.step,
            "verdict": str(self.verdict),
            "estimand": estimand and str(estimand),
            "latex": estimand and estimand.latex(),
            "witness": witness and list(map(str, witness)),
            "colliders": witness and list(map(str, colliders(self.graph, witness))),
            "reason": self.reason if evidence else None,
            "cure": cure and list(map(str, cure.variables)),
            "advice": self.advice if evidence else [],
        }

    def __str__(self) -> str:
        def paragraph(text: str) -> str:
            return textwrap.fill(
                text, 88, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
            )

        lines = [self.headline, paragraph(self.reason)]
        if self.estimand:
            cut = " ... (--format json has it all)"
            lines.append(
                "    " + textwrap.shorten(str(self.estimand)[:2_000], 1_500, placeholder=cut)
            )
        elif self.witness:
            lines.append("    " + path_text(self.graph, self.witness))
        elif self.verdict is Verdict.RECOVERABLE:
            lines.append("    The formula is too long to write out.")
        return "\n".join([*lines, *map(paragraph, self.advice)])

    def __repr__(self) -> str:
        return f"<Result: {self.headline}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
