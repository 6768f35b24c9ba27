import random

import networkx as nx
import pytest

import causalgcrl as cg
from causalgcrl.graph import Result, build_graph, check_graph, example_path, parse_query
from causalgcrl.graph.diagram import Budget, Diagram
from causalgcrl.graph.refuting.nearby import Windows
from causalgcrl.graph.verdicts.deciding import Finding, Ground
from causalgcrl.graph.verdicts.sweep import Sweep, one_by_one
from causalgcrl.graph.verdicts.table import StepTable

MDP = ["S[t] -> A[t]", "S[t], A[t] -> R[t], S[t+1]"]


def random_process(seed, horizon, **keys):
    """Lags, hidden chains, hidden causes, hubs and one-off edges, with selection anywhere."""
    rng, order = random.Random(seed), ["H", "S", "A", "R"]
    pool = [f"{a}[t] -> {b}[t]" for i, a in enumerate(order) for b in order[i + 1 :]]
    pool += [f"{a}[t] -> {b}[t+{lag}]" for a in order for b in order for lag in (1, 1, 2)]
    pool += ["U -> S[t]", "U -> R[t]", "S[t] <-> A[t+1]", "A[t] <-> R[t]", "S[1] -> R[t]"]
    pool += ["A[t] -> R[T]", "S[2] -> A[T]", "A[3] -> S[5]"]
    edges = rng.sample(pool, rng.randint(2, 9))
    edges += [f"{rng.choice(order)}[{rng.choice([1, 3, horizon // 2, 'T', 'T', 't'])}] -> G"]
    nodes = ["U", *(f"{name}[t]" for name in order)]
    return build_graph(
        edges, horizon=horizon, nodes=nodes, latent=["U", "H"], selection="G", **keys
    )


def test_the_sweep_agrees_with_a_search_for_each_step():
    swept = 0
    for seed in range(150):
        graph = random_process(seed, 8 if seed % 3 else 45)
        diagram = Diagram.of(graph)
        table = StepTable(graph, diagram, later=False)
        sweep = Sweep(diagram.dag, diagram, table.places)
        if sweep.pays or len(graph) < 60:
            swept += 1
            assert sweep.separated(table.rows) == one_by_one(diagram.dag, diagram, table.rows), seed
    assert swept > 110


@pytest.mark.parametrize("later", [False, True])
def test_the_table_agrees_with_networkx(later):
    for seed in range(15):
        graph = random_process(seed, 5)
        table = cg.recoverability_table(graph, later=later)
        assert len(table) == (5 + 15 + 10 if later else 14)
        for text, verdict in zip(table["query"], table["verdict"], strict=True):
            query = parse_query(graph, text)
            separated = nx.is_d_separator(graph, set(query.outcome), {"G"}, set(query.given))
            assert verdict == ("recoverable" if separated else "not_recoverable")


@pytest.mark.parametrize("external", ["S[1]", "S[3]", "R[T]", "A", "S"])
def test_with_external_data_each_row_has_its_own_verdict(external):
    graph = build_graph([*MDP, "R[T] -> G"], horizon=4, selection="G", external=external)
    table = cg.recoverability_table(graph)
    assert list(table["verdict"]) == [
        cg.check_recoverability(graph, q).verdict for q in table["query"]
    ]
    assert "unknown" not in set(table["verdict"])


@pytest.mark.parametrize(
    ("more", "external"),
    [
        (["R[T] -> G"], "A"),
        (["R[T] -> G", "A[t] -> A[t+1]", "U -> S[t]"], "A"),
        (["R[1] -> G", "A[t] -> A[t+1]"], "A"),
        (["R[t] -> G"], "S"),
        (["R[1] -> G", "U -> S[t]"], "S"),
    ],
)
def test_external_data_at_every_step_leave_no_row_unknown(more, external):
    latent = ["U"] * ("U -> S[t]" in more)
    graph = build_graph([*MDP, *more], horizon=150, selection="G", external=external, latent=latent)
    results = check_graph(graph)
    assert "unknown" not in {result.verdict for result in results}
    for result in results[225:228]:
        assert result.estimand if result.verdict == "recoverable" else result.models


