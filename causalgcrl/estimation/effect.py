"""What `estimate` returns."""

from __future__ import annotations

import html
import math
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from causalgcrl.errors import InputError
from causalgcrl.estimation.overlap import Overlap, draw_overlap
from causalgcrl.files import PathLike
from causalgcrl.graph.verdicts.deciding import Verdict
from causalgcrl.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERSION = 1


@dataclass(frozen=True, slots=True)
class MeanEstimate:
    """One of the means in a query.

    Parameters
    ----------
    query : str
        The mean, such as "E[gain | do(quit=1)]".
    value : Estimate or None
        Its estimate, if it is recoverable.
    bounds : (float, float) or None
        Otherwise, what the data allow.
    formula : str or None
        What was estimated.
    effective_size : float or None
        How many equally weighted units its weights are worth. None for a formula that is counted.
    """

    query: str
    value: Estimate | None = None
    bounds: tuple[float, float] | None = None
    formula: str | None = None
    effective_size: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True, repr=False, eq=False)
class Effect:
    """An estimate of a query, or bounds on it.

    Parameters
    ----------
    query : str
        The query, as it was written.
    verdict : Verdict
        Whether the graph lets these data determine it.
    method : str
        "doubly robust", "counting" or "bounds".
    units : int
        How many rows, or episodes of a long table, the study has.
    value : Estimate or None
        The estimate with its 95% interval. None unless the query is proved recoverable.
    bounds : (float, float) or None
        Otherwise, what the data allow, before sampling error, and under `gamma` if it was given.
    crude : Estimate or None
        The same figure among the complete rows that have the query's values, adjusted for nothing.
    means : tuple of MeanEstimate
        The one or two means in the query.
    gamma : float or None
        The limit on hidden bias that narrowed `bounds`.
    sign_gamma : float or None
        The least Γ at which the bounds hold no effect: a difference of 0, or a ratio of 1. It is
        infinite if none does.
    overlap : tuple of Overlap
        The fitted chances of each treatment, and of being seen or selected.
    warnings : tuple of str
        Where overlap is poor.
    notes : tuple of str
        How the table was read, why the query is not recoverable, and what the bounds assume.
    """

    query: str
    verdict: Verdict
    method: str
    units: int
    value: Estimate | None = None
    bounds: tuple[float, float] | None = None
    crude: Estimate | None = None
    means: tuple[MeanEstimate, ...] = ()
    gamma: float | None = None
    sign_gamma: float | None = None
    overlap: tuple[Overlap, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def formula(self) -> str | None:
        """What was estimated: a line for each mean that has a formula."""
        return "\n".join(f"{m.query} = {m.formula}" for m in self.means if m.formula) or None

    @property
    def effective_size(self) -> float | None:
        """The smaller effective sample size of the query's means."""
        return min((m.effective_size for m in self.means if m.effective_size), default=None)

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw the overlap: the fitted chances of those that have each value and those that do not.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, as PNG, SVG or PDF.
        """
        from causalgcrl.graph.drawing.figure import save_picture

        if not self.overlap:
            raise InputError(
                "no propensity was fitted for this query, so there is no overlap to draw."
            )
        figure = draw_overlap(self.overlap)
        if path:
            save_picture(figure, path)
        return figure

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON. A number that is not finite becomes null."""
        means = [{name: _plain(getattr(m, name)) for name in m.__slots__} for m in self.means]
        overlap = [{"label": step.label, "scarce": step.scarce} for step in self.overlap]
        found = {name: getattr(self, name) for name in (*self.__slots__, "effective_size")}
        found |= {"verdict": str(self.verdict), "means": means, "overlap": overlap}
        return {"version": VERSION} | {name: _plain(value) for name, value in found.items()}

    def __str__(self) -> str:
        rows = []
        if self.value:
            rows.append(("estimate", f"{_interval(self.value)}, {self.method}"))
        if self.bounds:
            assumed = f"at Γ = {self.gamma:g}" if self.gamma else "with no limit on hidden bias"
            rows.append(("bounds", f"{_range(self.bounds)}, {assumed}, before sampling error"))
        if self.sign_gamma:
            finite = math.isfinite(self.sign_gamma)
            rows.append(
                (
                    "sign",
                    f"could change at Γ = {self.sign_gamma:.3g}" if finite else "holds at any Γ",
                )
            )
        if self.crude:
            rows.append(("crude", _interval(self.crude)))
        size = self.effective_size
        rows.append(("units", f"{self.units:,}" + (f", effectively {size:,.0f}" if size else "")))
        verdict = "undecided" if self.verdict is Verdict.UNKNOWN else self.verdict.replace("_", " ")
        lines = [_wrapped(f"{self.query} is {verdict}.", "")]
        lines += [f"  {name:9} {text}" for name, text in rows]
        for mean in self.means:
            if len(self.means) > 1:
                figure = _interval(mean.value) if mean.value else _range(mean.bounds or ())
                lines += ["", _wrapped(f"{mean.query}: {figure}", "  ")]
            if mean.formula:
                lines.append(_wrapped(f"= {mean.formula}", "    "))
        for paragraph in self.warnings + self.notes:
            lines += ["", _wrapped(paragraph, "  ")]
        return "\n".join(lines)

    def __repr__(self) -> str:
        figure = _interval(self.value) if self.value else _range(self.bounds or ())
        return f"<Effect: {self.query}: {figure}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _figures(values: tuple[float, ...]) -> list[str]:
    """Three decimals, or more where that would show under two digits of the spread."""
    spread = max(values) - min(values)
    decimals = 1 - math.floor(math.log10(spread)) if 1e-15 < spread < 0.01 else 3
    return [f"{value:,.{decimals}f}" for value in values]


def _interval(estimate: Estimate) -> str:
    return "{} [{}, {}]".format(*_figures(estimate))


def _range(bounds: tuple[float, ...]) -> str:
    return " to ".join(_figures(bounds))


def _wrapped(text: str, indent: str) -> str:
    if len(text) > 900:
        text = f"{text[:600]} ... {text[-200:]}"
    return textwrap.fill(
        text, 96, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Estimate):
        return dict(zip(value._fields, map(_plain, value), strict=True))
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
