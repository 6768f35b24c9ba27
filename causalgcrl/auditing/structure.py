"""What a causal graph says about a log, to set beside what the checks measure."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.independences import THRESHOLD, tested
from causalgcrl.auditing.results import Status, judge
from causalgcrl.graph.names import node_at
from causalgcrl.graph.reading.building import roles_of
from causalgcrl.graph.separation import Dag, path_text
from causalgcrl.graph.verdicts.recoverability import check_recoverability
from causalgcrl.graph.verdicts.table import check_graph
from causalgcrl.intervals import Estimate

if TYPE_CHECKING:
    import networkx as nx

MAX_STEPS, MAX_QUERIES = 12, 36
"""Only the first steps of a long graph are asked about; check-recoverability does the rest."""
FITS = {Status.FOUND: "contradicted", Status.CLEAR: "consistent"}


@dataclass(frozen=True, slots=True)
class Structure:
    """A graph's answers to the checks' questions and to its own, and the log's tests of it."""

    graph: nx.DiGraph
    beside: Mapping[str, str]
    """The graph's answer to each check that it has one for."""
    results: tuple[dict[str, Any], ...]
    """Verdicts on the graph's own queries."""
    independences: Mapping[str, Estimate | None]
    path: list[str] | None
    """The first open path to blame."""
    given: tuple[str, ...]

    def fit(self, statement: str) -> str:
        """How an implied independence fares on the log."""
        found = self.independences[statement]
        return FITS.get(judge(found, THRESHOLD), "inconclusive") if found else "inconclusive"

    def ranges(self) -> list[tuple[str, str]]:
        """The queries with their verdicts. A run that differs only in the step takes one row."""
        kinds: dict[str, list[dict[str, Any]]] = {}
        for result in self.results:
            kinds.setdefault(re.sub(r"\[\d+\]", "[t]", result["query"]), []).append(result)
        rows = []
        for results in kinds.values():
            for verdict, run in groupby(results, lambda result: result["verdict"]):
                first, *rest = (result["query"] for result in run)
                rows.append(
                    (f"{first} to {rest[-1]}" if rest else first, verdict.replace("_", " "))
                )
        return rows

    @property
    def summary(self) -> str:
        """The counts of verdicts and of tested independences, in a sentence."""
        recoverable = sum(result["verdict"] == "recoverable" for result in self.results)
        contradicted = [*map(self.fit, self.independences)].count(FITS[Status.FOUND])
        return (
            f"Of the graph's queries, {recoverable} of {len(self.results)} are recoverable. "
            f"The log contradicts {contradicted} of {len(self.independences)} independences."
        )

    def to_dict(self) -> dict[str, Any]:
        """The verdicts and tests as JSON's types."""
        tests = [
            {"statement": text, "status": self.fit(text), "correlation": found and found._asdict()}
            for text, found in self.independences.items()
        ]
        return {"results": list(self.results), "independences": tests, "path": self.path}


def structure(log: Evidence, graph: nx.DiGraph) -> Structure:
    """Ask a graph about selection, hindsight and back doors, and test it on a log."""
    roles = roles_of(graph)

    def at(role: str, step: int) -> list[str]:
        return [node for name in roles[role] if (node := node_at(name, step)) in graph]

    steps = [t for t in range(1, MAX_STEPS + 1) if at("state", t) and at("action", t)]
    beside, blamed = {}, []
    questions = {
        "selection": [(at("action", t), at("state", t)) for t in steps],
        "hindsight": [(at("state", t + 1), at("state", t) + at("action", t)) for t in steps],
    }
    for name, pairs in questions.items():
        texts = [f"P({', '.join(y)} | {', '.join(x)})" for y, x in pairs if y]
        answers = (check_recoverability(graph, text) for text in texts)
        if lost := next((answer for answer in answers if answer.verdict != "recoverable"), None):
            path = f" Open path: {path_text(graph, lost.witness)}" if lost.witness else ""
            beside[name] = f"Under the graph's selection, {lost.headline}{path}"
            blamed.append((lost.witness, lost.query.given))
        elif texts:
            beside[name] = f"Under the graph's selection, {texts[0]} and the like are recoverable."
    for t in steps:
        actions, states = at("action", t), at("state", t)
        cut = Dag.of(graph).cut(out_of=set(actions))
        beside["confounding"] = "The state closes every back door."
        if door := cut.open_path(actions, at("state", t + 1) + at("reward", t), set(states)):
            beside["confounding"] = f"A back door is open given the state: {path_text(graph, door)}"
            blamed.append((door, tuple(states)))
            break
    results = list(islice(check_graph(graph), MAX_QUERIES))
    blamed += [(result.witness, result.query.given) for result in results]
    witness, given = next((pair for pair in blamed if pair[0]), (None, ()))
    answered = tuple(result.to_dict() for result in results)
    return Structure(graph, beside, answered, tested(log, graph), witness, given)
