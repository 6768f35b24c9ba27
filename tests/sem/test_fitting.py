import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from causalgcrl import InputError, LinearSEM
from causalgcrl.graph import build_graph
from causalgcrl.sem import check_sem, decompose_bias, fit_sem

TRIANGLE = ["Z -> X, Y", "X -> Y"]


@pytest.fixture
def fits(benchmarks):
    return benchmarks("linear_fits")


@pytest.fixture
def table():
    z, u, v = np.random.default_rng(0).normal(size=(3, 2000))
    x = 3 + 0.8 * z + u
    return pd.DataFrame({"Z": z, "X": x, "Y": 0.5 * z - 0.3 * x + v * (1 + (z > 0))})


def covers(estimate, truth):
    """Within about three standard errors, so that a right answer hardly ever fails."""
    return abs(estimate.value - float(truth)) < 0.8 * (estimate.high - estimate.low)


def test_coefficients_and_errors_are_those_of_statsmodels(table):
    model = fit_sem(build_graph(TRIANGLE), table)
    peer = smf.ols("Y ~ X + Z", table).fit(cov_type="HC3")
    found = model.coefficients.loc["X -> Y"]
    assert [found["estimate"], found["error"]] == pytest.approx([peer.params["X"], peer.bse["X"]])
    assert model.graph.edges["Z", "Y"]["error"] == pytest.approx(peer.bse["Z"])
    assert isinstance(model, LinearSEM)
    assert float(model.effect("Y", "X")) == pytest.approx(peer.params["X"])


def test_a_saturated_model_gives_the_crude_slope_and_its_error(table):
    parts = decompose_bias(fit_sem(build_graph(TRIANGLE), table), "Y", "X").intervals
    crude = smf.ols("Y ~ X", table).fit(cov_type="HC3")
    assert parts["slope"] == pytest.approx([crude.params["X"], *crude.conf_int().loc["X"]], 0.01)
    assert covers(parts["back_door"], 0.5 * 0.8 / 1.64)
    assert parts["hindsight"] == (0, 0, 0)


def test_slopes_are_right_though_the_graph_omits_an_edge_between_covariates(table):
    table["W"] = table["Z"] + 0.3 * rng().permutation(table["Z"])
    table["Y"] += table["W"]
    model = fit_sem(build_graph(["Z, W -> X, Y", "X -> Y"]), table)
    assert float(model.slope("Y", "X")) == pytest.approx(smf.ols("Y ~ X", table).fit().params["X"])


def test_the_rows_can_contradict_a_graph_that_shows_no_bias(table):
    model = fit_sem(build_graph(["Z -> X -> Y"]), table)
    parts = decompose_bias(model, "Y", "X", "Z").intervals
    assert parts["bias"] == (0, 0, 0)
    assert parts["observed_slope"].high < parts["slope"].low


@pytest.mark.parametrize("hidden", [[], ["X <-> W", "Y -> W"]])
def test_units_and_order_change_nothing(table, hidden):
    table["W"] = table["Y"] + np.random.default_rng(1).normal(size=len(table))
    graph = build_graph(TRIANGLE + hidden)
    other = table.iloc[::-1, ::-1] * [1, 1e6, 1e-6, 1] + 100
    one, two = (fit_sem(graph, t).coefficients.loc["X -> Y"] for t in (table, other))
    assert list(two / 1e12) == pytest.approx(list(one), rel=1e-4)


def test_intervals_cover_the_truth_and_are_not_too_wide(fits):
    rates = fits.coverage(150, np.random.default_rng(0), "shared", noise="skewed")
    assert all(0.9 <= rate < 0.995 for rate in rates.values()), rates


def test_written_numbers_stay_and_shared_names_are_pooled(fits):
    rows = fits.simulate(build_graph({"A -> B": 0.5, "B -> C": 0, "A -> C": 2}), 4000, rng())
    model = fit_sem(build_graph({"A -> B": "b", "B -> C": "1 - 2*b", "A -> C": 2}), rows)
    assert list(model.coefficients.index) == ["b"]
    assert model.coefficients.loc["b", "estimate"] == pytest.approx(0.5, abs=0.03)
    assert model.graph.edges["A", "C"] == {"coefficient": 2, "error": 0}


