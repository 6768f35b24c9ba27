import json
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import causalgcrl as cg
from causalgcrl.graph import Query, build_graph
from causalgcrl.graph.diagram import Diagram
from causalgcrl.graph.refuting import counterexamples
from causalgcrl.graph.refuting.contraction import Table
from causalgcrl.graph.verdicts import deciding

MDP = ["S[t] -> A[t]", "S[t], A[t] -> R[t], S[t+1]"]
IG1 = [*MDP, "A[t] -> A[t+1]", "U -> S[t]"]


def check(edges, query, **keys):
    keys |= {"selection": "G"} if any("G" in edge for edge in edges) else {}
    keys |= {"latent": "U"} if any("U" in edge for edge in edges) else {}
    return cg.check_recoverability(build_graph(edges, **keys), query)


@pytest.mark.parametrize("unusual", [False, True])
def test_every_certificate_survives_brute_force(brute, unusual):
    verdicts = Counter()
    for seed in range(200):
        result = cg.check_recoverability(*brute.random_case(seed, (3, 6), unusual=unusual))
        brute.certify(result, seed, states=2 + seed % 2)
        verdicts[result.verdict] += 1
        assert (result.witness is None) == (result.verdict == "recoverable")
        assert json.dumps(result.to_dict())
    assert min(verdicts["recoverable"], verdicts["not_recoverable"]) > 50


def test_agrees_with_dosearch(shared):
    for case in map(
        json.loads, (shared / "cases" / "recoverability.jsonl").read_text().splitlines()
    ):
        edges = case["edges"] + [(a, "<->", b) for a, b in case["bidirected"]]
        graph = build_graph(edges, **{key: case[key] for key in ("nodes", "selection", "external")})
        query = Query(*(tuple(case[key]) for key in ("outcome", "do", "given")))
        expected = (
            "recoverable" if case["recoverable"] or "beyond_dosearch" in case else "not_recoverable"
        )
        assert cg.check_recoverability(graph, query).verdict == expected, case["id"]


@pytest.mark.parametrize(
    ("edges", "external", "query", "estimand"),
    [
        (["X -> Y", "W -> X, Y", "V -> W"], [], "P(Y | do(X))", "Σ_{W} P(Y | W, X) P(W)"),
        (
            ["X -> M -> Y", "X <-> Y"],
            [],
            "P(Y | do(X))",
            "Σ_{M} P(M | X) Σ_{X'} P(Y | X', M) P(X')",
        ),
        (
            ["W -> Z -> X -> Y", "W <-> X", "W <-> Y"],
            [],
            "P(Y | do(X))",
            "[Σ_{W} P(X, Y | W, Z) P(W)] / [Σ_{W} P(X | W, Z) P(W)], at any value of Z",
        ),
        (
            ["A -> W -> G", "A -> Y", "W <-> Y"],
            ["A", "W"],
            "P(Y | do(A))",
            "Σ_{W} P(Y | A, W, G=1) P(W | A)",
        ),
        (["W -> X, Y, G", "X -> Y"], ["W"], "P(Y | do(X))", "Σ_{W} P(Y | W, X, G=1) P(W)"),
    ],
)
def test_textbook_formulas(brute, edges, external, query, estimand):
    result = check(edges, query, external=external)
    assert str(result.estimand) == estimand
    brute.certify(result, states=3)


@pytest.mark.parametrize(
    ("edges", "external", "query"),
    [
        (["X -> M -> Y", "X -> G <- Y"], ["M", "Y"], "P(M, Y | do(X))"),
        (["A -> B -> C", "A -> G <- C"], ["A", "B"], "P(A, B | C)"),
        (["A -> B -> C -> D", "A -> G <- D"], ["A", "B", "C"], "P(A | D)"),
    ],
)
def test_goes_past_do_calculus(brute, edges, external, query):
    result = check(edges, query, external=external)
    assert result.verdict == "recoverable"
    brute.certify(result, states=3)


def test_theorem_1_is_no_proof_with_external_data(brute):
    edges = ["A -> W -> G", "A -> Y", "W <-> Y"]
    result = check(edges, "P(Y | do(A))")
    assert (result.verdict, result.witness) == ("not_recoverable", ["Y", "W<->Y", "W", "G"])
    brute.certify(result)
    assert check(edges, "P(Y | A)", external=["A", "W"]).verdict == "recoverable"


def test_colliders_whose_descendants_merge(brute):
    result = check(["Y -> C <- F -> D <- H -> G", "C, D -> M -> Z"], "P(Y | Z)")
    assert "colliders in parentheses" in result.reason
    brute.certify(result)


def test_the_cure_is_a_smallest_set_that_works(brute):
    def recoverable(graph, extra, query):
        richer = graph.copy()
        richer.add_nodes_from(extra, external=True)
        return cg.check_recoverability(richer, query).verdict == "recoverable"

    sizes = Counter()
    for seed in range(70):
        graph, query = brute.random_case(seed, (3, 5))
        result = cg.check_recoverability(graph, query)
        if result.verdict == "recoverable":
            continue
        measured = [node for node in graph if node.startswith("V")]
        if result.cure is None:
            assert not recoverable(graph, measured, query)
            continue
        sizes[size := len(result.cure.variables)] += 1
        assert result.cure.smallest
        assert recoverable(graph, result.cure.variables, query)
        assert not any(
            recoverable(graph, fewer, query) for fewer in combinations(measured, size - 1)
        )
    assert sizes[1] and sizes[2]


