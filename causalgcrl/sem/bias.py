"""Split a regression slope into the causal effect, a back-door part and a hindsight part."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sympy import Expr

from causalgcrl.graph.separation import Dag, Names
from causalgcrl.intervals import Estimate
from causalgcrl.sem.exact import Quantity, generic
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.moments import Moments, Value
from causalgcrl.sem.printing import as_text, in_full, latex_rows

QUANTITIES = ("effect", "slope", "reverse_slope")
_LABELS = {
    "effect": "causal effect",
    "back_door": "+ back-door part",
    "hindsight": "+ hindsight part",
    "slope": "= slope",
    "reverse_slope": "reverse slope",
}
_FITTED_LABELS = {"bias": "slope - effect", "observed_slope": "slope in the rows"}


@dataclass(frozen=True, slots=True)
class SlopeQuery:
    """The regression of y on x and `given`, beside the effect that it is meant to estimate."""

    y: str
    x: str
    given: tuple[str, ...]
    holding: tuple[str, ...]
    """Nodes that the effect sets from outside, and that the regression can only adjust for."""

    @classmethod
    def of(cls, model: LinearSEM, y: str, x: str, given: Names, holding: Names = ()) -> SlopeQuery:
        held = model.nodes(holding, x, y)
        regressors = model.regressors([*held, *model.nodes(given)], x, y)
        model.require_variation(x, regressors)
        return cls(y, x, tuple(regressors), tuple(held))

    def effect(self, moments: Moments) -> Value:
        return moments.effect(self.y, self.x, self.holding)

    def slope(self, moments: Moments) -> Value:
        return moments.slope(self.y, self.x, self.given)

    def reverse_slope(self, moments: Moments) -> Value:
        return moments.slope(self.x, self.y, self.given)


@dataclass(frozen=True, slots=True)
class Bias:
    """Where a slope comes from: slope = effect + back_door + hindsight.

    Parameters
    ----------
    effect : sympy.Expr
        The slope of E[y | do(x)].
    back_door : sympy.Expr
        The slope given only the non-descendants of x, less the effect.
    hindsight : sympy.Expr
        What conditioning on descendants of x, such as the goal, adds to that slope.
    slope : sympy.Expr
        The coefficient of x when y is regressed on x and the given nodes.
    reverse_slope : sympy.Expr or None
        The slope of x on y, which GCRL-SL fits. None if the given nodes determine y.
    intervals : mapping of str to Estimate
        For a fitted model, each of the above by name; `bias`, the slope less the effect; and
        `observed_slope`, as the rows have it, where the graph makes the slope equal to another.
    """

    effect: Expr
    back_door: Expr
    hindsight: Expr
    slope: Expr
    reverse_slope: Expr | None
    intervals: Mapping[str, Estimate] = field(default_factory=dict, hash=False)

    @property
    def found(self) -> bool:
        """Whether the slope differs from the effect: in a fitted model, beyond its interval."""
        if bias := self.intervals.get("bias"):
            return bias.low > 0 or bias.high < 0
        return bool(self.back_door + self.hindsight != 0)

    def to_dict(self) -> dict[str, Any]:
        """Each part as exact text or, for a fitted model, as its value, low and high."""
        if self.intervals:
            names = _LABELS | _FITTED_LABELS
            return {n: self.intervals[n]._asdict() if n in self.intervals else None for n in names}
        values = {name: getattr(self, name) for name in _LABELS}
        return {name: None if v is None else in_full(v) for name, v in values.items()}

    def __str__(self) -> str:
        return "\n".join(f"{label:<17} {as_text(value)}" for label, value in self._rows())

    def latex(self) -> str:
        """The same as a LaTeX formula."""
        return latex_rows(self._rows())

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _rows(self) -> list[tuple[str, Expr | Estimate | None]]:
        shown = {name: getattr(self, name) for name in _LABELS} | dict(self.intervals)
        labels = _LABELS | _FITTED_LABELS
        return [(labels[name], value) for name, value in shown.items()]


def decompose_bias(
    model: LinearSEM, y: str, x: str, given: Names = (), *, holding: Names = ()
) -> Bias:
    """Split the slope of y on x into the causal effect, a back-door part and a hindsight part.

    Parameters
    ----------
    model : LinearSEM
        The linear model.
    y, x : str
        The outcome and the action.
    given : str or iterable of str
        The nodes that the regression adjusts for. Add `model.selection` for the selected data.
    holding : str or iterable of str
        Other nodes that the effect sets from outside, and the regression adjusts for.

    Returns
    -------
    Bias
        With intervals, if the model is fitted.
    """
    regression = SlopeQuery.of(model, y, x, given, holding)
    later = Dag.of(model.graph).descendants([x]) - set(regression.holding)
    earlier = model.regressors(
        [*regression.holding, *(n for n in model.nodes(given) if n not in later)]
    )
    model.require_variation(x, earlier)
    structure = generic(model.equations)

    def simplest(quantity: Quantity, simpler: Quantity) -> Quantity:
        return simpler if quantity(structure) == simpler(structure) else quantity

    without_later = replace(regression, given=tuple(earlier))
    if set(earlier) == set(regression.given):
        without_later = regression
    adjusted = simplest(without_later.slope, regression.effect)
    slope = simplest(regression.slope, adjusted)
    quantities: dict[str, Quantity] = {
        "effect": regression.effect,
        "back_door": _difference(adjusted, regression.effect),
        "hindsight": _difference(slope, adjusted),
        "slope": slope,
    }
    if model.varies(y, regression.given):
        quantities["reverse_slope"] = regression.reverse_slope
    values = dict(zip(quantities, model.evaluate(*quantities.values()), strict=True))
    quantities["bias"] = _difference(slope, regression.effect)
    if slope != regression.slope:
        quantities["observed_slope"] = regression.slope
    return Bias(**{"reverse_slope": None, **values}, intervals=model.intervals(quantities))


def _difference(first: Quantity, second: Quantity) -> Quantity:
    if first == second:
        return lambda moments: moments.zero
    return lambda moments: first(moments) - second(moments)
