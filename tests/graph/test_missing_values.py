import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import causalgcrl as cg
from causalgcrl.graph import build_graph, check_graph, draw_graph
from causalgcrl.graph.refuting import counterexamples
from causalgcrl.graph.refuting.contraction import Table

DROPOUT = ["S[t] -> A[t]", "S[t], A[t] -> S[t+1]", "C[t] -> C[t+1]"]


def check(edges, query, hidden="XY", **keys):
    missing = {name: f"R{name}" for name in hidden}
    nodes = [*missing, *missing.values()]
    return cg.check_recoverability(build_graph(edges, nodes=nodes, missing=missing, **keys), query)


def dropout(more, horizon):
    latent = ["U"] * any("U" in edge for edge in more)
    missing = {"S[t]": "C[t]", "A[t]": "C[t]"}
    return build_graph([*DROPOUT, *more], horizon=horizon, latent=latent, missing=missing)


@pytest.mark.parametrize("unusual", [False, True])
def test_every_certificate_survives_brute_force(brute, unusual):
    verdicts = Counter()
    for seed in range(1, 46):
        result = cg.check_recoverability(*brute.random_missing_case(seed, (3, 4), unusual=unusual))
        if result.verdict != "unknown":
            brute.certify(result, seed, states=2 + seed % 2)
        verdicts[result.verdict] += 1
        assert json.dumps(result.to_dict())
    assert min(verdicts["recoverable"], verdicts["not_recoverable"]) > 10
    assert verdicts["unknown"] < 3


def test_agrees_with_dosearch(shared):
    for line in (shared / "cases" / "missingness.jsonl").read_text().splitlines()[::8]:
        case = json.loads(line)
        for query, identified in case["identified"].items():
            expected = "recoverable" if identified else "not_recoverable"
            assert check(case["edges"], query).verdict == expected, (case["edges"], query)


@pytest.mark.parametrize(
    ("edges", "hidden", "query", "estimand"),
    [
        (["X -> Y, RY"], "Y", "P(Y)", "Σ_{X} P(Y | X, RY=1) P(X)"),
        (["X -> Y, RX"], "X", "P(Y | X)", "P(Y | X, RX=1)"),
        (["W -> X, Y, RY", "X -> Y, RY"], "Y", "P(Y | do(X))", "Σ_{W} P(Y | W, X, RY=1) P(W)"),
    ],
)
def test_textbook_formulas(brute, edges, hidden, query, estimand):
    result = check(edges, query, hidden)
    assert str(result.estimand) == estimand
    brute.certify(result, states=3)


def test_variables_that_hide_each_other_are_reweighted(brute):
    crossed = ["X -> Y, RY", "Y -> RX"]
    result = check(crossed, "P(X, Y)")
    assert "/ [P(RX=1 | Y, RY=1)" in str(result.estimand)
    brute.certify(result, states=3)
    criss_cross = check([*crossed, "RX -> RY"], "P(X, Y)")
    assert criss_cross.verdict == "not_recoverable"
    brute.certify(criss_cross)


def test_a_variable_that_hides_itself(brute):
    result = check(["X -> Y -> RY"], "P(Y | do(X))", "Y")
    assert (result.verdict, result.witness) == ("not_recoverable", ["Y", "RY"])
    assert result.reason.startswith("Values are missing not at random")
    assert "followed up regardless of RY" in result.advice[0]
    brute.certify(result)
    richer = check(["X -> Y -> RY"], "P(Y | do(X))", "Y", external=list(result.cure.variables))
    brute.certify(richer)


def test_advice_names_a_hidden_cause_and_a_condition():
    assert "Measuring U in every row" in check(["U -> Y, RY"], "P(Y)", "Y", latent="U").advice[-1]
    assert "ask for P(Y | X)" in check(["X -> Y, RX, RY"], "P(Y)").advice[-1]