def test_advice_offers_a_condition_but_never_hindsight():
    assert "ask for P(Y | do(X), W)" in check(["W -> Y, G", "X -> Y"], "P(Y | do(X))").advice[1]
    idle = ["S[t] -> A[t], R[t], S[t+1]", "A[t] -> A[t+1]", "U -> S[t]", "R[T] -> G"]
    advice = check(idle, "P(A[2] | S[2])", horizon=3).advice
    assert advice[0] == "To recover it, measure R[3] in the whole population."
    assert not any("R[3])" in line or "S[3]" in line for line in advice)


def test_long_horizons():
    query = "P(R[T] | do(A[500]), S[500])"
    adjusted = check(IG1, query, horizon=1_000)
    assert (
        str(adjusted.estimand)
        == "Σ_{A[499]} P(R[1000] | A[499], S[500], A[500]) P(A[499] | S[500])"
    )
    reweighted = check([*IG1, "R[T] -> G"], query, horizon=1_000, external="R[T]")
    assert reweighted.label == "recoverable by reweighting"
    every = ", ".join(f"A[{t}]" for t in range(1, 301))
    assert str(check(MDP, f"P(R[T] | do({every}))", horizon=300).estimand).count("P(") == 301


@pytest.mark.parametrize("external", [[], ["A"]])
def test_a_counterexample_at_any_horizon(brute, external):
    brute.certify(check([*MDP, "R[T] -> G"], "P(A[1] | S[1])", horizon=5, external=external))
    long = check([*MDP, "R[T] -> G"], "P(A[1] | S[1])", horizon=300, external=external)
    _, one, two = long.models.disagreement()
    assert abs(one - two) > 1e-3


@pytest.mark.parametrize("horizon", [2, 40])
def test_verification_rejects_models_whose_data_differ(horizon):
    models = check([*MDP, "R[T] -> G"], "P(A[1] | S[1])", horizon=horizon).models
    one, two = models.twins
    axes, values = two[node := models.diagram.number["S[2]"]]
    wrong = two | {node: Table(axes, values + np.array([[1e-6], [-1e-6]]))}
    assert counterexamples.verified(models.diagram, models.question, (one, two))
    assert not counterexamples.verified(models.diagram, models.question, (one, wrong))
    assert not counterexamples.verified(models.diagram, models.question, (one, one))


HIDDEN_BY_SELECTION = ["A, B -> G", "C -> X -> Y", "B <-> A <-> C <-> Y", "B <-> X <-> G"]


@pytest.mark.parametrize(
    ("edges", "query"),
    [
        (HIDDEN_BY_SELECTION, "P(Y | do(X))"),
        # The hedge's root is a condition, and only a collider ties it to the outcome.
        (["X -> Z", "X <-> Z", "Y -> C <- W -> Z"], "P(Y | do(X), Z, C)"),
        (["V -> X -> M -> W -> Y", "X <-> V <-> M"], "P(Y | do(X))"),
        (["X -> U -> Y", "X <-> U"], "P(Y | do(X))"),
    ],
)
def test_every_hedge_has_its_two_models(brute, edges, query):
    result = check(edges, query)
    assert result._finding.ground.name in ("HEDGE", "TILTED_COMPONENT")
    brute.certify(result)


def test_a_hedge_far_from_the_outcome():
    result = check([*IG1, "A[3] <-> S[4]"], "P(R[T] | do(A[3]))", horizon=200)
    _, one, two = result.models.disagreement()
    assert abs(one - two) > 0.01


def test_a_failed_search_is_no_proof():
    diagram = Diagram.of(build_graph(["X -> Y -> R"], missing={"Y": "R"})).limited(3_000)
    assert deciding.decide(diagram, diagram.question(Query(("Y",)))).verdict == "unknown"


def test_a_search_that_runs_out_says_unknown():
    graph = build_graph(["X -> M -> Y", "X <-> Y"])
    diagram = Diagram.of(graph).limited(40)
    assert deciding.decide(diagram, diagram.question(Query(("Y",), ("X",)))).verdict == "unknown"


def test_any_networkx_graph_will_do(brute):
    graph = nx.DiGraph([(0, 1), (0, 2), (1, 2), (2, 3)])
    assert str(cg.check_recoverability(graph, "P(2 | do(1))").estimand) == "Σ_{0} P(2 | 0, 1) P(0)"
    graph.nodes[3]["selection"] = True
    result = cg.check_recoverability(graph, "P(2 | do(1))")
    assert result.witness == [2, 3]
    brute.certify(result)


def test_names_stay_text_in_latex_and_html():
    result = cg.check_recoverability(nx.DiGraph([("<b>_%", "Y[2]")]), 'P(Y[2] | do("<b>_%"))')
    assert result.estimand.latex() == r"P(Y_{2} \mid \text{<b>\_\%})"
    assert "<b>" not in result._repr_html_()


def test_misuse_is_explained():
    with pytest.raises(cg.InputError, match="latent"):
        check(["U -> Y"], "P(Y | U)")
    with pytest.raises(cg.InputError, match="selection node"):
        check(["Y -> G"], "P(Y | G)")
    with pytest.raises(cg.InputError, match="no counterexample"):
        check(["X -> Y"], "P(Y | X)").counterexample()
    with pytest.raises(cg.InputError, match="no formula"):
        check(["Y -> G"], "P(Y)").estimate(None)
