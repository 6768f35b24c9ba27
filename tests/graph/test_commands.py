import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from matplotlib.colors import same_color
from matplotlib.patches import FancyArrowPatch

import causalgcrl as cg
from causalgcrl.graph import Query, draw_graph, example_path, open_path
from causalgcrl.graph.drawing import figure as drawing
from causalgcrl.graph.reading.examples import example_paths

FIGURE_3A = example_path("figure3a")


def test_the_table_folds_equal_steps(run):
    output = run("check-recoverability", FIGURE_3A, "--horizon", 50).stdout
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert lines[4:8] == [
        "P(A[t] | S[t]) 1-50 not recoverable",
        "P(R[t] | S[t], A[t]) 1-49 recoverable",
        "50 not recoverable",
        "P(S[t+1] | S[t], A[t]) 1-49 not recoverable",
    ]
    assert "R[50] -> G" in lines
    assert "To recover it, measure R[50] in the whole population." in lines


def test_json_and_strict(run):
    queries = ["--query", "P(R[1] | do(A[1]), S[1])", "--query", "P(R[T] | do(A[1]), S[1])"]
    outcome = run("check-recoverability", FIGURE_3A, *queries, "--format", "json", "--strict")
    good, bad = json.loads(outcome.stdout)["results"]
    assert outcome.exit_code == 1
    assert (good["verdict"], good["estimand"]) == ("recoverable", "P(R[1] | S[1], A[1], G=1)")
    assert (bad["verdict"], bad["witness"], bad["cure"]) == (
        "not_recoverable",
        ["R[2]", "G"],
        ["R[2]"],
    )
    assert run("check-recoverability", FIGURE_3A, *queries[:2], "--strict").exit_code == 0
    assert run("check-recoverability", FIGURE_3A).exit_code == 0


def test_a_long_table_has_evidence_for_each_run(run):
    outcome = run("check-recoverability", FIGURE_3A, "--horizon", 200, "--format", "json")
    results = json.loads(outcome.stdout)["results"]
    assert (len(results), sum(bool(result["reason"]) for result in results)) == (599, 4)


def test_a_bad_query_in_a_file_is_located(run, write):
    outcome = run("check-recoverability", write("edges:\n- Age -> Y\nqueries:\n- P(Y | do(Agee))"))
    assert outcome.exit_code == 2
    assert "graph.yaml, line 4" in outcome.stderr
    assert "Did you mean 'Age'" in outcome.stderr


def test_estimates_from_files(run, write):
    graph = write(
        "edges:\n- W -> X, Y, G\n- X -> Y\nselection: G\nexternal: W\nqueries: P(Y | do(X))"
    )
    data = write("W,X,Y\na,0,0\na,0,1\na,1,1\nb,0,0\n", "rows.csv")
    files = ["--data", data, "--external", write("W\na\nb\nb\nb\n", "census.csv")]
    [result] = json.loads(run("check-recoverability", graph, *files, "--format", "json").stdout)[
        "results"
    ]
    assert [row["probability"] for row in result["estimate"]] == [0.875, None, 0.125, None]
    assert "no selected row has W=b and X=1" in run("check-recoverability", graph, *files).stdout
    missing = run(
        "check-recoverability", graph, "--data", write("W,X\na,0\n", "few.csv"), *files[2:]
    )
    assert (missing.exit_code, "few.csv: no column named 'Y'" in missing.stderr) == (2, True)


def test_counterexamples_are_written_as_bif(run, brute, tmp_path):
    from pgmpy.readwrite import BIFReader

    source, query = example_path("figure4b_selected"), Query(("A[2]",), (), ("S[2]",))
    options = ["--query", query, "--counterexample", tmp_path, "--format", "json"]
    [result] = json.loads(run("check-recoverability", source, *options).stdout)["results"]
    files, graph = result["counterexample"]["files"], cg.read_graph(source)
    texts = [(tmp_path / name).read_text(encoding="utf-8") for name in files]
    models = [brute.model_of(BIFReader(string=text).get_model()) for text in texts]
    np.testing.assert_allclose(*(brute.data(graph, model)[0][1] for model in models))
    for model, printed in zip(models, result["counterexample"]["answers"], strict=True):
        assert np.isclose(brute.answer(model, query), printed).any()
    assert set(cg.read_graph(files[0]).edges) <= set(graph.edges)


def test_plot(run, tmp_path):
    assert run("check-recoverability", FIGURE_3A, "--plot", tmp_path / "a.PNG").exit_code == 0
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert run("check-recoverability", FIGURE_3A, "--plot", tmp_path / "a.docx").exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["a.PNG"]


def test_a_drawing_highlights_the_path_and_keeps_names_as_text(tmp_path):
    graph = nx.DiGraph([("$\\bad{$", "C"), ("B", "C"), ("B", "D"), ("C", "E")])
    figure = draw_graph(graph, open_path(graph, "$\\bad{$", "D", "E"), ["E"], title="$\\bad{$")
    arrows = [patch for patch in figure.axes[0].patches if isinstance(patch, FancyArrowPatch)]
    assert sorted(same_color(a.get_edgecolor(), drawing.PATH) for a in arrows) == [
        False,
        True,
        True,
        True,
    ]
    figure.savefig(tmp_path / "a.svg")
    assert len(draw_graph(cg.read_graph(FIGURE_3A, 500)).axes[0].texts) < 30
    with pytest.raises(cg.InputError, match="300 nodes"):
        draw_graph(nx.path_graph(400, nx.DiGraph))


def test_examples(run, tmp_path):
    listing = run("example").stdout
    for name, path in example_paths().items():
        assert name in listing
        assert run("check-recoverability", path).exit_code == 0
    assert run("example", "Figure3a").stdout == FIGURE_3A.read_text(encoding="utf-8")
    assert run("example", "figure7", "--out", tmp_path / "g.yaml").exit_code == 0
    assert (tmp_path / "g.yaml").read_bytes() == example_path("figure7").read_bytes()
    assert "Did you mean" in run("example", "figur7").stderr


def test_a_small_graph_loads_no_heavy_library():
    script = (
        "import sys; from causalgcrl.cli.main import main;"
        "main(['check-recoverability', sys.argv[1]], standalone_mode=False);"
        "heavy = {'pandas', 'numpy', 'matplotlib', 'pgmpy', 'lark'} & set(sys.modules);"
        "sys.exit(' '.join(heavy) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, FIGURE_3A], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
