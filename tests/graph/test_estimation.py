import numpy as np
import pandas as pd
import pytest

import causalgcrl as cg
from causalgcrl.graph import EmptyStratumWarning, build_graph

CONFOUNDED = build_graph(["W -> X, Y", "X -> Y"])
SELECTED = build_graph(["W -> X, Y, G", "X -> Y"], selection="G", external="W")


def effect(graph=CONFOUNDED):
    return cg.check_recoverability(graph, "P(Y | do(X))")


def table(text):
    """Rows of W, X and Y, a character each."""
    return pd.DataFrame(map(list, text.split()), columns=["W", "X", "Y"])


def test_labels_counts_and_the_selection_column():
    rows = table("a00 a01 a11 a11 b00 b00 b10 b11")
    expected = [["0", "0", 0.75], ["0", "1", 0.25], ["1", "0", 0.25], ["1", "1", 0.75]]
    assert effect().estimate(rows).to_numpy().tolist() == expected
    assert effect().estimate(rows.astype("category")).to_numpy().tolist() == expected
    counted = rows.value_counts().reset_index()
    assert effect().estimate(counted, counts="count").to_numpy().tolist() == expected
    everyone = pd.concat([rows.assign(G=1), table("a00 b10").assign(G=0, Y=None)])
    assert effect(SELECTED).estimate(everyone, external=rows).to_numpy().tolist() == expected


def test_an_empty_stratum_is_reported_not_read_as_zero():
    with pytest.warns(EmptyStratumWarning, match="W=b and X=1"):
        found = effect().estimate(table("a00 a01 a11 b00"), bootstrap=20)
    assert found.groupby("X")["probability"].count().to_dict() == {"0": 2, "1": 0}
    assert found["low"].isna().sum() == 2
    assert found.attrs["empty_strata"] == ["no selected row has W=b and X=1"]


def test_an_empty_stratum_of_no_weight_does_not_matter():
    found = effect(SELECTED).estimate(table("a00 a01 a11 b00"), external=table("a00"))
    assert list(found["probability"]) == [0.5, 0, 0.5, 1]


def test_zero_over_zero_is_undefined():
    result = cg.check_recoverability(
        build_graph(["X, W -> Y -> G"], selection="G", external="Y"), "P(Y | X, W)"
    )
    with pytest.warns(EmptyStratumWarning):
        found = result.estimate(table("a00 a01 a11 b00"), external=table("a00 a01"))
    assert (
        found.loc[found["probability"].isna(), ["W", "X"]].to_numpy().tolist() == [["b", "1"]] * 2
    )


def test_intervals_cover(brute):
    rng, result = np.random.default_rng(0), effect(SELECTED)
    model = brute.random_model(SELECTED, rng)
    truth, covered = brute.answer(model, result.query).ravel(), []
    for seed in range(40):
        rows, external = (
            brute.rows(*source).assign(n=lambda frame: rng.multinomial(800, frame["weight"]))
            for source in brute.data(SELECTED, model)
        )
        found = result.estimate(
            rows, external=external, counts="n", bootstrap=60, level=0.8, seed=seed
        )
        covered += list((found["low"] <= truth) & (truth <= found["high"]))
    assert 0.68 < np.mean(covered) < 0.92


def test_a_long_formula_is_contracted_without_the_joint_table():
    horizon, rng = 80, np.random.default_rng(0)
    graph = build_graph(["S[t] -> A[t]", "S[t], A[t] -> S[t+1]", "X -> S[1]"], horizon=horizon)
    rows = pd.DataFrame(rng.integers(2, size=(500, len(graph))), columns=list(graph))
    front_door = graph.copy()
    front_door.add_node("U", latent=True)
    front_door.add_edges_from([("U", "X"), ("U", "Y"), ("S[80]", "Y")])
    found = cg.check_recoverability(front_door, "P(Y | do(X))").estimate(
        rows.assign(Y=rows["S[80]"])
    )
    assert found["probability"].between(0.4, 0.6).all()
    np.testing.assert_allclose(found.groupby("X")["probability"].sum(), 1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.rename(columns={"W": "w"}), {}, "no column named 'W'. Did you mean 'w'"),
        (lambda rows: rows.assign(Y=["0", None]), {}, "row 1: Y needs a value"),
        (lambda rows: rows.assign(n=[1, -1]), {"weights": "n"}, "row 1: n needs a number"),
        (lambda rows: rows.assign(n=0.5), {"counts": "n"}, "not whole numbers"),
        (lambda rows: rows[:0], {}, "no row"),
        (
            lambda rows: pd.DataFrame(np.arange(6_000.0).reshape(-1, 3), columns=list("WXY")),
            {},
            "bins",
        ),
        (lambda rows: rows, {"level": 95}, "level"),
    ],
)
def test_bad_rows(change, options, message):
    with pytest.raises(cg.InputError, match=message):
        effect().estimate(change(table("a00 a11")), **options)


def test_bad_external_rows():
    with pytest.raises(cg.InputError, match="needs population data on W"):
        effect(SELECTED).estimate(table("a00 a11"))
    with pytest.raises(cg.InputError, match="share no value of W"):
        effect(SELECTED).estimate(table("a00 a11"), external=pd.DataFrame({"W": [0, 1]}))


@pytest.mark.parametrize("option", ["counts", "weights"])
def test_a_column_of_amounts_applies_to_the_table_that_has_it(option):
    rows, census = table("a00 a10 a10 b00 b11"), pd.DataFrame({"W": ["a", "b"], "n": [9, 1]})
    found = effect(SELECTED).estimate(rows, external=census, **{option: "n"})
    assert list(found["probability"]) == pytest.approx([1, 0.9, 0, 0.1])
    people = census.loc[census.index.repeat(census["n"]), ["W"]]
    tallied = rows.value_counts().reset_index(name="n")
    assert effect(SELECTED).estimate(tallied, external=people, **{option: "n"}).equals(found)
    with pytest.raises(cg.InputError, match="no column named 'm'"):
        effect(SELECTED).estimate(tallied, external=census, **{option: "m"})


def test_counts_that_were_not_named_are_refused():
    rows, census = table("a00 a10 a10 b00 b11"), pd.DataFrame({"W": ["a", "b"], "souls": [9, 1]})
    with pytest.raises(cg.InputError, match="--counts souls"):
        effect(SELECTED).estimate(rows, external=census)
    with pytest.raises(cg.InputError, match="--counts count"):
        effect().estimate(rows.value_counts().reset_index())
