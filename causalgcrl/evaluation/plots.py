"""Draw policies against the behaviour policy."""

from pathlib import Path
from textwrap import fill

from matplotlib.figure import Figure

from causalgcrl.errors import InputError
from causalgcrl.evaluation.results import Comparison
from causalgcrl.files import PathLike, replacing

COLORS = {"improves": "#1b7837", "harms": "#b2182b"}


def plot_comparison(results: Comparison, path: PathLike | None = None) -> Figure:
    """Each estimate with its interval and, beside them, each gain's interval against Γ."""
    rows, bounded = results.rows(), {k: v for k, v in results.items() if v.bounds}
    if not rows:
        raise InputError("There is no estimate to plot.")
    figure = Figure((10 if bounded else 6, 1.9 + 0.35 * len(rows)), layout="constrained")
    axes, *others = figure.subplots(1, 1 + bool(bounded), squeeze=False)[0]
    axes.axvspan(rows[0][1].low, rows[0][1].high, color="0.9")
    for place, (name, (value, low, high), _) in enumerate(rows):
        color = COLORS.get(results[name].verdict, "0.3") if place else "0.3"
        axes.errorbar(value, place, xerr=[[value - low], [high - value]], fmt="o", color=color)
    axes.set_yticks(range(len(rows)), [name for name, _, _ in rows], parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(fill(next(iter(results.values())).measure, 60), parse_math=False)
    for beside in others:
        for name, result in bounded.items():
            beside.fill_between(*zip(*result.bounds, strict=True), alpha=0.3, label=name)
        beside.axhline(0, color="0.3", linewidth=1)
        beside.set(xlabel="hidden bias Γ", ylabel="gain over behaviour")
        for text in beside.legend(frameon=False).get_texts():
            text.set_parse_math(False)
    if path is not None:
        if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
            raise InputError(f"{path} must end in .png, .pdf or .svg.")
        with replacing(path) as scratch:
            figure.savefig(scratch, dpi=150)
    return figure
