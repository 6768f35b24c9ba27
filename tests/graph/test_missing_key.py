import pytest

import causalgcrl as cg
from causalgcrl.graph import build_graph

DROPOUT = ["S[t] -> S[t+1], C[t]", "S[T] -> Y", "W -> R"]


def indicators(graph):
    return {node: indicator for node, indicator in graph.nodes(data="missing") if indicator}


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ({"Y": "R", "W": "R"}, {"Y": "R", "W": "R"}),
        ({"S[t]": "C[t]"}, {"S[1]": "C[1]", "S[2]": "C[2]"}),
        ({"S": "C"}, {"S[1]": "C[1]", "S[2]": "C[2]"}),
        ({"S[t+1]": "C[t]"}, {"S[2]": "C[1]"}),
        ({"S[t]": "C[t-1]"}, {"S[2]": "C[1]"}),
        ({"S": "R"}, {"S[1]": "R", "S[2]": "R"}),
        ({"Y": "C[T]", "S[T]": "C[1]"}, {"Y": "C[2]", "S[2]": "C[1]"}),
    ],
)
def test_each_variable_gets_its_indicator(missing, expected):
    assert indicators(build_graph(DROPOUT, horizon=2, missing=missing)) == expected


@pytest.mark.parametrize(
    "entry", ["{X: R, Y: R}", "\n  X, Y: R", "\n  - X: R\n  - Y: R", "\n  X: R\n  Y: R"]
)
def test_every_way_to_write_it_in_yaml(write, entry):
    graph = cg.read_graph(write(f"edges:\n- X -> Y, R\nmissing: {entry}"))
    assert indicators(graph) == {"X": "R", "Y": "R"}


def test_another_horizon_keeps_the_indicators(write):
    path = write("horizon: 2\nedges:\n- S[t] -> C[t]\nmissing:\n  S[t]: C[t]")
    assert indicators(cg.read_graph(path, horizon=4))["S[4]"] == "C[4]"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("[Y]", "needs its indicator"),
        ("Y", "needs its indicator"),
        ("{Y: }", "needs one indicator"),
        ("{Y: [R, W]}", "needs one indicator"),
        ("{Y: seen}", "'seen' is in no edge"),
        ("{Z: R}", "'Z' is in no edge"),
        ("{Y: Y}", "its own indicator"),
        ("{Y: C}", r"as in C\[T\]"),
        ("{Y: R, R: W}", "is itself missing"),
        ('{S: C, "S[1]": R}', "two indicators"),
        ("{Y: R}\nlatent: R", "both latent and missing"),
        ("{Y: R}\nselection: Y", "both selection and missing"),
    ],
)
def test_marks_that_no_table_could_follow_are_refused(write, entry, message):
    text = f"missing: {entry}\nhorizon: 2\nedges:\n- " + "\n- ".join(DROPOUT)
    with pytest.raises(cg.InputError, match=f"line 1: .*{message}"):
        cg.read_graph(write(text))
