"""Proofs that an effect and a slope never have opposite signs."""

from __future__ import annotations

from contextlib import suppress

from sympy import Dummy

from causalgcrl.errors import brief
from causalgcrl.graph.separation import Dag
from causalgcrl.sem.bias import SlopeQuery
from causalgcrl.sem.exact import measure
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.moments import Equations, Moments
from causalgcrl.sem.polynomials import Field, Polynomial, TooLargeError

_BUDGET = 5e6


def prove_agreement(model: LinearSEM, regression: SlopeQuery) -> str | None:
    """Why the effect and the slope cannot differ in sign in a valid model, if that can be shown."""
    if reason := _from_the_graph(model, regression):
        return reason
    equations = model.equations
    if reason := _from_the_factors(equations, regression):
        return reason
    if model.standardized:
        # Every valid standardised model is among those with any non-negative noise.
        noise = {
            node: Dummy()
            for node in equations.ancestors(regression.y, regression.x, *regression.given)
        }
        return _from_the_factors(Equations(equations.parents, noise), regression)
    return None


def _from_the_graph(model: LinearSEM, regression: SlopeQuery) -> str | None:
    x, y = regression.x, regression.y
    dag = Dag.of(model.graph)
    if y not in dag.cut(into=set(regression.holding)).descendants([x]):
        return f"No causal path leads from {x} to {y}, so the effect is 0 and has no sign."
    if model.closes_back_doors(y, x, regression.given):
        return "The back-door criterion holds, so the slope equals the effect."
    later = dag.descendants([y]).intersection(regression.given).difference(regression.holding)
    rest = set(regression.given) - later
    if model.closes_back_doors(y, x, rest) and dag.separated([x], later, {y, *rest}):
        return (
            f"{y} screens {x} off from {brief(sorted(later, key=str))}. Conditioning there only "
            "multiplies an unbiased partial covariance by a ratio of variances."
        )
    return None


def _from_the_factors(equations: Equations, regression: SlopeQuery) -> str | None:
    """Show that effect × slope, cleared of variances, has only factors that cannot be negative."""
    _, generators = measure(equations, regression.effect, regression.slope)
    field = Field(generators, _BUDGET)
    moments = Moments(equations, field.lift)
    variances = set((equations.noise or {}).values())
    positive = [bool(g.is_nonnegative) or g in variances for g in field.generators]
    with suppress(TooLargeError):
        effect, slope = regression.effect(moments), regression.slope(moments)
        if effect == slope:
            return "The slope and the effect are the same function of the coefficients."
        product = effect * slope
        for variance in [
            moments.one,
            *reversed(moments.residual_variances([*regression.given, regression.x])),
        ]:
            product *= variance
            if _never_negative(field.times(product.top, product.bottom), positive):
                return (
                    "The product of the effect and the slope is made of variances, squares and "
                    "sums of squares, so it is never negative."
                )
    return None


def _never_negative(polynomial: Polynomial, positive: list[bool]) -> bool:
    """Whether every factor is a square, or has only terms that cannot be negative."""
    constant, factors = polynomial.factor_squarefree()
    terms = (term for factor, power in factors if power % 2 for term in factor.terms())
    return bool(constant >= 0) and all(
        coefficient > 0 and all(n % 2 == 0 or p for n, p in zip(powers, positive, strict=False))
        for powers, coefficient in terms
    )