def rng():
    return np.random.default_rng(0)


def test_a_hidden_confounder_with_an_instrument_gives_two_stage_least_squares(fits):
    truth = build_graph({"Z -> X": 1, "X -> Y": 0.5, "X <-> Y": -0.8})
    rows = fits.simulate(truth, 2000, rng())
    model = fit_sem(build_graph(["Z -> X -> Y", "X <-> Y"]), rows)
    z = rows["Z"] - rows["Z"].mean()
    ratio = (z @ rows["Y"]) / (z @ rows["X"])
    residual = rows["Y"] - ratio * rows["X"]
    error = np.linalg.norm(z * (residual - residual.mean())) / (z @ rows["X"])
    found = model.coefficients.loc["X -> Y"]
    assert [found["estimate"], found["error"]] == pytest.approx([ratio, error], rel=1e-3)
    assert np.isnan(model.coefficients.loc["X<->Y -> X", "error"])
    assert covers(decompose_bias(model, "Y", "X").intervals["back_door"], -0.8 / 2.8)


def test_a_latent_cause_of_every_state(fits):
    truth = fits.over_time("true", hidden=True)
    model = fit_sem(fits.over_time("shared", hidden=True), fits.simulate(truth, 2000, rng()))
    query = ("R[3]", "A[2]", "S[2]")
    found, expected = decompose_bias(model, *query), decompose_bias(LinearSEM(truth), *query)
    assert all(covers(found.intervals[p], getattr(expected, p)) for p in ("effect", "back_door"))


def test_long_and_wide_tables_agree(fits):
    graph = fits.over_time("shared")
    wide = fits.simulate(fits.over_time("true"), 50, rng())
    expected = fit_sem(graph, wide).coefficients
    wide.columns = [name.replace("[", "_").rstrip("]") for name in wide]
    long = pd.wide_to_long(wide.reset_index(names="id"), list("SAR"), "id", "visit", sep="_")
    long = long.reset_index().sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(fit_sem(graph, wide).coefficients, expected)
    pd.testing.assert_frame_equal(fit_sem(graph, long, time="visit").coefficients, expected)
    with pytest.raises(InputError, match="occurs twice"):
        fit_sem(graph, pd.concat([long, long[:1]]), time="visit")
    with pytest.raises(InputError, match="3 times and the graph 2 steps"):
        fit_sem(fits.over_time("shared", 2), long, time="visit")


def test_dropout_that_depends_on_the_past_is_no_bias(fits):
    rows = fits.simulate(build_graph({"S[t] -> S[t+1]": 0.8}, horizon=3), 4000, rng())
    rows["S[2]"] = rows["S[2]"].where(rows["S[1]"] < 0.5)
    rows["S[3]"] = rows["S[3]"].where(rows["S[2]"] < 0.5)
    edges = ["S[t] -> S[t+1], C[t+1]", "C[t] -> C[t+1]"]
    model = fit_sem(build_graph(edges, horizon=3, missing={"S": "C"}), rows)
    assert covers(decompose_bias(model, "S[3]", "S[1]").intervals["effect"], 0.64)


def test_a_slope_uses_the_rows_that_hold_both_nodes(table):
    table["Y"] = table["Y"].where(table["X"] > 3)
    model = fit_sem(build_graph([*TRIANGLE, "X -> R"], missing={"Y": "R"}), table)
    assert float(model.slope("Y", "X")) == pytest.approx(smf.ols("Y ~ X", table).fit().params["X"])


def test_a_flag_of_success_stands_for_a_threshold(fits):
    rows = fits.simulate(build_graph({"X -> Y": 1}), 20_000, rng())
    rows["G"] = rows["Y"] > 1
    model = fit_sem(build_graph(["X -> Y -> G"], selection="G"), rows)
    whole, selected = check_sem(model, "P(Y | do(X))").results
    assert (whole.bias.found, selected.bias.found) == (False, True)
    truth = LinearSEM(build_graph({"X -> Y": 1})).keep("Y > 1")
    assert covers(selected.bias.intervals["slope"], truth.slope("Y", "X", truth.selection))


