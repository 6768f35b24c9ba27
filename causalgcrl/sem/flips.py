"""Search the free coefficients for a valid model in which two signs disagree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
from sympy import Expr, Rational, Symbol, check_assumptions

from causalgcrl.errors import InputError
from causalgcrl.graph.separation import Names
from causalgcrl.sem.bias import QUANTITIES, SlopeQuery
from causalgcrl.sem.model import InvalidModelError, LinearSEM
from causalgcrl.sem.polynomials import TooLargeError
from causalgcrl.sem.printing import as_text, in_full, latex_rows
from causalgcrl.sem.proofs import prove_agreement
from causalgcrl.sem.signs import on_grid, on_line

Point = Mapping[Symbol, Rational]

# The search widens from the values that make the simplest witnesses.
_MAGNITUDES = ("1", "1 1/2", "1 1/2 1/10", "1/2 1/4 1/10 1/100", "10 2 1 3/4 1/2 1/10 1/100")
_POINTS = 1000
_LINES = 120
_WORK = 3e7


class FlipVerdict(StrEnum):
    FOUND = "found"
    IMPOSSIBLE = "impossible"
    NONE_FOUND = "none_found"


@dataclass(frozen=True, slots=True)
class SignFlip:
    """Whether two quantities can have opposite signs, with the witness or the proof.

    Parameters
    ----------
    between : pair of str
        The two quantities.
    verdict : {"found", "impossible", "none_found"}
        Whether a valid model gives them opposite signs.
    reason : str
        The proof, or what was tried.
    witness : mapping, optional
        A value for every free coefficient, which together make such a model.
    values : mapping
        The two quantities in that model.
    """

    between: tuple[str, str]
    verdict: FlipVerdict
    reason: str
    witness: Point | None = None
    values: Mapping[str, Expr] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON's types."""
        witness = self.witness and {str(k): in_full(v) for k, v in self.witness.items()}
        return {
            "between": list(self.between),
            "verdict": str(self.verdict),
            "reason": self.reason,
            "witness": witness,
            "values": {name: in_full(value) for name, value in self.values.items()},
        }

    def __str__(self) -> str:
        lines = [self._headline()]
        if self.witness:
            lines.append("  at " + ", ".join(f"{k} = {v}" for k, v in self.witness.items()))
            lines += [
                f"  {name.replace('_', ' ')} = {as_text(v)}" for name, v in self.values.items()
            ]
        return "\n".join(lines)

    def latex(self) -> str:
        """The same as a LaTeX formula."""
        values = [(name.replace("_", " "), value) for name, value in self.values.items()]
        rows = [*self.witness.items(), *values] if self.witness else []
        return latex_rows([self._headline(), *rows])

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _headline(self) -> str:
        heading = f"{' against '.join(self.between)}: {self.verdict}".replace("_", " ")
        return f"{heading}. {self.reason}"


def find_sign_flip(
    model: LinearSEM,
    y: str,
    x: str,
    given: Names = (),
    *,
    between: Sequence[str] = ("effect", "slope"),
    holding: Names = (),
    seed: int = 0,
) -> SignFlip:
    """Can two of "effect", "slope" and "reverse_slope" be strictly opposite in sign?

    `found` comes with rational values, checked exactly in a valid model, and `impossible` with a
    proof. `none_found` proves nothing. Assumptions on symbols, such as `positive`, are respected.

    Parameters
    ----------
    model : LinearSEM
        The linear model.
    y, x : str
        The outcome and the action.
    given : str or iterable of str
        The nodes that the regression adjusts for.
    between : pair of str
        The two quantities to compare.
    holding : str or iterable of str
        Other nodes that the effect sets from outside, and the regression adjusts for.
    seed : int
        Fixes the random points of the search.

    Returns
    -------
    SignFlip
    """
    pair = _two_quantities(between)
    regression = SlopeQuery.of(model, y, x, given, holding)
    if not model.varies(y, regression.given):
        return SignFlip(
            pair, FlipVerdict.IMPOSSIBLE, f"The given nodes determine {y}: its slope is 0."
        )
    if "effect" not in pair:
        reason = "Each is the same partial covariance over a positive variance."
        return SignFlip(pair, FlipVerdict.IMPOSSIBLE, reason)
    # By that argument, what holds for the slope holds for the reverse slope.
    if not model.symbols:
        return compare_signs(_values(model, regression, pair))
    if proof := prove_agreement(model, regression):
        return SignFlip(pair, FlipVerdict.IMPOSSIBLE, proof)
    search = _Search(model, regression, np.random.default_rng(seed))
    for point in search.candidates():
        with suppress(InvalidModelError, ZeroDivisionError):
            flip = compare_signs(_values(model.subs(point), regression, pair))
            allowed = all(check_assumptions(v, symbol) is not False for symbol, v in point.items())
            if allowed and flip.verdict == FlipVerdict.FOUND:
                return replace(flip, witness=point)
    return SignFlip(pair, *search.conclusion())


