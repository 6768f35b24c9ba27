"""Answer a graph's queries in its linear model: the bias, the open paths and the sign flips."""

from __future__ import annotations

from collections.abc import Sequence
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
class Analysis:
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
        flips = "\n".join(map(str, self.flips))
        body = f"{self.bias}\n{paths}{indent(str(self.tracing), '  ')}\nOpposite signs:\n"
        return f"{self.heading}\n" + indent(body + indent(flips, "  "), "  ")

    def latex(self) -> list[str]:
        parts: list[Bias | Tracing | SignFlip] = [self.bias, self.tracing, *self.flips]
        return [latex_text(self.heading), *(part.latex() for part in parts)]


@dataclass(frozen=True, slots=True)
class Report:
    """What `check-sem` prints."""

    model: LinearSEM
    results: tuple[Analysis, ...]

    @property
    def biased(self) -> bool:
        """Whether any slope differs from its causal effect."""
        return any(r.bias.back_door + r.bias.hindsight != 0 for r in self.results)

    def plot(self, over: Sequence[str], limits: tuple[float, float] | None = None) -> Figure:
        """The sign regions of the first result that has a flip, or else of the first."""
        from causalgcrl.sem.regions import plot_sign_regions

        r = max(self.results, key=lambda result: result.flips[0].witness is not None)
        return plot_sign_regions(
            self.model, r.y, r.x, r.given, over=over, limits=limits, holding=r.holding
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "standardized": self.model.standardized,
            "free": list(map(str, self.model.symbols)),
            "results": [result.to_dict() for result in self.results],
        }

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.results))

    def latex(self) -> str:
        """Displayed formulas, for a document that loads amsmath."""
        return "\n".join(f"\\[{part}\\]" for result in self.results for part in result.latex())

    def _repr_latex_(self) -> str:
        return "\n".join(f"$${part}$$" for result in self.results for part in result.latex())


def check_sem(
    model: LinearSEM | nx.DiGraph, queries: Sequence[str] = (), *, paths: int = 8
) -> Report:
    """Analyse each of `queries`, by default the graph's, listing up to `paths` paths for each.

    In P(Y | do(X), Z) the outcome is Y, the action X, and Z is given. Without `do`, the action is
    the given node that has that role, or else the first. Where the graph has a selection node,
    each query is answered again with that node given too. A graph without queries is asked for
    the effect of each action on the last reward, given the state.
    """
    model = model if isinstance(model, LinearSEM) else LinearSEM(model)
    graph = model.graph
    texts = ([queries] if isinstance(queries, str) else queries) or graph.graph.get("queries")
    asked = [q for text in texts for q in parse_queries(graph, text)] if texts else _default(graph)
    if len(asked) > MAX_QUERIES:
        raise InputError(f"{len(asked):,} queries are past the limit of {MAX_QUERIES}. Name steps.")
    selection = tuple(node for node, flag in graph.nodes(data="selection") if flag)
    results = []
    for query in asked:
        actions = query.do or _actions_among(graph, query)
        given = tuple(node for node in query.given if node not in actions)
        selected = tuple(node for node in selection if node not in query.variables)
        for y, x, extra in product(query.outcome, actions, dict.fromkeys([(), selected])):
            holding = tuple(node for node in actions if node != x)
            bias = decompose_bias(model, y, x, given + extra, holding=holding)
            tracing = trace_paths(model, x, y, holding + given + extra, most=paths)
            search = partial(find_sign_flip, model, y, x, given + extra, holding=holding)
            known = {"effect": bias.effect, "slope": bias.slope}
            # The two slopes share a sign, so these two pairs settle the third.
            flips = (
                search() if model.symbols else compare_signs(known),
                search(between=("slope", "reverse_slope")),
            )
            results.append(
                Analysis(query, y, x, given + extra, holding, bool(extra), bias, tracing, flips)
            )
    return Report(model, tuple(results))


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