def test_the_kept_rows_need_not_be_normal(table):
    table["X"] = table["X"] > 4
    model = fit_sem(build_graph(TRIANGLE), table).keep("bottom third of Y")
    kept = table[table["Y"] < table["Y"].quantile(1 / 3)].astype(float)
    bias = decompose_bias(model, "Y", "X", ["Z", *model.selection])
    assert float(bias.slope) == pytest.approx(smf.ols("Y ~ X + Z", kept).fit().params["X"])
    assert float(bias.effect + bias.back_door + bias.hindsight) == pytest.approx(float(bias.slope))


def test_a_threshold_on_a_covariate_adds_no_bias(table):
    model = fit_sem(build_graph(TRIANGLE), table).keep("Z > 0")
    assert decompose_bias(model, "Y", "X", ["Z", *model.selection]).intervals["bias"] == (0, 0, 0)


def test_a_node_that_others_determine(table):
    table["G"] = table["X"] + table["Y"]
    model = fit_sem(build_graph([*TRIANGLE, "X, Y -> G"]), table)
    assert model.noise("G") == 0
    assert float(model.slope("Y", "X", "G")) == pytest.approx(-1)


@pytest.mark.parametrize(
    ("edges", "keys", "change", "message"),
    [
        (["X -> Y", "X <-> Y"], {}, {}, "cannot determine X -> Y"),
        (["X -> M -> Y"], {"latent": "M"}, {}, "cannot determine"),
        (["X -> Y -> G"], {"selection": "G"}, {}, "selected rows"),
        (["X -> Y -> G"], {"selection": "G"}, {"G": 1}, "selected rows"),
        (["X -> W"], {}, {}, "W has no column.*latent"),
        (["X -> Y"], {}, {"X": "low"}, "row 0, column 'X': 'low'"),
        (["X -> Y"], {}, {"X": np.inf}, "finite"),
        (["X -> Y"], {}, {"X": 0.1}, "constant"),
        (TRIANGLE, {}, {"Z": lambda t: 2 * t["X"]}, "determine it"),
        (["X -> Y"], {}, {"Y": lambda t: t["Y"].where(t["X"] > 3)}, "blank in .*missing"),
        (
            ["X -> Y -> R"],
            {"missing": {"Y": "R"}},
            {"Y": lambda t: t["Y"].where(t["Y"] > 0)},
            "would bias the regression of Y",
        ),
        (["X -> Y, R"], {"missing": {"Y": "R"}}, {"Y": np.nan, "R": 1}, "where R is 1"),
        (["x -> X"], {"nodes": ["x", "X"]}, {}, "x has no column"),
        (["S[1] -> Y"], {}, {"S_0": 1, "S_1": 2}, "could be S_0"),
        (["X -> Y: 2"], {}, {}, "no coefficient to fit"),
        (["X -> Y: a^2"], {}, {}, "not linear"),
    ],
)
def test_what_would_give_a_wrong_fit_is_refused(table, edges, keys, change, message):
    with pytest.raises(InputError, match=message):
        fit_sem(build_graph(edges, **keys), table.assign(**change))


def test_the_command(run, table, tmp_path):
    table.to_csv(data := tmp_path / "study.csv", index=False)
    data.write_text(data.read_text() + "Total,1,2\n")
    (graph := tmp_path / "g.yaml").write_text("edges:\n- Z -> X, Y\n- X -> Y")
    words = ("check-sem", graph, "--data", data, "--strict", "--query")
    assert run(*words, "P(Y | do(X), Z)").exit_code == 0
    assert run(*words, "P(Y | do(X), Z)", "--keep", "top 25% of Y").exit_code == 1
    assert "is a summary" in run(*words, "P(Y | do(X))").stderr
    assert "2,000 rows" in run(*words, "P(Y | do(X))").stdout
    assert "causal effect" in run(*words, "P(Y | do(X))", "--format", "latex").stdout
    report = json.loads(run(*words, "P(Y | do(X))", "--format", "json").stdout)
    effect, edge = report["results"][0]["effect"], report["fit"]["coefficients"]["X -> Y"]
    assert [effect["value"], effect["low"]] == pytest.approx([edge["estimate"], edge["low"]])
