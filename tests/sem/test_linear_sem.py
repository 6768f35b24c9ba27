from decimal import Decimal
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational, Symbol

from causalgcrl import InputError, LinearSEM, read_graph
from causalgcrl.sem import InvalidModelError, decompose_bias, trace_paths
from causalgcrl.sem.coefficients import to_exact
from causalgcrl.sem.printing import as_text, in_full

a, b = sympy.symbols("a b")


def test_the_real_sign_flip(root):
    model = LinearSEM(read_graph(root / "examples/sign_flip.yaml")).subs({"alpha": -0.1, "eta": 1})
    assert model.effect("R[3]", "A[2]") == Rational(-1, 10)
    assert model.slope("R[3]", "A[2]", "S[2]") == Rational(517, 6830)
    assert model.slope("A[2]", "R[3]", given=["S[2]"]) == Rational(5170, 45083)
    assert model.slope("R[3]", "A[2]", ["S[2]", "A[1]"]) == Rational(-1, 10)


def test_a_negative_noise_is_refused_with_its_node_and_value(root):
    model = LinearSEM(read_graph(root / "examples/lemma1.yaml"))
    with pytest.raises(InvalidModelError, match=r"S\[2\].*-99\.35") as caught:
        model.subs({"beta[1]": 0.01, "gamma_1": 10, "alpha_1": 0.5})
    assert (caught.value.node, caught.value.variance) == ("S[2]", Rational("-99.35"))


def test_validity_is_decided_exactly(sem):
    assert sem({"X -> Z": 0.6, "Y -> Z": 0.8}, standardized=True).noise("Z") == 0
    with pytest.raises(InvalidModelError):
        sem({"X -> Z": 0.6, "Y -> Z": "0.80000000000000000001"}, standardized=True)
    with pytest.raises(InvalidModelError, match="noise of Y is -1"):
        sem({"X -> Y": 1}, noise={"Y": -1})


def test_default_symbols_are_distinct_and_nodes_need_not_be_text():
    model = LinearSEM(nx.DiGraph([(1, 2), ("1", 2), ("[1]", 2)]))
    assert len(model.symbols) == 3
    assert model.covariance(2, 2) == 1 + sum(symbol**2 for symbol in model.symbols)


def test_irrational_and_nested_coefficients(sem):
    model = sem({"X -> Y": sympy.sqrt(2) / 2, "Y -> Z": 1 / a}, standardized=True)
    assert model.noise("Y") == Rational(1, 2)
    assert sympy.simplify(model.slope("Z", "X") - sympy.sqrt(2) / (2 * a)) == 0


def test_nodes_without_noise(sem):
    model = sem({"Z -> W": 2, "Z -> X, Y": 1, "X -> Y": a}, noise={"W": 0})
    assert model.slope("Y", "X", ["Z", "W"]) == a
    assert sum(path.product for path in trace_paths(model, "X", "Y", ["W", "Z"])) == a
    assert decompose_bias(model, "W", "X", "Z").reverse_slope is None
    with pytest.raises(InputError, match="W does not vary given Z"):
        model.slope("Y", "W", "Z")


def test_holding_gives_the_direct_effect(sem):
    model = sem({"X -> M": 2, "M -> Y": 3, "X -> Y": a})
    assert (model.effect("Y", "X"), model.effect("Y", "X", holding="M")) == (a + 6, a)
    assert decompose_bias(model, "Y", "X", holding="M").back_door == 0


def test_a_long_symbolic_slope_stays_nested_and_right(figure_1b):
    model = figure_1b(7)
    point = {symbol: Rational(i % 7 - 3, 5) for i, symbol in enumerate(model.symbols)}
    expected = model.subs(point).slope("A[2]", "R[7]", "S[2]")
    assert model.slope("A[2]", "R[7]", "S[2]").xreplace(point) == expected


