"""Where in coefficient space an effect and a slope disagree: on a grid, and exactly on a line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import count, pairwise

import numpy as np
from flint import fmpq, fmpq_poly
from sympy import Rational, Symbol

from causalgcrl.arrays import Bools, Floats
from causalgcrl.sem.bias import SlopeQuery
from causalgcrl.sem.exact import approximate
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.moments import Moments
from causalgcrl.sem.polynomials import Field, Polynomial, TooLargeError, to_rational

_MAX_DEGREE = 120
_ROUNDING = 1e-12


def on_grid(
    model: LinearSEM, regression: SlopeQuery, point: Mapping[Symbol, Floats]
) -> tuple[Bools, Floats]:
    """At each point, in floats: whether the model is valid, and the sign of effect × slope."""
    shape = np.broadcast_shapes(*(np.shape(values) for values in point.values()))
    moments = approximate(model.equations, point)
    valid = np.ones(shape, dtype=bool)
    with np.errstate(all="ignore"):
        for node in model.equations.parents:
            # Points at which a noise just vanishes are left out: they make degenerate witnesses.
            noise = moments.noise(node)
            valid &= noise > (_ROUNDING if np.ndim(noise) else -_ROUNDING)
        sign = np.sign(regression.effect(moments)) * np.sign(regression.slope(moments))
    return valid, np.broadcast_to(sign, shape)


def on_line(
    model: LinearSEM,
    regression: SlopeQuery,
    free: Symbol,
    fixed: Mapping[Symbol, Rational],
    budget: float,
) -> list[Rational]:
    """A value of `free` from every interval in which the model is valid and the signs disagree.

    The effect, the slope and the noises are ratios of polynomials in `free`, so they keep their
    signs between consecutive real roots. Raises `TooLargeError` if those cannot be found, or
    if a coefficient is not a polynomial with rational numbers.
    """
    values = {symbol: fmpq(value.p, value.q) for symbol, value in fixed.items() if symbol != free}
    field = Field([free], budget)
    moments = Moments(model.equations, lambda part: field.lift(part, values))
    ratios = [regression.effect(moments) * regression.slope(moments)]
    ratios += map(moments.noise, model.equations.parents)
    product, *noises = (_univariate(ratio.top * ratio.bottom) for ratio in ratios)
    return [
        to_rational(value)
        for value in _between_roots([product, *noises, fmpq_poly([0, 1])])
        if product(value) < 0 and all(noise(value) >= 0 for noise in noises)
    ]


def _univariate(polynomial: Polynomial) -> fmpq_poly:
    if (degree := polynomial.total_degree()) > _MAX_DEGREE:
        raise TooLargeError
    return fmpq_poly([polynomial[power,] for power in range(int(degree) + 1)])


def _between_roots(polynomials: Iterable[fmpq_poly]) -> list[fmpq]:
    """A short decimal below, between and above the real roots, which FLINT encloses with proof."""
    product = fmpq_poly([1])
    for polynomial in filter(None, polynomials):
        product *= polynomial // polynomial.gcd(product)
        if product.degree() > _MAX_DEGREE:
            raise TooLargeError
    balls = [root.real for root, _ in product.complex_roots() if root.imag.is_zero()]
    roots = sorted(
        (b.mid().fmpq() - b.rad().fmpq(), b.mid().fmpq() + b.rad().fmpq()) for b in balls
    )
    first, last = roots[0][0] - 2, roots[-1][1] + 2
    return [_short(a[1], b[0]) for a, b in pairwise([(first, first), *roots, (last, last)])]


def _short(low: fmpq, high: fmpq) -> fmpq:
    """A decimal of few digits, well inside an interval."""
    middle = (low + high) / 2
    roundings = (fmpq((middle * 10**digits).round(), 10**digits) for digits in count())
    return next(value for value in roundings if abs(value - middle) <= (high - low) / 4)
