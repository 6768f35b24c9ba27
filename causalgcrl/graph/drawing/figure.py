"""Draw a graph with a path highlighted."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Patch

from causalgcrl.arrays import Floats
from causalgcrl.errors import InputError
from causalgcrl.files import PathLike, replacing
from causalgcrl.graph.drawing.layout import layout
from causalgcrl.graph.names import variable_and_step
from causalgcrl.graph.reading.converting import as_graph
from causalgcrl.graph.separation import colliders

MAX_DRAWN_EDGES = 1_500
INK, FAINT, PATH = "#22272e", "#8b949e", "#d1242f"
SELECTION, EXTERNAL, COLLIDER = "#ffd98a", "#cfe5ff", "#ffd0d4"
INDICATOR, HIDING = "#d4f0d9", "#2da44e"


def draw_graph(
    graph: nx.DiGraph,
    path: Sequence[str] | None = None,
    given: Collection[str] = (),
    title: str | None = None,
) -> Figure:
    """A figure of the graph, with `path` in red and the nodes in `given` boxed.

    Of a long horizon it shows the first and last steps, and those where the path ends or turns.
    A dotted line joins a variable that may be missing to its indicator.

    Parameters
    ----------
    graph : networkx.DiGraph, path or another library's graph
        What to draw.
    path : sequence of str, optional
        The nodes of a path, such as a result's `witness`.
    given : collection of str
        The nodes that are conditioned on or set.
    title : str, optional
        Text above the graph.

    Returns
    -------
    matplotlib.figure.Figure
    """
    graph = as_graph(graph)
    path = list(path or ())
    meeting = colliders(graph, path)
    positions, gaps = layout(graph, [*path[:2], *path[-2:], *given, *meeting])
    labels = {node: _wrapped(str(node)) for node in positions}
    lines = [label.split("\n") for label in labels.values()]
    longest = max(len(line) for label in lines for line in label)
    half = np.array([max(0.25, 0.045 * longest + 0.07), 0.17 + 0.07 * max(map(len, lines))])
    spacing = 2 * half + (0.75, 0.5)
    points = {node: np.array(position) * spacing for node, position in positions.items()}
    axes = _canvas(np.array(list(points.values())), half, title)
    write = partial(axes.text, ha="center", va="center", color=INK, parse_math=False, zorder=5)
    indicators = {indicator for _, indicator in graph.nodes(data="missing")}
    marks = {node: {**graph.nodes[node], "indicator": node in indicators} for node in points}
    shapes = {}
    for node, point in points.items():
        roles = {"boxed": node in given, "lit": node in path, "ringed": node in meeting}
        shapes[node] = _node(axes, point, half, marks[node], **roles)
        write(point[0], point[1], labels[node], fontsize=9)
    for tail, head, both, lit in _arrows(graph, positions, path):
        others = np.array([point for node, point in points.items() if node not in (tail, head)])
        bend = _bend(points[tail], points[head], others, half, curved=both)
        arrow = FancyArrowPatch(
            tuple(points[tail]),
            tuple(points[head]),
            patchA=shapes[tail],
            patchB=shapes[head],
            arrowstyle="<|-|>" if both else "-|>",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=13 if lit else 10,
            color=PATH if lit else FAINT,
            linewidth=2.2 if lit else 1,
            linestyle=(0, (3, 2)) if both or graph.nodes[tail].get("latent") else "-",
            zorder=3 if lit else 2,
            clip_on=False,
        )
        axes.add_patch(arrow)
    for node, point in points.items():
        if (indicator := marks[node].get("missing")) in points:
            link = FancyArrowPatch(
                tuple(point),
                tuple(points[indicator]),
                arrowstyle="-",
                connectionstyle="arc3,rad=0.3",  # Clear of an arrow between the two.
                color=HIDING,
                linestyle=":",
                linewidth=1.6,
            )
            axes.add_patch(link)
    rows = {point[1] for node, point in points.items() if variable_and_step(node)[1] is not None}
    for x, y in product(gaps, rows):
        write(x * spacing[0], y, "· · ·", fontsize=13)
    _legend(axes, list(marks.values()), path, given, meeting)
    return axes.figure  # type: ignore[return-value]


def _wrapped(name: str) -> str:
    """A long name on up to three lines, broken between its words however they are joined."""
    spaced = re.sub(r"(?<=[a-z_.])(?=[A-Z])|(?<=_)", " ", name.replace(" ", "\xa0 "))
    lines = textwrap.wrap(spaced, 16, max_lines=3, placeholder="…")
    return "\n".join(line.replace(" ", "") for line in lines)


def picture_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix == "pgf" or suffix not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(
            f"{path}: cannot draw this kind of file. End its name in .png, .svg or .pdf."
        )
    return suffix


def save_picture(figure: Figure, path: PathLike) -> None:
    dots = min(200, 6_000 / max(figure.get_size_inches()))
    with replacing(path) as scratch:
        figure.savefig(scratch, format=picture_format(path), dpi=dots, bbox_inches="tight")


def _arrows(
    graph: nx.DiGraph, shown: Collection[str], path: list[str]
) -> list[tuple[str, str, bool, bool]]:
    """Each arrow's ends, whether it has two heads, and whether it is on the path."""
    lit, arrows = set(map(frozenset, pairwise(path))), []
    for head in shown:
        for tail in graph.predecessors(head):
            on_path = frozenset((tail, head)) in lit
            if tail in shown:
                arrows.append((tail, head, False, on_path))
            elif graph.nodes[tail].get("bidirected"):
                first = next(graph.successors(tail))
                arrows += [(first, head, True, on_path)] * (first != head and first in shown)
    if len(arrows) > MAX_DRAWN_EDGES:
        raise InputError(f"a drawing has a limit of {MAX_DRAWN_EDGES:,} edges. Draw fewer nodes.")
    return arrows