def test_models_from_a_window_hold_in_the_whole_graph(brute):
    for selected, step in (("R[T]", 2), ("R[1]", 6)):
        edges = [*MDP, "A[t] -> A[t+1]", f"{selected} -> G"]
        graph = build_graph(edges, horizon=6, selection="G", external="A")
        diagram = Diagram.of(graph)
        query = parse_query(graph, f"P(A[{step}] | S[{step}])")
        build = Windows(diagram).refutation(diagram.question(query), Budget())
        finding = Finding(Ground.TWINS, twins=build)
        brute.certify(Result(query, finding.verdict, graph, diagram, finding))


def test_a_long_table_is_swept():
    graph = build_graph(
        [*MDP, "A[t] -> A[t+1]", "U -> S[t]", "R[t] -> G"], horizon=3_000, selection="G"
    )
    diagram = Diagram.of(graph)
    assert Sweep(diagram.dag, diagram, StepTable(graph, diagram, later=False).places).pays
    assert set(cg.recoverability_table(graph)["verdict"]) == {"not_recoverable"}


def test_roles_and_plain_graphs():
    edges = ["x[t], y[t] -> dose[t] -> x[t+1]", "x[T] -> G"]
    graph = build_graph(
        edges, horizon=2, selection="G", roles={"state": ["x", "y"], "action": "dose"}
    )
    assert cg.recoverability_table(graph).to_numpy().tolist() == [
        [1, "P(dose[1] | x[1], y[1])", "not_recoverable"],
        [1, "P(x[2], y[2] | x[1], y[1], dose[1])", "not_recoverable"],
        [2, "P(dose[2] | x[2], y[2])", "recoverable"],
    ]
    assert len(cg.recoverability_table(nx.DiGraph([("S[0]", "A[0]"), ("A[0]", "R[0]")]))) == 2
    with pytest.raises(cg.InputError, match="roles"):
        cg.recoverability_table(build_graph(edges, horizon=2))
    with pytest.raises(cg.InputError, match="latent"):
        cg.recoverability_table(build_graph(MDP, horizon=2, latent="S"))


def labels(name, query, horizon=None):
    return [r.label for r in check_graph(cg.read_graph(example_path(name), horizon), query)]


YES, NO, ADJUSTED = "recoverable", "not recoverable", "recoverable by adjustment"
EFFECT = "P(R[T] | do(A[t]), S[t])"


def test_proposition_1():
    assert labels("figure3a", EFFECT) == [NO, NO]
    assert labels("figure3a", "P(R[t] | do(A[t]), S[t])") == [YES, NO]
    assert labels("figure3b", "P(R[t] | do(A[t]), S[t])") == [YES, YES]
    assert labels("figure3c", "P(R[t] | do(A[t]), S[t])") == [NO, NO]
    assert labels("figure3d", "P(R[t] | do(A[t]), S[t])") == [YES, YES]
    assert labels("figure3d", "P(A[t] | S[t])") == [NO, NO]


def test_lemma_2_needs_both_the_trait_and_the_habit():
    assert labels("figure1b", EFFECT, 5) == [YES, ADJUSTED, ADJUSTED, ADJUSTED, YES]
    assert labels("figure1a", EFFECT, 5) == [YES] * 5
    trait_only = build_graph([*MDP, "U -> S[t]"], horizon=5, latent="U")
    assert [result.label for result in check_graph(trait_only, EFFECT)] == [YES] * 5
    result = cg.check_recoverability(
        cg.read_graph(example_path("figure7")), "P(R[T] | do(A[4]), S[4])"
    )
    assert result.reason.startswith("Adjust for A[3].")
    for name in ("1a", "1b", "4a", "5a", "6", "7"):
        assert set(labels(f"figure{name}_selected", EFFECT)) == {NO}


def test_corollary_1_and_lemma_3():
    assert labels("figure4a_selected", "P(A[t] | S[t])") == [NO, NO, NO]
    assert labels("figure4b_selected", "P(A[t] | S[t])") == [YES, NO, YES]
    assert labels("figure5b_selected", "P(A[t] | S[t])") == [YES, YES, YES]
    assert labels("figure5a", EFFECT) == [YES, YES, YES]
