"""The words that go with a verdict."""

from __future__ import annotations

from dataclasses import replace

import networkx as nx

from causalgcrl.errors import brief
from causalgcrl.graph.diagram import Diagram, Nodes, Question
from causalgcrl.graph.identifying.estimand import Estimand
from causalgcrl.graph.identifying.formulas import ones_in, reading_order, terms_of, variables_in
from causalgcrl.graph.queries import Query
from causalgcrl.graph.separation import colliders, path_text
from causalgcrl.graph.verdicts.cures import Cure
from causalgcrl.graph.verdicts.deciding import Finding, Ground


def back_door(diagram: Diagram, question: Question) -> list[int] | None:
    outcome, do, given = question
    return diagram.dag.cut(out_of=do).open_path(sorted(do), outcome, given)


def blamed_path(
    diagram: Diagram, question: Question, *, confounded: bool = False
) -> list[int] | None:
    """Why the plain conditional of the selected rows is not the query."""
    outcome, do, given = question
    start, dag, held = sorted(outcome), diagram.dag, diagram.held(question)
    return (
        (back_door(diagram, question) if confounded else None)
        or dag.cut(into=do).open_path(start, held, do | given)
        or back_door(diagram, question)
        or dag.open_path(start, held, do | given)
    )


def all_one(diagram: Diagram, nodes: Nodes) -> str:
    return brief((f"{name} = 1" for name in diagram.named(sorted(nodes))), 3)


def reason(
    graph: nx.DiGraph,
    diagram: Diagram,
    question: Question,
    finding: Finding,
    witness: list[str] | None,
) -> str:
    if finding.ground is Ground.CONDITIONAL:
        return _conditional(diagram, question)
    keeping = f"Keeping only the rows with {all_one(diagram, diagram.selection)}"
    covariates = brief(diagram.named(sorted(finding.covariates)), 8)
    external = brief(diagram.named(sorted(diagram.external)))
    indicators = diagram.held(question) - diagram.selection
    cause = "A path is open, and two" if witness else "Two"
    if witness and diagram.number[witness[-1]] in indicators:
        cause = f"Values are missing not at random: a path to {witness[-1]} is open, and two"
    sentence = {
        Ground.ADJUSTMENT: f"Adjust for {covariates}"
        + (" (selection-backdoor adjustment)." if diagram.selection else "."),
        Ground.REWEIGHTING: f"Reweight the rows to the population's {external}"
        + (f", and adjust for {covariates}." if covariates else "."),
        Ground.COMPONENTS: "It follows from mechanisms that can each be learnt (c-components).",
        Ground.ALGEBRA: "Dividing out the mechanisms that are known leaves enough of the rest.",
        Ground.OPEN_PATH: f"{keeping} distorts it through an open path"
        + (" that avoids the external nodes (Theorem 1)." if external else " (Theorem 1)."),
        Ground.HEDGE: "A hidden cause confounds it"
        + ", even without selection" * bool(diagram.selection)
        + ": a back door is open, and no formula gets round it (a hedge).",
        Ground.SEQUENCE: "Values go missing at random, given what was seen before, so take each"
        " step from the rows in which it is still seen (the g-formula).",
        Ground.TILTED_COMPONENT: f"{keeping} distorts a mechanism that any formula would need.",
        Ground.TWINS: f"{cause} models were found that give the same data and different answers.",
        Ground.UNDECIDED: ("A path is open, and the" if witness else "The")
        + " search found neither a formula nor a counterexample within its limits. Treat it as"
        " biased.",
    }[finding.ground]
    if finding.derivation and witness:
        sentence += f" The plain conditional is biased, through {path_text(graph, witness)}."
    if witness and (meeting := colliders(graph, witness)):
        sentence += f" Conditioning opens the collider{'s' * (len(meeting) > 1)} in parentheses."
    return sentence


def _conditional(diagram: Diagram, question: Question) -> str:
    if diagram.external and blamed_path(diagram, question):
        return "The external data give it directly."
    start = "Selection leaves it intact: no path from the outcome to selection is open"
    held = diagram.held(question)
    if held != diagram.selection:
        start = (
            f"The rows with {all_one(diagram, held)} will do: keeping only those leaves it intact"
        )
    if question.do:
        start = start if held else "No row is left out"
        return f"{start}, and no back door needs closing (do-calculus)."
    return f"{start} (Theorem 1)." if held else "No row is left out."


def returners(estimand: Estimand) -> str | None:
    """A caution, if the formula needs rows that are seen again after they were not."""
    diagram = estimand.diagram
    for term in sorted(terms_of(estimand.formula), key=reading_order):
        for gone in sorted(variables_in(term.given) & diagram.indicators):
            if back := ones_in(term.given) & diagram.dag.descendants([gone]):
                return (
                    f"It needs rows with {diagram.names[gone]} = 0 and {all_one(diagram, back)},"
                    " of which there are none if dropouts never return."
                )
    return None


def _hidden_causes(graph: nx.DiGraph, path: list[str]) -> list[str]:
    return [
        f"the hidden cause of {' and '.join(map(str, graph.successors(node)))}"
        if graph.nodes[node].get("bidirected")
        else str(node)
        for node in path
        if graph.nodes[node].get("latent")
    ]


def measuring_advice(graph: nx.DiGraph, latent: list[str]) -> str:
    return f"Measuring {brief(_hidden_causes(graph, latent), 3)} in every row would recover it."


def confounding_advice(graph: nx.DiGraph, query: Query, witness: list[str]) -> str:
    hidden = _hidden_causes(graph, witness)
    measure = f", or close the path by measuring {brief(hidden, 3)}" * bool(hidden)
    return f"More rows cannot help. Randomise {brief(query.do)}{measure}."


def selection_advice(
    diagram: Diagram, query: Query, cure: Cure | None, screen: list[str]
) -> list[str]:
    advice = []
    if cure:
        known = diagram.named(sorted(diagram.external))
        jointly = (
            f", jointly with {brief(known, 3)}"
            if known
            else ", jointly" * (len(cure.variables) > 1)
        )
        advice.append(
            f"To recover it, measure {brief(cure.variables, 8)} in the whole population{jointly}."
        )
        if indicators := diagram.indicators_of(diagram.number[name] for name in cure.variables):
            names = brief(diagram.named(sorted(indicators)), 3)
            advice[-1] += f" A random sample will do, if it is followed up regardless of {names}."
    if 0 < len(screen) <= 8:
        narrower = replace(query, given=(*query.given, *screen))
        advice.append(f"Given {brief(screen, 8)} too, it is recoverable: ask for {narrower}.")
    return advice
