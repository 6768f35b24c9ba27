"""Plot where the effect and the slope disagree, over two coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sympy import Rational, Symbol

from causalgcrl.errors import InputError, brief
from causalgcrl.graph.separation import Names
from causalgcrl.sem.bias import SlopeQuery
from causalgcrl.sem.flips import find_sign_flip
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.signs import on_grid

_COLOURS = {"signs agree": "#dbe9f6", "signs disagree": "#d55e00", "no valid model": "#999999"}


def plot_sign_regions(
    model: LinearSEM,
    y: str,
    x: str,
    given: Names = (),
    *,
    over: Sequence[str | Symbol],
    limits: tuple[float, float] | None = None,
    holding: Names = (),
) -> Figure:
    """Colour the plane of two free coefficients by whether the effect and the slope agree.

    The reverse slope has the slope's sign, so the picture is also its own. Other free coefficients
    take their values in the search's witness, or 1/2 if it finds none; the caption lists them.

    Parameters
    ----------
    model : LinearSEM
        The linear model.
    y, x : str
        The outcome and the action.
    given : str or iterable of str
        The nodes that the regression adjusts for.
    over : pair of str or sympy.Symbol
        The coefficients on the two axes.
    limits : pair of float, optional
        The range of both axes: by default ±1 if standardised and ±2 if not, widened to the witness.
    holding : str or iterable of str
        Other nodes that the effect sets from outside, and the regression adjusts for.

    Returns
    -------
    matplotlib.figure.Figure
    """
    axes_symbols = [model.symbol(name) for name in over]
    if len(over) != 2 or len(set(axes_symbols)) != 2:
        raise InputError(f"plot over two different coefficients, not {brief(over) or 'none'}.")
    regression = SlopeQuery.of(model, y, x, given, holding)
    witness = find_sign_flip(model, y, x, given, holding=holding).witness or {}
    others = {s: witness.get(s, Rational(1, 2)) for s in model.symbols if s not in axes_symbols}
    reach = max(2 - model.standardized, *(1.1 * abs(witness.get(s, 0)) for s in axes_symbols))
    low, high = limits or (-float(reach), float(reach))
    if not -1e100 < low < high < 1e100:
        raise InputError(f"the limits must be finite and rise, not {low:g} and {high:g}.")

    # Every node holds a few arrays of pixels, so a long model gets fewer.
    pixels = int(np.clip((5e6 / len(model.graph)) ** 0.5, 40, 400))
    centres = low + (np.arange(pixels) + 0.5) * (high - low) / pixels
    point = {symbol: np.float64(value) for symbol, value in others.items()}
    point |= dict(zip(axes_symbols, (centres[None, :], centres[:, None]), strict=True))
    valid, sign = on_grid(model, regression, point)  # type: ignore[arg-type]
    region = np.where(valid, sign < 0, 2)

    figure = Figure(figsize=(5.5, 6), layout="constrained")
    axes = figure.subplots()
    palette = ListedColormap(list(_COLOURS.values()))
    extent = (low, high, low, high)
    axes.imshow(
        region, palette, vmin=0, vmax=2, origin="lower", extent=extent, interpolation="none"
    )
    axes.set_aspect("auto")
    conditions = f" given {brief(regression.given)}" if regression.given else ""
    title = fill(f"The effect of {x} on {y}, and the slope{conditions}", 60)
    axes.set_title(title, parse_math=False, fontsize=11)
    axes.set_xlabel(str(axes_symbols[0]), parse_math=False)
    axes.set_ylabel(str(axes_symbols[1]), parse_math=False)
    legend = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    axes.legend(
        handles=legend, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, frameon=False
    )
    if others:
        caption = brief((f"{symbol}={value}" for symbol, value in others.items()), 24)
        figure.supxlabel(fill(f"At {caption}", 80), parse_math=False, fontsize=8)
    return figure
