"""Theorem 1's table: which of the policy, the reward and the dynamics survive, step by step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.diagram import NONE, Budget, Diagram, Question
from causalgcrl.graph.names import Text, clip, fault, variable_and_step
from causalgcrl.graph.queries import Query, queries_by_step
from causalgcrl.graph.reading.building import ROLES, roles_of
from causalgcrl.graph.separation import Dag, Names
from causalgcrl.graph.verdicts.deciding import Verdict, allowance, decide
from causalgcrl.graph.verdicts.recoverability import Result, decided, require_measured
from causalgcrl.graph.verdicts.sweep import Row, Sweep, one_by_one

if TYPE_CHECKING:
    import pandas as pd

MAX_LATER_STEPS, MAX_QUERIES_BY_NODES = 500, 15_000_000


def recoverability_table(graph: nx.DiGraph, *, later: bool = False) -> pd.DataFrame:
    """A DataFrame with the `step`, `query` and `verdict` of each of Theorem 1's distributions.

    Each step has P(A[t] | S[t]), P(R[t] | S[t], A[t]) and, but for the last, P(S[t+1] | S[t],
    A[t]). `later` adds every later reward and state. `check_recoverability` explains a row.
    """
    import pandas as pd

    table = Table(graph, Diagram.of(graph), later=later)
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

    A query with the index t is asked at every step. `later` asks for the table with every later
    reward and state.
    """
    diagram = Diagram.of(graph)
    texts = [queries] if isinstance(queries, str) else list(queries)
    texts = texts or ([] if later else graph.graph.get("queries", []))
    results = [result for text in texts for result in _ask(graph, diagram, text)]
    if later or not texts:
        table = Table(graph, diagram, later=later)
        for row, (pattern, _), verdict in zip(
            table.rows, table.kinds, table.verdicts(), strict=True
        ):
            results.append(
                Result(table.query(row), verdict, graph, diagram, pattern=pattern, step=row[0])
            )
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
    for step, query in queries.items():
        pattern = None if step is None else str(text)
        with shared.share(allowance(diagram)) as budget:
            yield decided(
                graph, replace(diagram, budget=budget), query, text, pattern=pattern, step=step
            )


class Table:
    """The rows of Theorem 1's table, each with its pattern and how many steps ahead it looks."""

    def __init__(self, graph: nx.DiGraph, diagram: Diagram, *, later: bool) -> None:
        self.diagram, self.later = diagram, later
        self.places = [variable_and_step(name) for name in diagram.names]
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
        """Theorem 1 decides every row. With external data, some need a search of their own."""
        diagram = self.diagram
        if diagram.indicator:
            questions = (Question(frozenset(y), NONE, frozenset(z)) for _, y, z in self.rows)
            return [decide(diagram.limited(allowance(diagram)), q).verdict for q in questions]
        if not diagram.selection:
            return [Verdict.RECOVERABLE] * len(self.rows)
        intact = self._separated(diagram.dag)
        if not diagram.external and not any(diagram.children[node] for node in diagram.selection):
            return [Verdict.RECOVERABLE if ok else Verdict.NOT_RECOVERABLE for ok in intact]
        biased = diagram.dag.connected(diagram.selection, diagram.external) - diagram.external
        shared, verdicts = Budget(5 * allowance(diagram)), []
        spared = self._separated(diagram.unconstrained())
        for (_, outcome, given), ok, maybe in zip(self.rows, intact, spared, strict=True):
            if ok or biased.isdisjoint(outcome + given):
                verdicts.append(Verdict.RECOVERABLE)
            elif not maybe:
                verdicts.append(Verdict.NOT_RECOVERABLE)
            else:
                with shared.share(allowance(diagram)) as budget:
                    question = Question(frozenset(outcome), NONE, frozenset(given))
                    verdicts.append(decide(replace(diagram, budget=budget), question).verdict)
        return verdicts

    def _separated(self, dag: Dag[int]) -> list[bool]:
        if not self.later and (sweep := Sweep(dag, self.diagram, self.places)).pays:
            return sweep.separated(self.rows)
        return one_by_one(dag, self.diagram, self.rows)


def _at_each_step(variables: list[dict[int, int]]) -> dict[int, tuple[int, ...]]:
    """The nodes of a role at each step that has them all."""
    steps = sorted(set(variables[0]).intersection(*variables[1:])) if variables else []
    nodes = zip(*(map(variable.__getitem__, steps) for variable in variables), strict=True)
    return dict(zip(steps, nodes, strict=True))
