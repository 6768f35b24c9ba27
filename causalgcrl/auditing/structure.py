"""What a causal graph says about a log, to set beside what the checks measure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.independences import THRESHOLD, tested
from causalgcrl.auditing.results import Estimate, Status
from causalgcrl.graph.names import node_at
from causalgcrl.graph.reading.building import roles_of
from causalgcrl.graph.separation import Dag, path_text
from causalgcrl.graph.verdicts.recoverability import check_recoverability
from causalgcrl.graph.verdicts.table import check_graph

if TYPE_CHECKING:
    import networkx as nx

MAX_STEPS, MAX_QUERIES = 12, 36
"""Only the first steps of a long graph are asked about; check-recoverability does the rest."""
FITS = {Status.FOUND: "contradicted", Status.CLEAR: "consistent"}


@dataclass(frozen=True, slots=True)
class Structure:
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
        return FITS.get(found.against(THRESHOLD), "inconclusive") if found else "inconclusive"

    def to_dict(self) -> dict[str, Any]:
        tests = [
            {"statement": text, "status": self.fit(text), "correlation": found and found._asdict()}
            for text, found in self.independences.items()
        ]
        return {"results": list(self.results), "independences": tests, "path": self.path}


def structure(log: Evidence, graph: nx.DiGraph) -> Structure:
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
