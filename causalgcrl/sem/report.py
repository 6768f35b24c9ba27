"""Answer a graph's queries in its linear model: the bias, the open paths and the sign flips."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from textwrap import indent
from typing import TYPE_CHECKING, Any

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.names import node_at, spell, variable_and_step
from causalgcrl.graph.queries import Query, parse_queries
from causalgcrl.graph.reading.building import roles_of
from causalgcrl.sem.bias import Bias, decompose_bias
from causalgcrl.sem.flips import SignFlip, compare_signs, find_sign_flip
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.paths import Tracing, trace_paths
from causalgcrl.sem.printing import latex_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_QUERIES = 500
_ALL_STEPS = 10
"""Past this horizon, the default queries cover only the first, middle and last steps."""


@dataclass(frozen=True, slots=True)
class QueryAnalysis:
    """One action and one outcome of a query."""

    query: Query
    y: str
    x: str
    given: tuple[str, ...]
    holding: tuple[str, ...]
    selected: bool
    """Whether `given` includes the graph's selection node, as the selected data do."""
    bias: Bias
    tracing: Tracing
    flips: tuple[SignFlip, ...]

    @property
    def heading(self) -> str:
        given = (*self.holding, *self.given)
        regression = f"{self.y} on {self.x}" + f" given {spell(given)}" * bool(given)
        return f"{self.query}{' in the selected data' * self.selected}: {regression}"

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON's types."""
        return {
            "query": str(self.query),
            "outcome": self.y,
            "action": self.x,
            "given": [*self.holding, *self.given],
            "selected": self.selected,
            **self.bias.to_dict(),
            **self.tracing.to_dict(),
            "sign_flips": [flip.to_dict() for flip in self.flips],
        }

    def __str__(self) -> str:
        paths = "Open paths, and what each adds to the partial covariance:\n"
        body = f"{self.bias}\n{paths}{indent(str(self.tracing), '  ')}"
        if self.flips:
            body += "\nOpposite signs:\n" + indent("\n".join(map(str, self.flips)), "  ")
        return f"{self.heading}\n" + indent(body, "  ")

    def latex(self) -> list[str]:
        parts: list[Bias | Tracing | SignFlip] = [self.bias, self.tracing, *self.flips]
        return [latex_text(self.heading), *(part.latex() for part in parts)]


@dataclass(frozen=True, slots=True)
class SEMReport:
    """What `check-sem` prints.

    Parameters
    ----------
    model : LinearSEM
        The model that was analysed.
    results : tuple of QueryAnalysis
        For each action and outcome of each query, its `bias`, `tracing` and `flips`.
    """

    model: LinearSEM
    results: tuple[QueryAnalysis, ...]

    @property
    def biased(self) -> bool:
        """Whether any slope differs from its causal effect; if fitted, beyond its interval."""
        return any(result.bias.found for result in self.results)

    def plot(self, over: Sequence[str], limits: tuple[float, float] | None = None) -> Figure:
        """The sign regions of the first result that has a flip, or else of the first.

        Parameters
        ----------
        over : pair of str
            The free coefficients on the two axes.
        limits : pair of float, optional
            The range of both axes.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from causalgcrl.sem.regions import plot_sign_regions

        r = max(self.results, key=lambda result: any(f.witness is not None for f in result.flips))
        return plot_sign_regions(
            self.model, r.y, r.x, r.given, over=over, limits=limits, holding=r.holding
        )

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON's types."""
        return {
            "version": 1,
            "standardized": self.model.standardized,
            "free": list(map(str, self.model.symbols)),
            "keep": self.model.threshold and str(self.model.threshold),
            "fit": self.model.fit_summary(),
            "results": [result.to_dict() for result in self.results],
        }

    def __str__(self) -> str:
        fit = [self.model] if self.model.fit_summary() else []
        return "\n\n".join(map(str, [*fit, *self.results]))

    def latex(self) -> str:
        """Displayed formulas, for a document that loads amsmath."""
        return "\n".join(f"\\[{part}\\]" for result in self.results for part in result.latex())

    def _repr_latex_(self) -> str:
        return "\n".join(f"$${part}$$" for result in self.results for part in result.latex())