def test_verification_sees_the_rows_in_which_a_value_is_missing():
    models = check(["X -> Y -> RY"], "P(Y | X)", "Y").models
    one, two = models.twins
    axes, values = two[node := models.diagram.number["RY"]]
    shown = values[1] * 0.99  # The complete rows alone look the same.
    wrong = two | {node: Table(axes, np.stack([1 - shown, shown]))}
    assert not counterexamples.verified(models.diagram, models.question, (one, wrong))


AT_RANDOM = [
    ["S[t], A[t] -> C[t+1]"],
    ["S[t] -> C[t+1]", "U -> S[t]"],
    ["S[t] -> C[t+1]", "U -> C[t]"],
    ["S[t] <-> C[t+1]"],
]


@pytest.mark.parametrize("more", AT_RANDOM)
def test_dropout_at_random_has_a_formula_that_needs_no_returners(brute, more):
    for query in ("P(S[T])", "P(S[T] | do(A[1], A[2]))"):
        result = cg.check_recoverability(dropout(more, 3), query)
        assert "never return" not in result.reason
        brute.certify(result)
    long = dropout(more, 400)
    assert {result.verdict for result in check_graph(long, "P(S[T])")} == {"recoverable"}
    assert set(cg.recoverability_table(long)["verdict"]) == {"recoverable"}


@pytest.mark.parametrize("more", [["S[t] -> C[t]"], ["U -> S[t], C[t]"]])
def test_dropout_not_at_random_is_refuted_at_any_horizon(brute, more):
    brute.certify(cg.check_recoverability(dropout(more, 3), "P(S[T])"))
    long = dropout(more, 400)
    _, one, two = cg.check_recoverability(long, "P(S[T])").models.disagreement()
    assert abs(one - two) > 1e-4
    table = cg.recoverability_table(long)
    policy = table["query"].str.startswith("P(A")
    assert list(table["verdict"]) == list(np.where(policy, "recoverable", "not_recoverable"))


def test_a_formula_that_needs_returners_says_so():
    result = cg.check_recoverability(dropout(["S[1] -> C[1]"], 2), "P(S[2])")
    assert "needs rows with C[1] = 0 and C[2] = 1" in result.reason


def test_a_blank_is_allowed_only_where_its_indicator_is_0():
    result = check(["X -> Y, RY"], "P(Y)", "Y")
    rows = pd.DataFrame({"X": [0, 0, 0, 1], "Y": ["a", None, None, "b"], "RY": [1, 0, 0, 1]})
    assert list(result.estimate(rows)["probability"]) == [0.75, 0.25]
    with pytest.raises(cg.InputError, match="row 1: Y needs a value"):
        result.estimate(rows.assign(RY=[1, 1, 0, 1]))
    with pytest.raises(cg.InputError, match="must be 0 or 1"):
        result.estimate(rows.assign(RY=[1, 2, 2, 1]))


def test_the_command_bounds_what_it_cannot_recover(run, write):
    graph = write("edges:\n- Y -> seen\nmissing: {Y: seen}\nqueries: P(Y)")
    rows = write("Y,seen\n" + "1,1\n" * 30 + "0,1\n" * 50 + ",0\n" * 20, "rows.csv")

    def bounds(*options):
        output = run("check-recoverability", graph, "--data", rows, "--format", "json", *options)
        [result] = json.loads(output.stdout)["results"]
        return result["bounds"][1]["low"], result["bounds"][1]["high"]

    assert bounds() == pytest.approx((0.3, 0.5))
    low, high = bounds("--gamma", 1.1)
    assert 0.3 < low < 30 / 80 < high < 0.5
    text = run("check-recoverability", graph, "--data", rows).stdout
    assert "Sometimes missing: Y (seen if seen = 1)." in text
    assert "0.3000 0.5000" in text


def test_a_drawing_joins_each_variable_to_its_indicator():
    figure = draw_graph(dropout(["S[t] -> C[t]"], 3))
    assert sum(patch.get_linestyle() == ":" for patch in figure.axes[0].patches) == 6
    assert {"indicator", "hides"} <= {text.get_text() for text in figure.legends[0].texts}
