import pickle
from contextlib import suppress

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalgcrl as cg
from causalgcrl.graph import Query, build_graph, parse_queries, parse_query
from causalgcrl.graph.reading import files as reading

OVER_TIME = """\
horizon: 3
edges:
  - S[t] -> A[t]: beta[t]
  - A[t] -> S[t+1]: 0.10
  - A[1] -> S[2]: -1
  - U -> S[t]              # one node for all steps
  - S[T] -> G
latent: [U]
selection: G
external: ["S[1]"]
noise:
  S[t]: sigma[t]
queries:
  - P(S[T] | do(A[2]), S[2])
"""


def flagged(graph, flag):
    return {node for node, on in graph.nodes(data=flag) if on}


def test_unrolls_over_time(write):
    graph = cg.read_graph(write(OVER_TIME))
    assert {(a, b): c for a, b, c in graph.edges(data="coefficient")} == {
        **{(f"S[{t}]", f"A[{t}]"): f"beta[{t}]" for t in (1, 2, 3)},
        **{("U", f"S[{t}]"): None for t in (1, 2, 3)},
        ("A[1]", "S[2]"): "-1",
        ("A[2]", "S[3]"): "0.10",
        ("S[3]", "G"): None,
    }
    assert [flagged(graph, f) for f in ("latent", "selection", "external")] == [
        {"U"},
        {"G"},
        {"S[1]"},
    ]
    assert graph.nodes["S[2]"]["noise"] == "sigma[2]"
    assert (
        pickle.loads(pickle.dumps(graph))
        .edges["A[2]", "S[3]"]["coefficient"]
        .place.endswith("line 4")
    )
    assert list(cg.read_graph(write(OVER_TIME), horizon=5).predecessors("G")) == ["S[5]"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(write, encoding, newline):
    text = "edges:\n  - âge -> Y\n".replace("\n", newline)
    assert list(cg.read_graph(write(text.encode(encoding))).edges) == [("âge", "Y")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "edges:\n- X -> Y -> Z"),
        ("a.YML", "Edges: [X->Y, Z <- Y]"),
        ("a.yaml", "---\nedges: |\n  X → Y\n\n  Y --> Z\nlatent:\n"),
        ("a.yaml", "edges:\n  X -> Y: 1\n  Y -> Z:"),
        ("a.yaml", "edges:\n  - X -> Y:0.5\n  -\n  - [Y, Z]"),
        ("a.json", '{"edges": [["X", "Y"], ["Y", "Z"]]}'),
        ("a.txt", "# mine\nedges:\n- X -> Y -> Z"),
        ("a.dagitty", "dag {X -> Y -> Z}"),
        ("a.txt", "X -> Y\nZ <- Y"),
        ("a.dagitty", 'dag{ bb="0,0,1,1" X [pos="-1,2"] Y -> {Z}; X -> Y [pos="1,1"] }'),
        (
            "a.dot",
            'strict digraph "g" { rankdir=LR; node [shape=box]; /* c */ X:n -> "Y" -> Z // d\n}',
        ),
        ("a.gv", "digraph { subgraph cluster_0 { label=<<b>x</b>>; X -> Y } Z -> Y [dir=back] }"),
        ("a.dot", "digraph { X -> Y -> Z; X -> Z [style=invis]; {rank=same; X Z} }"),
        (
            "a.dot",
            "digraph { 0 [label=X] 1 [label=Y] 2 [label=Z]"
            " 0 -> 1 -> 2 [dir=both, arrowtail=none] }",
        ),
        ("a.gml", "\n".join(nx.generate_gml(nx.DiGraph(["XY", "YZ"])))),
        (
            "a.txt",
            'graph[directed 1 node[id "X"] node[id "Y"] node[id "Z"]'
            ' edge[source "X" target "Y"] edge[source "Y" target "Z"]]',
        ),
        (
            "a.bif",
            'variable X {} variable "Y" {} variable Z {} // variable W {\n'
            'probability (X) {} probability ("Y" "X") {} probability ( Z | Y ) {}',
        ),
    ],
)
def test_every_way_to_write_a_chain(write, name, text):
    graph = cg.read_graph(write(text, name))
    assert (set(graph), set(graph.edges)) == (set("XYZ"), {("X", "Y"), ("Y", "Z")})


