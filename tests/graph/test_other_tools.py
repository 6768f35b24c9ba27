"""Graphs written for Graphviz, dagitty, pgmpy, DoWhy and y0 mean here what they mean there."""

import shutil
import subprocess
from copy import deepcopy

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy import Rational

import causalgcrl as cg
from causalgcrl.graph import as_graph, build_graph

CONFOUNDED = {("U", "X"), ("U", "Y"), ("X", "Y")}


def latent(graph):
    return {node for node, on in graph.nodes(data="latent") if on}


@pytest.mark.parametrize(
    "text",
    [
        "digraph { U [latent=true]; U -> X, Y; X -> Y }",
        "digraph { U [latent=true]; U, X -> Y; U -> X }",
        "digraph { U [latent=true]; U -> subgraph both { X Y }; X -> Y }",
        "digraph { U [latent=1] subgraph s { X } U -> subgraph s { Y } X -> Y }",
        "digraph { U [latent=1] U -> { X -> Y } }",
        "digraph { { node [latent=yes] U } U -> X -> Y; U -> Y }",
        'digraph { U [observed="no"] U -> {X, Y} X -> Y Y -> U [style="dashed, invis"] }',
        'digraph { U [label="Unobserved Confounders"]; U -> X -> Y; U -> Y }',
        "digraph { U [latent=1] pad [style=invis] pad -> X [style=invisible] U -> {X -> Y} }",
        "strict digraph { U [latent=1] U -> X, Y Y -> X Y -> X [dir=back] }",
        'digraph { U [latent=1] "U" -> "" + "X", <Y> X:port:n -> Y }',
        "digraph { U [latent] X <- U -> Y X -> Y }",
        "dag { U [u] U -> { X -> Y } }",
        'dag { U [l, pos="1,2"];; U -> {X Y}; X -> Y [style=invis] }',
        "U [unobserved] # a comment\nX <- U -> Y; X → Y",
        "X E\nY O\nU U\n\nX Y\nU X Y\n",
        "X E @0.1,-2\nY O @1,1\nU U @0,0\n\n0 1 0\n0 0 0\n1 1 0",
        'graph[directed 1node[id 1label "U" latent 1]node[id 2 label "X"]node[id 3 label "Y"]'
        "edge[source 1target 2]edge[source 1 target 3]edge[source 2 target 3]]",
        "\n    edges:\n      - U -> X, Y\n      - X -> Y\n    latent: U\n",
        '{"edges": ["U -> X, Y", "X -> Y"], "latent": ["U"]}',
    ],
)
def test_every_way_to_write_a_hidden_confounder(text, write):
    for graph in cg.read_graph(text), cg.read_graph(write(text, "graph.txt")):
        assert (set(graph), set(graph.edges), latent(graph)) == (set("UXY"), CONFOUNDED, {"U"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag { X <- blood-pressure -> Y }", "double quotes"),
        ("digraph { X -> dose-2 }", "double quotes"),
        ("digraph { X -> “blood pressure” }", "double quotes"),
        ("X <- blood pressure -> Y", "a line of its own"),
        ("dag { U -> X, Y }", "without commas"),
        ("digrph { X -> Y }", "Begin with dag"),
        ("from,to\nU,X\nU,Y\nX,Y\n", "as a graph"),
        ("U X\nU Y\nX Y\n", "as a graph"),
        ("X E\nY O\n\nX Z", "'Z' is not among"),
        ("graph TD\n  X --> Y", "cannot read"),
        ("dag { X <- U [latent] }", "marks nothing"),
        ("digraph { {U V} [latent=true] U -> X }", "marks nothing"),
        ("dag { U [latent=false] U -> X }", "dagitty takes"),
        ("digraph { U [latent=maybe] U -> X }", "true or false"),
        ("digraph { U [latent=true, observed=yes] U -> X }", "both as latent and not"),
        ("digraph { U [style=invis] U -> X, Y }", "invisible"),
        ("digraph { X -> Y [dir=bakc] }", "Did you mean 'back'"),
        ("digraph { node [shape=box] a.b -> c }", "a word of DOT"),
        ("graph [ directed 1 node [ id 1 ] ] graph [ directed 1 ]", "second graph"),
        ("horizon: 3\nedges:\n- A[t] -> R[t]\n- r[T] -> G", "line 4: 'r' and 'R' differ only"),
        ("edges:\n- X -> blood pressure\n- BloodPressure -> Y", "case or spacing"),
        ('digraph { "X " -> Y; U -> X }', "case or spacing"),
        ("dag { U [latent] u -> {X Y} }", "case or spacing"),
    ],
)
def test_text_that_would_be_misread_is_refused(text, message):
    with pytest.raises(cg.InputError, match=message):
        cg.read_graph(text)


@pytest.mark.parametrize("text", ["nodes: [x, X]\nedges:\n- x -> X", "dag { x X x -> X }"])
def test_names_in_two_cases_can_be_declared(text):
    assert list(cg.read_graph(text).edges) == [("x", "X")]


def test_names_are_kept_whole():
    assert set(cg.read_graph("digraph { 2nd -> cd4.count }")) == {"2nd", "cd4.count"}
    old = cg.read_graph("heart rate 1\nbody%20mass 1\n\nheart rate body%20mass")
    assert list(old.edges) == [("heart rate", "body mass")]


