"""Theorem 1's table: which of the policy, the reward and the dynamics survive, step by step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.diagram import NONE, Budget, Diagram, Nodes, OutOfBudgetError, Question
from causalgcrl.graph.identifying.dropout import completed_rows
from causalgcrl.graph.identifying.saturation import derivable
from causalgcrl.graph.names import Text, clip, fault, variable_and_step
from causalgcrl.graph.queries import Query, queries_by_step
from causalgcrl.graph.reading.building import ROLES, roles_of
from causalgcrl.graph.reading.converting import as_graph
from causalgcrl.graph.refuting.nearby import Windows
from causalgcrl.graph.separation import Dag, Names
from causalgcrl.graph.shapes import Shape
from causalgcrl.graph.verdicts.deciding import Verdict, allowance, decide
from causalgcrl.graph.verdicts.recoverability import Result, decided, require_measured
from causalgcrl.graph.verdicts.sweep import Row, Sweep, one_by_one

if TYPE_CHECKING:
    import pandas as pd

MAX_LATER_STEPS, MAX_QUERIES_BY_NODES = 500, 15_000_000


def recoverability_table(graph: nx.DiGraph, *, later: bool = False) -> pd.DataFrame:
    """A DataFrame with the `step`, `query` and `verdict` of each of Theorem 1's distributions.

    Each step has P(A[t] | S[t]), P(R[t] | S[t], A[t]) and, but for the last, P(S[t+1] | S[t],
    A[t]). `check_recoverability` explains a row.

    Parameters
    ----------
    graph : networkx.DiGraph, path or another library's graph
        A graph over time, whose states, actions and rewards are S, A and R, or else its `roles`.
    later : bool
        Whether to add every later reward and state.

    Returns
    -------
    DataFrame
    """
    import pandas as pd

    graph = as_graph(graph)
    table = StepTable(graph, Diagram.of(graph), later=later)
    texts = [
        pattern.replace("[t]", f"[{t}]").replace(f"[t+{ahead}]", f"[{t + ahead}]")
        for (t, _, _), (pattern, ahead) in zip(table.rows, table.kinds, strict=True)
    ]
    steps = [row[0] for row in table.rows]
    values = {verdict: verdict.value for verdict in Verdict}
    verdicts = [values[verdict] for verdict in table.verdicts()]
    return pd.DataFrame({"step": steps, "query": texts, "verdict": verdicts})


def check_graph(graph: nx.DiGraph, queries: Names = (), *, later: bool = False) -> list[Result]:
    """The results of the queries, else of the graph's own, else of Theorem 1's table.

    Parameters
    ----------
    graph : networkx.DiGraph, path or another library's graph
        As for `check_recoverability`.
    queries : str or iterable of str
        One with the index t is asked at every step.
    later : bool
        Whether to add the table with every later reward and state.

    Returns
    -------
    list of Result
    """
    graph = as_graph(graph)
    diagram = Diagram.of(graph)
    texts = [queries] if isinstance(queries, str) else list(queries)
    texts = texts or ([] if later else graph.graph.get("queries", []))
    results = [result for text in texts for result in _ask(graph, diagram, text)]
    if later or not texts:
        table = StepTable(graph, diagram, later=later)
        for row, (pattern, _), verdict in zip(
            table.rows, table.kinds, table.verdicts(), strict=True
        ):
            evidence = graph, diagram, None, table.windows
            query = table.query(row)
            results.append(Result(query, verdict, *evidence, pattern=pattern, step=row[0]))
    return results


def _ask(graph: nx.DiGraph, diagram: Diagram, text: str | Query) -> Iterator[Result]:
    queries = queries_by_step(graph, text if isinstance(text, str) else str(text))
    if len(queries) * len(graph) > MAX_QUERIES_BY_NODES:
        raise fault(
            text,
            f"{clip(text)} is {len(queries):,} queries about {len(graph):,} nodes, past the limit"
            f" of {MAX_QUERIES_BY_NODES:,} for their product. Name a step, or lower the horizon.",
        )
    shared = Budget(5 * allowance(diagram) + 30 * len(queries) * len(graph))
    windows = Windows(diagram)
    for step, query in queries.items():
        pattern = None if step is None else str(text)
        with shared.share(allowance(diagram)) as budget:
            yield decided(
                graph,
                replace(diagram, budget=budget),
                query,
                text,
                windows,
                pattern=pattern,
                step=step,
            )


class StepTable:
    """The rows of Theorem 1's table, each with its pattern and how many steps ahead it looks."""

    def __init__(self, graph: nx.DiGraph, diagram: Diagram, *, later: bool) -> None:
        self.diagram, self.later = diagram, later
        self.places = [variable_and_step(name) for name in diagram.names]
        self.windows = Windows(diagram)
        self.derivable: dict[Shape, bool] = {}
        self._sweep = cache(partial(Sweep, diagram.dag, diagram, self.places))
        by_variable: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for node, (variable, step) in enumerate(self.places):
            if step is not None:
                by_variable[variable][step] = node
        names = roles_of(graph)
        at = {role: _at_each_step([by_variable[v] for v in names[role]]) for role in ROLES}
        steps = sorted(at["state"].keys() & at["action"].keys())
        source = f"{graph.graph['source']}: " if "source" in graph.graph else ""
        if not steps:
            raise InputError(
                f"{source}there is no query, and no state S[t] and action A[t] for Theorem 1's"
                ' table. Pass one, as in --query "P(Y | do(X))", or name the variables under roles.'
            )
        if later and len(steps) > MAX_LATER_STEPS:
            raise InputError(f"the table of later steps has a limit of {MAX_LATER_STEPS} steps.")

        def kind(outcome: str, ahead: int, *given: str) -> tuple[str, int]:
            head = tuple(f"{v}[t+{ahead}]" if ahead else f"{v}[t]" for v in names[outcome])
            return str(Query(head, (), tuple(f"{v}[t]" for r in given for v in names[r]))), ahead

        span = range(len(steps) if later else 1)
        outcomes = [(at["reward"], kind("reward", k, "state", "action")) for k in span]
        outcomes += [(at["state"], kind("state", k + 1, "state", "action")) for k in span]
        self.rows: list[Row] = []
        self.kinds: list[tuple[str, int]] = []
        policy = kind("action", 0, "state")
        for t in steps:
            given = at["state"][t] + at["action"][t]
            self.rows.append((t, at["action"][t], at["state"][t]))
            self.kinds.append(policy)
            for nodes, ahead in outcomes:
                if outcome := nodes.get(t + ahead[1]):
                    self.rows.append((t, outcome, given))
                    self.kinds.append(ahead)
        self._check_rows(source)

    def _check_rows(self, source: str) -> None:
        unseen = self.diagram.unseen
        for row in self.rows:
            if not unseen.isdisjoint(row[1] + row[2]):
                require_measured(self.diagram, self.query(row), Text.at("", source[:-2]))

    def query(self, row: Row) -> Query:
        return Query(tuple(self.diagram.named(row[1])), (), tuple(self.diagram.named(row[2])))

    def verdicts(self) -> list[Verdict]:
        """Theorem 1 decides every row, unless there are external data or missing values."""
        diagram = self.diagram
        intact = self._separated(diagram.dag, self._sweep)
        sinks = not any(diagram.children[node] for node in diagram.selection)
        if sinks and not diagram.external and not diagram.indicator:
            return [Verdict.RECOVERABLE if ok else Verdict.NOT_RECOVERABLE for ok in intact]
        unconstrained = diagram.unconstrained()
        spared = self._separated(unconstrained, partial(Sweep, unconstrained, diagram, self.places))
        in_rows, in_population = _known_jointly(diagram)
        verdicts = []
        for row, ok, maybe in zip(self.rows, intact, spared, strict=True):
            known = in_population + in_rows if ok else in_population
            if any(nodes.issuperset(row[1] + row[2]) for nodes in known):
                verdicts.append(Verdict.RECOVERABLE)
            else:
                verdicts.append(Verdict.UNKNOWN if maybe else Verdict.NOT_RECOVERABLE)
        shared = Budget(5 * allowance(diagram))
        for search in (self._nearby, self._anywhere):
            for i, (step, outcome, given) in enumerate(self.rows):
                if verdicts[i] is Verdict.UNKNOWN and shared.left > 0:
                    question = Question(frozenset(outcome), NONE, frozenset(given))
                    with shared.share(allowance(diagram)) as budget, suppress(OutOfBudgetError):
                        verdicts[i] = search(step, question, budget)
        return verdicts

    def _separated(self, dag: Dag[int], sweep: Callable[[], Sweep]) -> list[bool]:
        if not self.diagram.selection:
            return [True] * len(self.rows)
        if not self.later and (slices := sweep()).pays:
            return slices.separated(self.rows)
        return one_by_one(dag, self.diagram, self.rows)

    def _nearby(self, step: int, question: Question, budget: Budget) -> Verdict:
        """Look only around the step, so that steps which are alike share the work."""
        if self._derivable_nearby(step, question, budget):
            return Verdict.RECOVERABLE
        refuted = self.windows.refutation(question, budget)
        return Verdict.NOT_RECOVERABLE if refuted else Verdict.UNKNOWN

    def _anywhere(self, step: int, question: Question, budget: Budget) -> Verdict:
        return decide(replace(self.diagram, budget=budget), question, self.windows).verdict

    def _derivable_nearby(self, step: int, question: Question, budget: Budget) -> bool:
        """A formula for the graph's projection on a few nodes holds in the graph too."""
        if self.later or not self._sweep().pays:
            return False
        named = question.outcome | question.given
        nodes, edges = self._sweep().projection(step, named)
        # An indicator that was projected out may still hide a variable of the projection.
        if not self.diagram.indicators_of(nodes).issubset(nodes):
            return False
        shape = Shape.of(self.diagram, question, nodes, edges)
        if shape not in self.derivable:
            self.derivable[shape] = derivable(shape.diagram(budget), shape.question, deep=False)
        return self.derivable[shape]


def _known_jointly(diagram: Diagram) -> tuple[list[Nodes], list[Nodes]]:
    """Sets of nodes whose joint distribution is known: in the selected rows, and in everyone."""
    everything = frozenset(range(len(diagram.names)))
    in_rows = [everything.difference(diagram.indicator)]
    if diagram.indicator and (completed := completed_rows(diagram, everything)):
        in_rows.append(completed.seen - diagram.dag.descendants(diagram.indicators))
    in_population = [diagram.external]
    # An external node that is no cause of selection may open more paths to it than it blocks.
    screens = {diagram.external, diagram.external & diagram.ancestors(diagram.selection)}
    for nodes, screen in product(in_rows, screens) if diagram.external else ():
        known = screen & nodes
        in_population.append(known | (nodes - diagram.dag.connected(diagram.selection, known)))
    return in_rows, in_population


def _at_each_step(variables: list[dict[int, int]]) -> dict[int, tuple[int, ...]]:
    """The nodes of a role at each step that has them all."""
    steps = sorted(set(variables[0]).intersection(*variables[1:])) if variables else []
    nodes = zip(*(map(variable.__getitem__, steps) for variable in variables), strict=True)
    return dict(zip(steps, nodes, strict=True))