def test_names_stay_text(write):
    graph = cg.read_graph(
        write('edges:\n- no -> on, N\n- N -> "a, b", blood pressure\nlatent: no, N')
    )
    assert set(graph) == {"no", "on", "N", "a, b", "blood pressure"}
    assert flagged(graph, "latent") == {"no", "N"}
    query = Query(("a, b",), ("on",), ("blood pressure",))
    assert parse_query(graph, str(query)) == query


def test_dagitty_marks(write):
    text = """dag { x [exposure] y [outcome] u [latent] s [selected] m [adjusted]
        x -> m <- y  u -> s  x <-> s }"""
    graph = cg.read_graph(write(text, "a.dagitty"))
    assert flagged(graph, "latent") == {"u", "s<->x"}
    assert flagged(graph, "selection") == {"s"}
    assert graph.graph["queries"] == ["P(y | do(x))"]
    assert "`adjusted` on m was not applied" in graph.graph["notes"][0]
    assert cg.d_separated(graph, "x", "y")
    assert not cg.d_separated(graph, "x", "y", "m")


def test_dowhy_marks_latent_nodes(write):
    graph = cg.read_graph(
        write('digraph { U [observed="no"]; X [observed="yes"]; U -> X }', "a.dot")
    )
    assert flagged(graph, "latent") == {"U"}