def test_an_exploding_answer_is_refused_and_sharing_cures_it(figure_1b):
    with pytest.raises(InputError, match="Share coefficients"):
        figure_1b(25).slope("A[2]", "R[25]", "S[2]")
    shared = figure_1b(25, "b").slope("A[2]", "R[25]", "S[2]")
    assert shared.subs(b, 2) == figure_1b(25, 2).slope("A[2]", "R[25]", "S[2]")


def test_a_thousand_steps_are_exact_and_printable(figure_1b):
    model = figure_1b(1000, "0.123")
    slope = model.slope("R[1000]", "A[999]", "S[999]")
    assert float(slope) == pytest.approx(
        float(figure_1b(60, "0.123").slope("R[60]", "A[59]", "S[59]"))
    )
    assert len(in_full(slope)) > 10_000
    assert as_text(slope) == f"≈ {float(slope):.6g}"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.slope("Y", "Q"), "no node 'Q'"),
        (lambda m: m.covariance("Q", "Y"), "no node 'Q'"),
        (lambda m: m.slope("Y", "X", "X"), "different nodes"),
        (lambda m: m.effect("Y", "Y"), "different nodes"),
        (lambda m: m.subs({"bet": 1}), "Did you mean 'beta'"),
        (lambda m: LinearSEM(nx.DiGraph([(1, 2), (2, 1)])), "cycle"),
    ],
)
def test_bad_calls(sem, call, message):
    with pytest.raises(InputError, match=message):
        call(sem({"X -> Y": "beta"}))


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((tenth, Rational(1, 10)) for tenth in (0.1, np.float32(0.1), Decimal("0.1"))),
        *((tenth, Rational(1, 10)) for tenth in (Fraction(1, 10), sympy.Float(0.1), "1E-1")),
        *((tenth, Rational(-1, 10)) for tenth in ("-1/10", "−.1", "-0,1", " - 0.10 ")),
        ("1,25", Rational(5, 4)),
        (np.int64(3), 3),
        (0.5 * a, a / 2),
        ("beta[2]", Symbol("beta_2")),
        ("lambda", Symbol("lambda")),
        ("E * I * pi", Symbol("E") * Symbol("I") * Symbol("pi")),
        ("-a^2 + 2·(1 - b²)", 2 - a**2 - 2 * b**2),
    ],
)
def test_coefficients_as_people_write_them(written, value):
    assert to_exact(written, "here") == value


@pytest.mark.parametrize(
    "written",
    ["__import__('os')", "sqrt(2)", "1,000", "1/0", "1/a", "2a", "9^9^9", "(9^9)^9", "1e999999999",
     "", "nan", ".inf", "(" * 500, "a.b", "½", float("nan"), True, [1], sympy.oo, sympy.I],
)  # fmt: skip
def test_what_is_not_a_coefficient_is_refused(written):
    with pytest.raises(InputError, match="cannot read"):
        to_exact(written, "here")


@settings(max_examples=500)
@given(st.text("ab019.,e+-*/^()[] ²_", max_size=14) | st.text(max_size=5))
def test_any_text_gives_a_polynomial_or_an_input_error(text):
    try:
        assert to_exact(text, "here").is_polynomial()
    except InputError as error:
        assert "here" in str(error)


def test_shared_symbols_are_answered_at_any_horizon(sem):
    edges = {"S[t] -> A[t]": "b", "S[t] -> S[t+1]": "c", "A[t] -> S[t+1]": "d"}
    model = sem(edges | {"A[t] -> A[t+1]": "e", "U -> S[t]": "f"}, horizon=70)
    point = dict(zip(model.symbols, [Rational(n, 10) for n in (3, 4, -2, 5, 7)], strict=True))
    slope = model.slope("S[70]", "A[35]", "S[35]")
    assert slope.free_symbols == set(model.symbols)
    assert slope.subs(point) == model.subs(point).slope("S[70]", "A[35]", "S[35]")


@pytest.mark.parametrize("standardized", [False, True])
def test_a_bidirected_edge_carries_a_covariance(sem, standardized):
    model = sem(["X <-> Y: -0.3"], standardized=standardized)
    assert model.covariance("X", "Y") == Rational(-3, 10)