def _two_quantities(between: Sequence[str]) -> tuple[str, str]:
    names = [name.lower().replace(" ", "_").replace("-", "_") for name in between]
    if len(names) != 2 or len(set(names) & set(QUANTITIES)) != 2:
        raise InputError(f"Compare two of {', '.join(QUANTITIES)}, not {between!r}.")
    return names[0], names[1]


def compare_signs(values: Mapping[str, Expr]) -> SignFlip:
    """The verdict on two named numbers, from a model that has no free coefficient."""
    (first, one), (second, other) = values.items()
    if (one.is_positive and other.is_negative) or (one.is_negative and other.is_positive):
        reason = "The signs are opposite in this valid model."
        return SignFlip((first, second), FlipVerdict.FOUND, reason, {}, values)
    reason = "No coefficient is free, and the signs are not opposite."
    return SignFlip((first, second), FlipVerdict.IMPOSSIBLE, reason)


def _values(model: LinearSEM, regression: SlopeQuery, pair: tuple[str, str]) -> dict[str, Expr]:
    quantities = (getattr(regression, name) for name in pair)
    return dict(zip(pair, model.evaluate(*quantities), strict=True))


class _Search:
    """Tries random simple values in floats, then whole lines through the valid ones exactly."""

    def __init__(self, model: LinearSEM, regression: SlopeQuery, rng: np.random.Generator) -> None:
        self.model, self.regression, self.rng = model, regression, rng
        self.points = self.valid = self.lines = self.crossings = 0

    def candidates(self) -> Iterator[Point]:
        bases: list[Point] = []
        for magnitudes in _MAGNITUDES:
            yield from self._sample([Rational(text) for text in magnitudes.split()], bases)
        symbols = self.model.symbols
        lines = 1 if len(symbols) == 1 else _LINES
        with suppress(TooLargeError):
            for line in range(lines):
                free, base = symbols[line % len(symbols)], bases[self.rng.integers(len(bases))]
                with suppress(ZeroDivisionError):
                    for value in on_line(self.model, self.regression, free, base, _WORK / lines):
                        if check_assumptions(value, free) is not False or not _only_signed(free):
                            self.crossings += 1
                            yield {**base, free: value}
                    self.lines += 1

    def conclusion(self) -> tuple[FlipVerdict, str]:
        if len(self.model.symbols) == self.lines == 1 and not self.crossings:
            return FlipVerdict.IMPOSSIBLE, (
                f"Signs change only at finitely many values of {self.model.symbols[0]}, and they "
                "agree on every interval between those in which the model is valid."
            )
        return FlipVerdict.NONE_FOUND, (
            f"The signs agreed in all {self.valid:,} valid models among {self.points:,} drawn, and "
            f"along {self.lines} lines. That is no proof."
        )

    def _sample(self, magnitudes: list[Rational], bases: list[Point]) -> Iterator[Point]:
        """Yield the likeliest flips among random points, and add some valid ones to `bases`."""
        menu = [*magnitudes, *(-value for value in magnitudes)]
        variances = set((self.model.equations.noise or {}).values())
        size = min(_POINTS, 10**7 // len(self.model.graph) // 5 + 1)
        picks = {}
        for symbol in self.model.symbols:
            low = len(magnitudes) if symbol.is_nonpositive else 0
            high = len(magnitudes) if symbol.is_nonnegative or symbol in variances else len(menu)
            picks[symbol] = self.rng.integers(low, max(high, low + 1), size)
        floats = np.array(menu, dtype=float)
        valid, sign = on_grid(self.model, self.regression, {s: floats[i] for s, i in picks.items()})
        self.points, self.valid = self.points + size, self.valid + int(valid.sum())

        def point(draw: int) -> Point:
            return {symbol: menu[indices[draw]] for symbol, indices in picks.items()}

        bases += map(point, np.argsort(~valid, kind="stable")[: np.clip(valid.sum(), 1, 20)])
        flips = np.flatnonzero(valid & (sign < 0))
        minuses = sum(indices[flips] >= len(magnitudes) for indices in picks.values())
        yield from map(point, flips[np.argsort(minuses, kind="stable")[:3]])


def _only_signed(symbol: Symbol) -> bool:
    """Whether what the symbol assumes holds on whole half-lines, unlike being an integer."""
    return symbol.is_integer is None and symbol.is_irrational is None
