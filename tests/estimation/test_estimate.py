import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalgcrl as cg
from causalgcrl.envs import IG1, simulate
from causalgcrl.estimation import bound_cells
from causalgcrl.estimation import estimate as with_defaults

EFFECT = "E[y | do(a=1)] - E[y | do(a=0)]"
EDGES = ["x -> a, y, seen", "a -> y, seen"]
GRAPH = cg.build_graph(EDGES, missing={"y": "seen"})
PLAIN = cg.build_graph(["x -> a, y", "a -> y"])
OVER_TIME = ["L[t] -> A[t], C[t+1]", "L[t], A[t] -> L[t+1]", "C[t] -> C[t+1]"]
DROPOUT = cg.build_graph(OVER_TIME, horizon=3, missing={"L[t]": "C[t]", "A[t]": "C[t]"})


def estimate(*args, **options):
    return with_defaults(*args, **{"learner": "glm"} | options)


def coin(rng, logit):
    return (rng.random(len(logit)) < expit(logit)).astype(int)


def study(seed=0, n=600, curve=0, twist=0):
    """The effect is 1."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, n)
    a, seen = coin(rng, 0.6 * x + twist * np.cos(2 * x)), coin(rng, 1.5 + x / 2)
    y = a + 2 * x + curve * (x**2 + np.sin(2 * x)) + rng.normal(size=n)
    return pd.DataFrame({"x": x, "a": a, "seen": seen, "y": np.where(seen, y, np.nan)})


def visits(n=3000):
    """A long table. Under A = 1 throughout, the mean of L[3] is 1.5."""
    rng = np.random.default_rng(0)
    level, present, rows = rng.normal(size=n), np.ones(n, dtype=bool), []
    for day in (0, 7, 14):
        dose = coin(rng, level / 2)
        rows.append(pd.DataFrame({"id": range(n), "day": day, "L": level, "A": dose})[present])
        present = present & (coin(rng, 2 - level) == 1)
        level = level / 2 + dose + rng.normal(size=n)
    return pd.concat(rows, ignore_index=True)


def holds(found, truth, width):
    """Whether the truth is within three standard errors, and the interval within that width."""
    value, low, high = found.value
    return abs(value - truth) < 0.75 * (high - low) < 0.75 * width


@pytest.mark.parametrize("wrong", [{"curve": 2}, {"twist": 1.5}])
def test_the_standard_error_is_the_estimates_spread_with_either_model_wrong(wrong):
    found = np.array([estimate(GRAPH, EFFECT, study(i, **wrong)).value for i in range(150)])
    spread = found[:, 0].std()
    assert found[:, 0].mean() == pytest.approx(1, abs=3 * spread / 150**0.5)
    assert np.mean(found[:, 2] - found[:, 1]) / 3.92 == pytest.approx(spread, rel=0.15)


def test_the_default_learner_finds_what_misleads_two_linear_models():
    table = study(n=3000, curve=2, twist=1.5)
    assert not holds(estimate(GRAPH, EFFECT, table), 1, np.inf)
    assert holds(with_defaults(GRAPH, EFFECT, table), 1, 0.3)


def test_row_order_units_and_labels_change_nothing():
    table = study()
    expected = estimate(GRAPH, EFFECT, table).value
    changed = table.sample(frac=1, random_state=0).assign(x=lambda t: 100 * t["x"] + 5)
    assert estimate(GRAPH, EFFECT, changed).value == pytest.approx(expected)
    spelled = table.assign(a=table["a"].map({0: "no", 1: "yes"}), seen=table["seen"] == 1)
    query = "E[y | do(a=yes)] − E(y | do(a = 'no'))"
    assert estimate(GRAPH, query, spelled).value == pytest.approx(expected)
    assert estimate(GRAPH, EFFECT, table.drop(columns="seen")).value == pytest.approx(expected)


def test_copies_in_a_cluster_add_nothing_and_counted_rows_do():
    table = study().assign(person=range(600), n=4)
    copies = table.loc[table.index.repeat(4)]
    once = estimate(GRAPH, EFFECT, table, cluster="person").value
    assert estimate(GRAPH, EFFECT, copies, cluster="person").value == pytest.approx(once, abs=0.01)
    counted = estimate(GRAPH, EFFECT, table, counts="n").value
    assert counted == pytest.approx(estimate(GRAPH, EFFECT, copies).value)
    assert counted.high - counted.low == pytest.approx((once.high - once.low) / 2, rel=0.1)


def test_a_continuous_treatment_and_a_ratio():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    a = x / 2 + rng.normal(size=3000)
    table = pd.DataFrame({"x": x, "a": a, "y": 4 + 2 * a + x + rng.normal(size=3000)})
    assert holds(estimate(PLAIN, "E[y | do(a=0.5)] / E[y | do(a=-1)]", table), 2.5, 0.5)
    with pytest.raises(cg.InputError, match="say nothing about 40"):
        estimate(PLAIN, "E[y | do(a=40)]", table)


def test_long_and_wide_tables_agree_on_treatment_and_dropout_over_time():
    table, query = visits(), "E[L[T] | do(A[t]=1)]"
    found = estimate(DROPOUT, query, table, time="day")
    assert holds(found, 1.5, 0.3)
    wide = table.pivot(index="id", columns="day")
    for first in (0, 1):
        names = [f"{name}_{day // 7 + first}" for name, day in wide]
        same = estimate(DROPOUT, query, wide.set_axis(names, axis=1))
        assert same.value == pytest.approx(found.value)
    from_zero = wide.set_axis([f"{name}_{day // 7}" for name, day in wide], axis=1)
    for unclear in (from_zero.assign(C_1=1, C_2=1), from_zero.assign(L_3=0)):
        with pytest.raises(cg.InputError, match=r"unclear|could be"):
            estimate(DROPOUT, query, unclear)
    irregular = table.assign(day=table["day"] + table["id"] / 1000)
    assert estimate(DROPOUT, query, irregular, time="day").value == pytest.approx(found.value)


def test_an_event_ends_follow_up():
    rng, rows, alive = np.random.default_rng(0), [], np.ones(4000, dtype=bool)
    frail = rng.integers(2, size=4000)
    for step in range(3):
        dose = coin(rng, 2.0 * frail - 1)
        died = rng.random(4000) < 0.1 + 0.2 * frail - 0.05 * dose
        table = {"id": range(4000), "step": step, "frail": frail, "A": dose, "died": died}
        rows.append(pd.DataFrame(table)[alive])
        alive = alive & ~died
    graph = cg.build_graph(["frail -> A[t], died[t]", "A[t] -> died[t]"], horizon=3)
    found = estimate(graph, "P(died[T]=1 | do(A=1))", pd.concat(rows))
    assert holds(found, 1 - (0.95**3 + 0.75**3) / 2, 0.1)


def test_a_census_of_counts_reweights_and_is_refused_unnamed():
    graph = cg.build_graph(["x -> a, y, kept", "a -> y"], selection="kept", external="x")
    rng = np.random.default_rng(0)
    x, a = rng.choice(["old", "young"], 2000), rng.integers(2, size=2000)
    table = pd.DataFrame({"x": x, "a": a, "y": a * (x == "old") + rng.normal(size=2000) / 4})
    census = pd.DataFrame({"x": ["young", "old"], "people": [9_000_000, 1_000_000]})
    assert holds(estimate(graph, EFFECT, table, external=census, counts="people"), 0.1, 0.1)
    with pytest.raises(cg.InputError, match="--counts people"):
        estimate(graph, EFFECT, table, external=census)
    without = estimate(graph, EFFECT, table)
    assert without.value is None
    assert "No external data on x" in str(without)


def test_the_front_door_is_counted_and_needs_discrete_columns():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=3000)
    a = coin(rng, 2 * hidden)
    m = (rng.random(3000) < 0.2 + 0.6 * a).astype(int)
    table = pd.DataFrame({"a": a, "m": m, "y": m + 2 * (hidden > 0)})
    graph = cg.build_graph(["a -> m -> y", "a <-> y"])
    found = estimate(graph, EFFECT, table)
    assert found.method == "counting"
    assert holds(found, 0.6, 0.2)
    copies = table.loc[table.index.repeat(4)].reset_index()
    clustered = estimate(graph, EFFECT, copies, cluster="index").value
    assert clustered == pytest.approx(found.value, abs=0.02)
    with pytest.raises(cg.InputError, match="m must be discrete"):
        estimate(graph, EFFECT, table.assign(m=m + rng.normal(size=3000)))


def test_poor_overlap_is_named():
    table = study()
    assert not estimate(GRAPH, EFFECT, table).warnings
    table["a"] = coin(np.random.default_rng(0), 5 * table["x"])
    assert "no chance of a=1" in str(estimate(GRAPH, EFFECT, table).warnings)


def test_a_share_without_events_is_not_certain():
    found = estimate(cg.build_graph(["a -> y"]), "P(y=1)", {"a": [0, 1] * 50, "y": 0})
    assert found.value == pytest.approx((0, 0, 0.03), abs=0.003)


def test_bounds_on_values_that_hide_themselves():
    graph = cg.build_graph(["y -> seen"], missing={"y": "seen"})
    table = pd.DataFrame({"y": [1] * 30 + [0] * 50 + [None] * 20})
    found = estimate(graph, "E[y]", table)
    assert (found.value, found.verdict) == (None, "not_recoverable")
    assert found.bounds == pytest.approx((0.3, 0.5))
    assert estimate(graph, "E[y]", table, gamma=1.5).bounds == pytest.approx((0.3, 45 / 95))
    assert estimate(graph, "E[y]", table, outcome_range=(0, 2)).bounds == pytest.approx((0.3, 0.7))


def test_bounds_from_the_share_kept_and_the_gamma_that_changes_the_sign():
    graph = cg.build_graph(["a -> y -> kept"], selection="kept")
    table = pd.DataFrame({"a": [1] * 50 + [0] * 50, "y": ([1] * 40 + [0] * 50 + [1] * 10)})
    assert estimate(graph, "E[y]", table, kept=0.8).bounds == pytest.approx((0.4, 0.6))
    found = estimate(graph, EFFECT, table)
    assert found.bounds == (-1, 1)
    # The odds are 4 and 1/4, and each may move Γ-fold.
    assert found.sign_gamma == pytest.approx(4, rel=1e-4)
    cells = bound_cells(cg.build_graph(["a -> y", "a <-> y"]), "P(y | do(a))", table)
    assert cells.query("y == '1'")[["low", "high"]].to_numpy() == pytest.approx(
        np.array([[0.1, 0.6], [0.4, 0.9]])
    )
    hidden = cg.build_graph(["a -> y", "a <-> y"])
    for y, a, *bounds in bound_cells(hidden, "P(y | do(a))", table, gamma=2).to_numpy():
        alone = with_defaults(hidden, f"P(y={y} | do(a={a}))", table, gamma=2)
        assert bounds == pytest.approx(alone.bounds)


@pytest.mark.parametrize(
    ("query", "change", "options", "message"),
    [
        (EFFECT, lambda t: t.drop(columns="x"), {}, "no column for the node x.*`latent`"),
        (EFFECT, lambda t: t.assign(x=t["x"].mask(t.index == 7)), {}, "row 7: x is blank"),
        (EFFECT, lambda t: t.assign(seen=1 - t["seen"]), {}, "flip it"),
        (EFFECT, lambda t: t.assign(x=[*t["x"][1:], "<5"]), {}, "'<5' is not a number"),
        (EFFECT, lambda t: t.assign(y=t["y"] * np.inf), {}, "not finite"),
        (EFFECT, lambda t: t[:0], {}, "no rows"),
        (EFFECT, lambda t: t.assign(site=1), {"cluster": "site"}, "two clusters"),
        (EFFECT, None, {"weights": "X"}, "Did you mean 'x'"),
        (EFFECT, None, {"learner": "boost"}, "Did you mean 'boosting'"),
        (EFFECT, None, {"gamma": 0.5}, "gamma must be"),
        (EFFECT, None, {"kept": 0.5}, "graph with selection"),
        ("E[y | do(a=2)]", None, {}, "no row has a=2. It takes 0, 1"),
        ("E[y | do(a)]", None, {}, "needs one value"),
        ("P(y | do(a=1))", None, {}, "no value for y"),
        ("E[y | do(a=1), a=0]", None, {}, "twice"),
        ("E[y] - E[x] - E[a]", None, {}, "more than two"),
        ("E[y] + E[x]", None, {}, "cannot read"),
    ],
)
def test_bad_input_is_named(query, change, options, message):
    with pytest.raises(cg.InputError, match=message):
        estimate(GRAPH, query, change(study()) if change else study(), **options)


def test_the_command(run, tmp_path):
    graph, data, plot = (tmp_path / name for name in ("graph.yaml", "study.csv", "overlap.svg"))
    graph.write_text(json.dumps({"edges": EDGES, "missing": {"y": "seen"}}))
    study().to_csv(data, index=False)
    words = ["estimate", graph, "--query", EFFECT, "--data", data, "--learner", "glm", "--strict"]
    result = run(*words, "--format", "json", "--plot", plot)
    found = json.loads(result.stdout)
    assert (result.exit_code, found["version"], found["bounds"]) == (0, 1, None)
    assert found["value"] == pytest.approx(estimate(GRAPH, EFFECT, study()).value._asdict())
    assert plot.stat().st_size
    graph.write_text(json.dumps({"edges": [*EDGES, "a <-> y"], "missing": {"y": "seen"}}))
    result = run(*words, "--gamma", 1.2)
    assert result.exit_code == 1
    assert "could change at Γ" in result.stdout


def test_quitting_smoking(shared):
    habits = "sex, race, age, education, smokeintensity, smokeyrs, exercise, active, wt71"
    edges = [f"{habits} -> qsmk, wt82_71, observed", "qsmk -> wt82_71, observed"]
    graph = cg.build_graph(edges, missing={"wt82_71": "observed"})
    query = "E[wt82_71 | do(qsmk=1)] - E[wt82_71 | do(qsmk=0)]"
    found = with_defaults(graph, query, shared / "data/studies/nhefs.csv")
    assert found.value == pytest.approx((3.4, 2.45, 4.35), abs=0.2)
    assert found.crude.value == pytest.approx(2.54, abs=0.005)


def test_a_counted_formula_allows_the_blanks_that_the_graph_explains():
    rng = np.random.default_rng(0)
    hidden, draws = rng.random(20_000) < 0.5, rng.random((4, 20_000))
    a = draws[0] < 0.2 + 0.6 * hidden
    m = draws[1] < 0.2 + 0.6 * a
    y = np.where(draws[2] < 0.9 - 0.5 * m, draws[3] < 0.1 + 0.4 * m + 0.4 * hidden, np.nan)
    graph = cg.build_graph(["a -> m -> y, seen", "a <-> y"], missing={"y": "seen"})
    found = with_defaults(graph, EFFECT, {"a": a, "m": m, "y": y})
    assert found.method == "counting"
    assert found.value.low < 0.6 * 0.4 < found.value.high < found.value.low + 0.06


def test_a_long_tables_columns_may_go_by_their_roles():
    table = simulate(IG1(), 200)
    graph, query = IG1().graph(), "E[S[3] | do(A[2]=1)]"
    renamed = table.rename(columns={"state.S": "S", "action.A": "A", "reward": "R"})
    by_role, by_name = (with_defaults(graph, query, t, learner="glm") for t in (table, renamed))
    assert by_role.value == by_name.value


def test_a_stata_files_value_labels_say_what_its_codes_mean(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 4, 2000)
    treated = rng.random(2000) < np.where(x == 2, 0.8, 0.2)
    y = treated + 5.0 * (x == 2) + rng.normal(size=2000)
    table = pd.DataFrame({"episode": range(2000), "x": x, "a": 1 + treated, "y": y})
    labels = {"x": {1: "north", 2: "east", 3: "south"}, "a": {1: "No", 2: "Yes"}}
    table.to_stata(path := tmp_path / "study.dta", value_labels=labels, write_index=False)
    found = with_defaults(PLAIN, "E[y | do(a=yes)] - E[y | do(a=no)]", path, learner="glm")
    assert found.value.low < 1 < found.value.high < 1.3
    with pytest.raises(cg.InputError, match=r"1 \(No\), 2 \(Yes\)"):
        with_defaults(PLAIN, "E[y | do(a=true)]", path)
    assert cg.read_trajectories(path, state="x", action="a").categories == {"x": ("1", "2", "3")}
