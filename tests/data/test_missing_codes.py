"""Numbers that stand for a missing value."""

import numpy as np
import pandas as pd
import pytest

import causalgcrl as cg


def read(values, **options):
    table = pd.DataFrame({"episode": 0, "state": values, "action": 0, "reward": values})
    return cg.read_trajectories(table, **options)


@pytest.mark.parametrize(
    ("amounts", "codes"),
    [
        (range(11), [99, 99]),
        (range(11), [98, 99]),
        (range(40, 180), [-99]),
        ([-3, 2.5], [-999] * 2),
    ],
)
def test_a_code_among_amounts_is_missing(amounts, codes, said):
    log = read([*amounts, *codes])
    np.testing.assert_array_equal(log.states[:, 0], [*amounts, *[np.nan] * len(codes)])
    assert f"such as {codes[0]}" in said(log, fault=True)
    assert log.rewards[-1] == codes[-1]


@pytest.mark.parametrize("values", [[18, 60, 85, 99, 99], [0, 0, 99, 99], [0, 10, 30, 99]])
def test_a_plausible_amount_is_kept(values):
    assert read(values).states[:, 0].tolist() == values


def test_a_label_is_no_code():
    assert read([1, 2, 99, 99], categorical="state").categories["state"] == ("1", "2", "99")


def test_a_study_s_code_is_a_blank():
    rng = np.random.default_rng(0)
    treated, seen = rng.random((2, 400)) < [[0.5], [0.8]]
    outcome = treated + rng.normal(size=400)
    blank, coded = (
        pd.DataFrame({"X": treated, "Y": np.where(seen, outcome, x)}) for x in (np.nan, -999)
    )
    graph = cg.build_graph(["X -> Y, R"], missing={"Y": "R"})
    first, second = (cg.estimate(graph, "E[Y | do(X=1)]", table).value for table in (blank, coded))
    assert first == second
    with pytest.raises(cg.InputError, match="code such as 99"):
        cg.estimate(cg.build_graph(["X -> Y"]), "E[Y | do(X=1)]", coded)


def test_a_study_s_labels_that_look_alike_are_named():
    table = pd.DataFrame({"X": ["low", "high", "High"] * 40, "Y": np.arange(120) % 7})
    assert "look alike" in str(cg.estimate(cg.build_graph(["X -> Y"]), "E[Y | do(X=low)]", table))