def _canvas(points: Floats, half: Floats, title: str | None) -> Axes:
    """Axes whose unit is one inch, so that nodes and their labels keep their proportions."""
    low, high = points.min(axis=0) - half - 0.3, points.max(axis=0) + half + 0.3
    (width, height), margin = high - low, 0.5
    wide = max(width, 6.0, 0.09 * len((title or "")[:100]))
    figure = Figure(figsize=(wide, height + 2 * margin))
    tall = height + 2 * margin
    axes = figure.add_axes(((1 - width / wide) / 2, margin / tall, width / wide, height / tall))
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    axes.set_title(textwrap.shorten(title or "", 100), fontsize=11, color=INK, parse_math=False)
    return axes


def _node(
    axes: Axes,
    point: Floats,
    half: Floats,
    marks: dict[str, Any],
    *,
    boxed: bool,
    lit: bool,
    ringed: bool,
) -> Patch:
    """As in the paper, a node that is conditioned on is a rectangle."""
    fills = {"selection": SELECTION, "external": EXTERNAL, "indicator": INDICATOR}
    fill = next((colour for mark, colour in fills.items() if marks.get(mark)), "white")
    style: dict[str, Any] = {
        "facecolor": COLLIDER if ringed else fill,
        "edgecolor": PATH if lit else INK,
        "linewidth": 2 if lit else 1,
        "linestyle": "--" if marks.get("latent") else "-",
        "zorder": 4,
    }
    if boxed or marks.get("selection"):
        (x, y), (width, height) = point - 0.9 * half, 1.8 * half
        return axes.add_patch(FancyBboxPatch((x, y), width, height, "round,pad=0.02", **style))
    return axes.add_patch(Ellipse(tuple(point), *(2 * half), **style))


def _bend(start: Floats, end: Floats, others: Floats, half: Floats, *, curved: bool) -> float:
    """The slightest curve from start to end that passes through the fewest other nodes."""
    along, chord = np.linspace(0, 1, 40)[:, None], end - start
    length = float(np.hypot(*chord))

    def crossings(bulge: float) -> int:
        control = (start + end) / 2 + bulge / length * np.array([chord[1], -chord[0]])
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end
        gaps = (curve[:, None] - others.reshape(-1, 2)) / (half + 0.06)
        return int(((gaps**2).sum(axis=2) < 1).any(axis=0).sum())

    sizes = [size for size in (0.35, 0.6, 0.8, 1.0, 1.3, 1.6, 2.0, 2.5) if size < 0.6 * length]
    bulges = [0.0] * (not curved) + [side * size for size in sizes or [0.2] for side in (-1, 1)]
    return min(bulges, key=crossings) / length


def _legend(
    axes: Axes,
    marks: list[dict[str, Any]],
    path: list[str],
    given: Collection[str],
    meeting: list[str],
) -> None:
    def node(label: str, marker: str, fill: str) -> Line2D:
        return Line2D([], [], label=label, marker=marker, ls="", ms=10, mfc=fill, mec=INK)

    def marked(flag: str) -> bool:
        return any(own.get(flag) for own in marks)

    entries = [
        (bool(path), Line2D([], [], label="open path", color=PATH, linewidth=2.2)),
        (bool(meeting), node("collider", "o", COLLIDER)),
        (bool(given), node("given or set", "s", "white")),
        (marked("selection"), node("selection", "s", SELECTION)),
        (marked("external"), node("external", "o", EXTERNAL)),
        (marked("indicator"), node("indicator", "o", INDICATOR)),
        (marked("missing"), Line2D([], [], label="hides", color=HIDING, linestyle=":")),
        (marked("latent"), Line2D([], [], label="latent", color=FAINT, linestyle="--")),
    ]
    if handles := [handle for used, handle in entries if used]:
        axes.figure.legend(
            handles=handles,
            loc="lower center",
            ncols=6,
            frameon=False,
            fontsize=9,
            columnspacing=1.2,
        )
