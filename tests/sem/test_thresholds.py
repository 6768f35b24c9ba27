import numpy as np
import pytest

from causalgcrl import InputError, LinearSEM
from causalgcrl.graph import build_graph
from causalgcrl.sem import check_sem, trace_paths

EDGES = {"Z -> X": 0.5, "Z -> Y": 0.3, "X -> Y": 0.4, "Y -> G": 0.8, "X -> G": -0.3}


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("top quarter", lambda t: t["G"] > t["G"].quantile(0.75)),
        ("Top 25 % of Y", lambda t: t["Y"] > t["Y"].quantile(0.75)),
        ("bottom 0.9 of G", lambda t: t["G"] < t["G"].quantile(0.9)),
        ("Y > 1", lambda t: t["Y"] > 1),
        ("below -0.5", lambda t: t["G"] < -0.5),
    ],
)
def test_moments_are_those_of_the_rows_kept(benchmarks, rule, kept):
    graph = build_graph(EDGES, selection="G")
    rows = benchmarks("linear_fits").simulate(graph, 300_000, np.random.default_rng(0))
    rows, model = rows[kept(rows)], LinearSEM(graph).keep(rule)
    for x, y in ("XY", "YY", "ZG"):
        found = float(model.covariance(x, y, model.selection))
        assert found == pytest.approx(rows[x].cov(rows[y]), abs=0.015)
    given = ["Z", *model.selection]
    total = sum(path.product for path in trace_paths(model, "X", "Y", given))
    assert float(total) == pytest.approx(float(model.covariance("X", "Y", given)))


@pytest.mark.parametrize("standardized", [False, True])
def test_a_free_coefficient_can_be_set_before_or_after(standardized):
    model = LinearSEM(build_graph(EDGES | {"X -> Y": "b"}), standardized)
    before, after = model.subs({"b": 0.4}).keep("top half of G"), model.keep("top half of G")
    formula = after.slope("Y", "X", after.selection)
    expected = float(before.slope("Y", "X", before.selection))
    assert float(formula.subs("b", 0.4)) == pytest.approx(expected)


def test_the_file_can_hold_the_threshold():
    """The top half of Y loses 2/π of its variance, which X and the noise share equally."""
    text = "edges:\n- X -> Y -> G: 1\nselection: G\nkeep: top half of Y"
    whole, selected = check_sem(text, "P(Y | do(X))").results
    assert whole.bias.slope == 1
    assert float(selected.bias.slope) == pytest.approx((1 - 2 / np.pi) / (1 - 1 / np.pi))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("the best", "cannot read"),
        ("top 25%", "names no node"),
        ("top 25 of Y", "between 0% and 100%"),
        ("top 25% of W", "not a node"),
        ("X > 99", "no row"),
        ("Y > 1", "free coefficients"),
    ],
)
def test_bad_thresholds(sem, rule, message):
    with pytest.raises(InputError, match=message):
        sem(["X -> Y"]).keep(rule)


def test_a_threshold_in_a_graph_needs_a_selection_node():
    with pytest.raises(InputError, match="no node selects"):
        build_graph(["X -> Y"], keep="top half of Y")
