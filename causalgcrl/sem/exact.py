"""Turn a function of a model's moments into an exact sympy expression.

A dry run first measures the answer. Numbers are then computed as FLINT rationals. A short symbolic
answer is cancelled and factored, and a long one is left nested, as the sweeps build it. One that
is too long even for that is left as a function of its symbols.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from math import log2, log10, nan
from random import Random

from flint import fmpq, nmod
from sympy import Expr, Function, S, Symbol, lambdify

from causalgcrl.errors import InputError
from causalgcrl.sem.coefficients import to_exact
from causalgcrl.sem.moments import Equations, Moments, Value
from causalgcrl.sem.polynomials import Field, TooLargeError, evaluate, to_rational
from causalgcrl.sem.rationals import RationalMoments

Quantity = Callable[[Moments], Value]

MAX_SYMBOLS = 1_000_000
"""The most occurrences of symbols in a nested answer."""
MAX_TERMS = 10_000
"""The most terms in an expanded answer."""
MAX_ARGUMENTS = 50
"""The most distinct symbols in an answer that is neither."""
MAX_DIGITS = 60_000
"""The most digits in the numbers of a covariance."""

_MAX_DEPTH = 100  # sympy recurses through a nested expression.
_MAX_BITS = 50_000  # Its rationals are slower than FLINT's.
_SHORT_TERMS = 150
_PRIME = 2**62 - 57


def exact(equations: Equations, *quantities: Quantity) -> list[Expr]:
    """The value of each quantity. They share their intermediate results."""
    sizes, generators = measure(equations, *quantities)
    rational = RationalMoments(equations)
    plain = Moments(equations, lambda expression: expression)
    return [
        _symbolic(plain, quantity, size, generators)
        if size.symbols
        else to_rational(quantity(rational))
        for quantity, size in zip(quantities, sizes, strict=True)
    ]


def _symbolic(plain: Moments, quantity: Quantity, size: Size, generators: set[Expr]) -> Expr:
    nested = size.symbols <= MAX_SYMBOLS and size.depth <= _MAX_DEPTH and size.bits <= _MAX_BITS
    field = Field(generators, budget=2e5 if nested else 4e7)
    with suppress(TooLargeError):
        ratio = quantity(Moments(plain.equations, field.lift))
        short = max(ratio.terms, ratio.top.total_degree()) <= _SHORT_TERMS
        if short and all(generator.is_Symbol or generator.is_Float for generator in generators):
            return field.factored(ratio.top, ratio.bottom)
        if short or (not nested and ratio.terms <= MAX_TERMS):
            return field.expression(ratio.top) / field.expression(ratio.bottom)
    if quantity(generic(plain.equations)) == 0:
        return S.Zero
    if nested:
        return quantity(plain)
    symbols = sorted(set().union(*(generator.free_symbols for generator in generators)), key=str)
    if len(symbols) > MAX_ARGUMENTS:
        raise InputError(
            "the answer is too large to write out. Share coefficients between steps (beta, not "
            f"beta[t]), fix some to numbers ({len(symbols):,} are free), or shorten the horizon."
        )
    return _unexpanded(plain.equations, quantity, symbols)


class Unexpanded(Function):  # type: ignore[misc]
    """An answer too long to write out. It becomes a number once its symbols are given numbers."""


def _unexpanded(equations: Equations, quantity: Quantity, symbols: list[Symbol]) -> Expr:
    class unexpanded(Unexpanded):
        @classmethod
        def eval(cls, *arguments: Expr) -> Expr | None:
            if not all(argument.is_number for argument in arguments):
                return None
            values = (to_exact(argument, "a coefficient") for argument in arguments)
            return exact(equations.substituted(dict(zip(symbols, values, strict=True))), quantity)[
                0
            ]

    return unexpanded(*symbols)


def measure(equations: Equations, *quantities: Quantity) -> tuple[list[Size], set[Expr]]:
    """How large each quantity's answer is when nested, and the generators that they involve."""
    generators: set[Expr] = set()

    def generator(part: Expr) -> Size:
        generators.add(part)
        return Size(1, 0, 0)

    def number(value: fmpq) -> Size:
        return Size(0, 0, log2(int(max(abs(value.p), value.q))))

    moments = Moments(equations, lambda expression: evaluate(expression, number, generator))
    sizes = [quantity(moments) for quantity in quantities]
    # Regressing cancels most of the digits that the dry run counts, so go by the covariances.
    bits = max((size.bits for size in moments.known() or sizes), default=0)
    if (digits := log10(2) * bits) > MAX_DIGITS:
        raise InputError(
            f"the exact covariances would have about {digits:,.0f} digits, and the limit is "
            f"{MAX_DIGITS:,}. Round the coefficients or shorten the horizon."
        )
    return [replace(size, bits=bits) for size in sizes], generators


def generic(equations: Equations) -> Moments:
    """The moments at a random point modulo a large prime, to tell which vanish identically.

    By the Schwartz-Zippel lemma, one of degree d that does not is 0 here with probability d / 2⁶².
    """
    rng = Random(0)
    generator = cache(lambda _: nmod(rng.randrange(_PRIME), _PRIME))

    def number(value: fmpq) -> nmod:
        return nmod(value.p, _PRIME) / nmod(value.q, _PRIME)

    return Moments(equations, lambda expression: evaluate(expression, number, generator))


def approximate(equations: Equations, point: Mapping[Expr, Value]) -> Moments:
    """The moments in floating point. Symbols take floats or arrays from `point`, or else NaN."""

    def generator(part: Expr) -> Value:
        if part.is_number:
            return float(part)
        if part.is_Symbol:
            return point.get(part, nan)
        symbols = list(part.free_symbols)
        return lambdify(symbols, part, dummify=True)(*map(generator, symbols))

    def number(value: fmpq) -> float:
        return float(to_rational(value))  # sympy's overflows to infinity, where FLINT's raises.

    return Moments(equations, lambda expression: evaluate(expression, number, generator))


@dataclass(slots=True, eq=False)
class Size:
    """An arithmetic that tracks how large a result would be, without computing it."""

    symbols: float
    depth: int
    bits: float

    def __add__(self, other: Size) -> Size:
        return self._join(other, max(self.bits, other.bits))

    def __mul__(self, other: Size) -> Size:
        return self._join(other, self.bits + other.bits)

    __sub__, __truediv__ = __add__, __mul__

    def _join(self, other: Size, bits: float) -> Size:
        symbols = float(self.symbols + other.symbols)
        return Size(symbols, max(self.depth, other.depth) + (symbols > 0), bits)