def test_an_edge_past_the_horizon_is_reported():
    graph = build_graph(["S[t] -> S[t+1]", "S[9] -> Y"], horizon=3)
    assert "was dropped" in graph.graph["notes"][0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "", "line 1: the file holds no graph"),
        ("a.yaml", "# nothing\n", "line 1"),
        ("a.yaml", "edges:\n- A -> B\n- B -> C -> A", "line 3: .*cycle: A -> B -> C -> A"),
        ("a.yaml", "edges:\n- A -> A", "line 2: .*cycle: A -> A"),
        ("a.yaml", "edges:\n- A -- B", "line 2: .*undirected"),
        ("a.yaml", "edges:\n- A B", "line 2: .*no arrow"),
        ("a.yaml", "edges:\n- A ->", "line 2: a name is missing"),
        ("a.yaml", "edges:\n  A -> B\n  B -> C", "line 2: these lines run together"),
        ("a.yaml", "horizon: 2\nedges:\n- A[t] B[t] -> C", "line 3: cannot read the name"),
        ("a.yaml", "horizon: 2\nedges:\n- A[s] -> C", "line 3: cannot read the name"),
        ("a.yaml", "horizon: 2\nedges:\n- A[t] -> C\n- A -> D", "line 4: A has a step elsewhere"),
        ("a.yaml", "edges:\n- A[t] -> B", "line 2: .*no horizon"),
        ("a.yaml", "horizon: 0\nedges:\n- A[t] -> B", "line 1: the horizon must be"),
        ("a.yaml", "horizon: 1000000\nedges:\n- A[t] -> B", "line 1: .*200,000"),
        (
            "a.yaml",
            "horizon: 200000\nedges:\n- A[t], B[t], C[t] -> D[t], E[t], F[t]",
            "limit of 1,000,000 nodes",
        ),
        (
            "a.yaml",
            "horizon: 2\nedges:\n- R[t] -> Q\n- R[7] -> G\nselection: G",
            "line 5: no edge into G",
        ),
        ("a.yaml", "edges:\n- A -> G\nselection:", "line 3: selection is blank"),
        ("a.yaml", "edges:\n- A -> B\nselecton: B", "line 3: unknown key .*'selection'"),
        ("a.yaml", "edges:\n- A -> Goal\nselection: Gaol", "line 3: .*Did you mean 'Goal'"),
        ("a.yaml", "edges:\n- A -> B\nlatent: A\nexternal: A", "line 4: A is marked both"),
        ("a.yaml", "edges:\n- A -> B\nedges:\n- B -> C", "line 3: 'edges' is given twice"),
        ("a.yaml", "edges:\n- A -> B\nroles: {stat: A}", "line 3: .*Did you mean 'state'"),
        ("a.yaml", "edges:\n- A[1] -> B\nexternal: [A[1]]", "line 3: .*in quotes"),
        ("a.yaml", 'edges:\n- "A\\e[31m -> B"', "line 2"),
        ("a.yaml", "edges: " + "[" * 5_000, "nested"),
        (
            "a.yaml",
            "nodes: &a [x, x]\nlatent: &b [*a, *a]\nexternal: [*b, *b]",
            "line 3: cannot use",
        ),
        ("a.yaml", b"\x89PNG\r\n\x1a\n\x00\x00\x81\x8d\x90", "a.yaml"),
        ("a.dagitty", "dag {\nA -- B }", "line 2: .*undirected"),
        ("a.dagitty", "pdag { A -> B }", "line 1: a pdag is a class"),
        ("a.dagitty", "dag {\nA [latnet] }", "line 2: .*Did you mean 'latent'"),
        ("a.dagitty", "dag {\nA -> B\n", "line 2: cannot read"),
        ("a.dagitty", "dag { A -> B }\nC -> D", "line 2: .*closing }"),
        ("a.dagitty", "{" * 3_000 + "}" * 3_000, "nested"),
        ("a.dot", "graph { A -- B }", "line 1: .*undirected"),
        ("a.gml", "graph [ node [ id 1 ] ]", "line 1: the graph is undirected"),
        (
            "a.gml",
            "graph [ directed 1 node [ id 1 ]\nedge [ source 1 target 2 ] ]",
            "line 2: .*no node's id",
        ),
        ("a.gml", "graph [ directed 1 node [ id 1 ]", "cut short"),
        ("a.bif", "variable A {}\nprobability ( A | B ) {}", "line 2: 'B' is not a declared"),
        ("a.bif", "variable A {}\nvariable B {}\nprobability ( A ) {}", "line 2: .*cut short"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_name_the_file_the_line_and_the_cure(write, name, text, message):
    with pytest.raises(cg.InputError, match=message) as error:
        cg.read_graph(write(text, name))
    assert name in str(error.value)


def test_a_huge_file_is_refused(write):
    with pytest.raises(cg.InputError, match="limit"):
        cg.read_graph(write(b"#" * (reading.MAX_BYTES + 1)))


def test_queries():
    graph = build_graph(["S[t] -> A[t] -> S[t+1]"], horizon=3)
    expected = Query(("S[3]",), ("A[1]", "A[2]"), ("S[1]",))
    assert parse_query(graph, "P(S[T] | do(A[1], A[T-1]), S[1])") == expected
    assert parse_query(graph, " p( S[3]|S[1] , DO(A[1]),do (A[2]) ) ") == expected
    assert list(map(str, parse_queries(graph, "P(S[t+1] | A[t])"))) == [
        "P(S[2] | A[1])",
        "P(S[3] | A[2])",
    ]
    for text, message in {
        "S[1] | A[1]": "Write it as",
        "P(S[1] | do(A[1])": "not closed",
        "P(S[1] | S[1])": "twice",
        "P(S[9])": "Steps run from 1 to 3",
        "P(S[2] | do(A[1]=1))": "leave the values out",
        "P(S[t])": "Replace t",
        "P(S[1] | )": "missing",
    }.items():
        with pytest.raises(cg.InputError, match=message):
            parse_query(graph, text)


def soup(*words):
    return st.lists(
        st.sampled_from([*words, *' \n"[]{}(),:;|=#', "A", "B[t]", "1"]), max_size=14
    ).map("".join)


@pytest.mark.parametrize(
    ("suffix", "texts"),
    [
        (
            "yaml",
            soup(
                "edges:",
                "\n- ",
                "->",
                "<->",
                "\nlatent: ",
                "\nroles: ",
                "\nnoise: ",
                "&a",
                "*a",
                "? ",
            ),
        ),
        (
            "dot",
            soup("dag", "digraph", "subgraph", "node", "->", "<-", "--", "latent", "label", "<"),
        ),
        (
            "gml",
            soup("graph [ directed 1 ", "node ", "edge ", "id ", "label ", "source ", "target "),
        ),
        ("bif", soup("variable ", "probability", "variable A {", "probability (A", ") {", "/*")),
    ],
)
def test_any_text_gives_a_graph_or_a_located_error(tmp_path, suffix, texts):
    path = tmp_path / f"fuzz.{suffix}"

    @settings(max_examples=200)
    @given(texts)
    def check(text):
        path.write_text(text)
        try:
            assert nx.is_directed_acyclic_graph(cg.read_graph(path, horizon=2))
        except cg.InputError as error:
            assert path.name in str(error)

    check()


@settings(max_examples=200)
@given(soup("do(", "B[T]", "B[t+1]"))
def test_any_query_parses_or_is_refused(text):
    graph = build_graph(["A -> B[t]"], horizon=2)
    with suppress(cg.InputError):
        assert all(set(q.variables) <= set(graph) for q in parse_queries(graph, f"P({text})"))