def check_sem(
    model: LinearSEM | nx.DiGraph,
    queries: Sequence[str] = (),
    *,
    paths: int = 8,
    keep: str | None = None,
) -> SEMReport:
    """Compare each query's causal effect with its regression slope.

    In P(Y | do(X), Z) the outcome is Y, the action X, and Z is given. Without `do`, the action is
    the given node that has that role, or else the first. Where rows are selected, each query is
    answered again for those rows.

    Parameters
    ----------
    model : LinearSEM or networkx.DiGraph
        The model, exact or fitted, or its graph.
    queries : str or sequence of str
        By default the graph's, or else each action's effect on the last reward, given the state.
    paths : int
        The most open paths to list for each.
    keep : str, optional
        The threshold that selects rows, as for `LinearSEM.keep`. By default the graph's. Without
        one, the selected rows are those at one exact value of the selection node.

    Returns
    -------
    SEMReport
    """
    model = _selecting(model if isinstance(model, LinearSEM) else LinearSEM(model), keep)
    graph = model.graph
    texts = ([queries] if isinstance(queries, str) else queries) or graph.graph.get("queries")
    asked = [q for text in texts for q in parse_queries(graph, text)] if texts else _default(graph)
    if len(asked) > MAX_QUERIES:
        raise InputError(f"{len(asked):,} queries are past the limit of {MAX_QUERIES}. Name steps.")
    results = []
    for query in asked:
        actions = query.do or _actions_among(graph, query)
        given = tuple(node for node in query.given if node not in actions)
        selected = tuple(node for node in model.selection if node not in query.variables)
        flag = model.threshold.node if model.threshold else None
        if flag in query.variables and model.is_binary(flag):
            selected = ()  # It is constant in the selected rows.
        for y, x, extra in product(query.outcome, actions, dict.fromkeys([(), selected])):
            holding = tuple(node for node in actions if node != x)
            bias = decompose_bias(model, y, x, given + extra, holding=holding)
            tracing = trace_paths(model, x, y, holding + given + extra, most=paths)
            search = partial(find_sign_flip, model, y, x, given + extra, holding=holding)
            flips = _flips(search, bias, free=bool(model.symbols))
            results.append(
                QueryAnalysis(
                    query, y, x, given + extra, holding, bool(extra), bias, tracing, flips
                )
            )
    return SEMReport(model, tuple(results))


def _selecting(model: LinearSEM, keep: str | None) -> LinearSEM:
    """The model with its threshold. A selection node that is 0 or 1 in the data stands for one."""
    if keep is None and not model.threshold:
        keep = model.graph.graph.get("keep")
        if keep is None and any(map(model.is_binary, model.selection)):
            keep = ">= 1"
    return model if keep is None else model.keep(keep)


def _flips(search: Callable[..., SignFlip], bias: Bias, free: bool) -> tuple[SignFlip, ...]:
    """The two slopes share a sign, so two pairs settle the third. A fit has intervals instead."""
    if bias.intervals:
        return ()
    first = search() if free else compare_signs({"effect": bias.effect, "slope": bias.slope})
    return first, search(between=("slope", "reverse_slope"))


def _actions_among(graph: nx.DiGraph, query: Query) -> tuple[str, ...]:
    if not query.given:
        raise InputError(f"{query} has no action to take a slope on. Write P(Y | do(X), Z).")
    actions = [n for n in query.given if variable_and_step(n)[0] in roles_of(graph)["action"]]
    return (actions[-1] if actions else query.given[0],)


def _default(graph: nx.DiGraph) -> list[Query]:
    last = graph.graph.get("horizon") or 0

    def at(role: str, step: int) -> tuple[str, ...]:
        return tuple(n for name in roles_of(graph)[role] if (n := node_at(name, step)) in graph)

    steps = range(1, last + 1) if last <= _ALL_STEPS else (1, last // 2, last)
    queries = [Query(at("reward", last), at("action", t), at("state", t)) for t in steps]
    if found := [query for query in queries if query.outcome and query.do]:
        return found
    raise InputError('the graph has no queries. Add one, as in --query "P(Y | do(X), Z)".')