def test_opposite_edges_of_the_old_form_are_a_hidden_cause():
    assert latent(cg.read_graph("X E\nY O\n\nX Y\nY X")) == {"X<->Y"}


def test_short_marks():
    graph = cg.read_graph("dag { x [e] y [o] g [s] x -> y -> g }")
    assert (graph.graph["queries"], graph.nodes["g"]) == (["P(y | do(x))"], {"selection": True})


def test_a_dashed_node_is_measured_and_noted():
    assert "dashed" in cg.read_graph("digraph { U [style=dashed] U -> X }").graph["notes"][0]


def test_coefficients_and_noise_in_dagitty():
    text = "dag { U -> X [beta=0.5] U -> Y [beta=0.8] X -> Y [beta=-.2] Y [eps=2] }"
    model = cg.LinearSEM(cg.read_graph(text))
    assert (model.slope("Y", "X"), model.noise("Y")) == (Rational(12, 100), 2)


def marked(**attributes):
    graph = nx.DiGraph(sorted(CONFOUNDED))
    graph.nodes["U"].update(attributes)
    return graph


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"latent": "True"}, {"U"}),
        ({"Latent": 1}, {"U"}),
        ({"observed": '"no"'}, {"U"}),
        ({"observed": False}, {"U"}),
        ({"hidden": True}, {"U"}),
        ({"roles": {"latents"}}, {"U"}),
        ({"latent": "false"}, set()),
        ({"latent": "0"}, set()),
        ({"latent": float("nan")}, set()),
        ({"observed": "yes"}, set()),
    ],
)
def test_marks_in_memory(attributes, expected):
    graph = marked(**attributes)
    before = deepcopy(graph)
    plain = as_graph(graph)
    assert (latent(plain), set(plain.edges)) == (expected, CONFOUNDED)
    assert as_graph(plain) is plain
    assert repr(graph.nodes.data()) == repr(before.nodes.data())


def test_edges_in_memory():
    edges = [("X", "Y", {"dir": "both"}), ("Y", "X", {"dir": "back", "beta": 2})]
    graph = as_graph(nx.MultiDiGraph([*edges, ("Y", "Z", {"style": "invis"})]))
    assert set(graph.edges) == set(build_graph(["X -> Y", "X <-> Y"]).edges)
    assert graph.edges["X", "Y"]["coefficient"] == 2


def test_an_indicator_in_memory_must_be_a_node():
    with pytest.raises(cg.InputError, match="is not a node"):
        as_graph(marked(missing="R"))


def test_pgmpy_graphs():
    from pgmpy.base import ADMG, DAG, PDAG

    graph = as_graph(DAG(sorted(CONFOUNDED), latents={"U"}, exposures={"X"}, outcomes={"Y"}))
    assert (latent(graph), graph.graph["queries"]) == ({"U"}, ["P(Y | do(X))"])
    mixed = ADMG(directed_ebunch=[("X", "M")], bidirected_ebunch=[("M", "Y")])
    assert cg.open_path(mixed, "X", "Y", "M") == ["X", "M", "M<->Y", "Y"]
    with pytest.raises(cg.InputError, match="undirected"):
        as_graph(PDAG(undirected_ebunch=[("X", "Y")]))


def test_y0_graphs():
    mixed = pytest.importorskip("y0.graph").NxMixedGraph.from_str_edges(
        directed=[("X", "Y")], undirected=[("X", "Y")]
    )
    assert set(as_graph(mixed).edges) == set(build_graph(["X -> Y", "X <-> Y"]).edges)
    assert latent(as_graph(mixed.to_latent_variable_dag())) == {"u_0"}


def test_dowhy_graphs():
    kind = pytest.importorskip("dowhy.causal_graph").CausalGraph
    graph = as_graph(kind("X", "Y", marked(), observed_node_names=["X", "Y"]))
    assert (latent(graph), graph.graph["queries"]) == ({"U"}, ["P(Y | do(X))"])


def end(letters):
    """One end of an arrow. Ends draw on different letters, so that there is no cycle."""
    names = st.sampled_from([form.format(x) for x in letters for form in ("{}", '"{}"', "{}:n")])
    nodes = st.lists(names, min_size=1, max_size=3).map(", ".join)
    opening = st.sampled_from(["{", "subgraph {", f"subgraph s{letters} {{", "{ node [latent=1]"])
    return nodes | st.builds("{} {} }}".format, opening, nodes)


@pytest.mark.skipif(not shutil.which("gvpr"), reason="Graphviz is absent")
@given(
    st.lists(st.tuples(end("ab"), end("cd"), end("ef")).map(" -> ".join), min_size=1, max_size=3)
)
def test_graphviz_reads_the_same_graph(statements):
    text = "digraph { node [latent=0] " + "\n".join(statements) + " }"
    program = 'E { print(tail.name, head.name) } N [latent == "1"] { print(name) }'
    lines = subprocess.check_output(["gvpr", program], input=text, text=True).split()
    graph = cg.read_graph(text)
    assert {tail + head for tail, head in graph.edges} | latent(graph) == set(lines)
