"""Where to draw each node: over time on a grid of steps by variables, else in layers."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.names import variable_and_step
from causalgcrl.graph.separation import topological_order

MAX_DRAWN_NODES, MAX_DRAWN_STEPS = 300, 10
Positions = dict[str, tuple[float, float]]


def layout(graph: nx.DiGraph, important: Sequence[str]) -> tuple[Positions, list[float]]:
    """A column and a row for each node to draw, and the columns that stand for steps left out."""
    nodes = [node for node in topological_order(graph) if not graph.nodes[node].get("bidirected")]
    places = {node: variable_and_step(node) for node in nodes}
    timed = {node: (name, step) for node, (name, step) in places.items() if step is not None}
    if 2 * len(timed) <= len(nodes):
        _check_size(nodes)
        return _layers(graph, nodes), []
    columns, gaps = _columns(timed, important)
    shown = [node for node in nodes if node not in timed or timed[node][1] in columns]
    _check_size(shown)
    rows = {
        name: i for i, name in enumerate(dict.fromkeys(timed[n][0] for n in shown if n in timed))
    }
    # Each variable sits a little right of the one above, so that arrows within a step fan out.
    slant = {name: 0.45 * (row % 2) for name, row in rows.items()}
    positions = {
        node: (columns[timed[node][1]] + slant[timed[node][0]], -float(rows[timed[node][0]]))
        for node in shown
        if node in timed
    }
    for causes, y in ((True, 1.2), (False, -len(rows) - 0.1)):
        side = [n for n in shown if n not in timed and causes == (graph.out_degree(n) > 0)]
        wanted = {node: _beside(graph, node, positions) for node in side}
        x = -float("inf")
        for node in sorted(side, key=wanted.__getitem__):
            positions[node] = (x := max(x + 0.8, wanted[node]), y)
    return positions, [gap + 0.22 for gap in gaps]


def _check_size(nodes: list[str]) -> None:
    if not 0 < len(nodes) <= MAX_DRAWN_NODES:
        raise InputError(f"a drawing takes 1 to {MAX_DRAWN_NODES} nodes, not {len(nodes):,}.")


def _columns(
    timed: dict[str, tuple[str, int]], important: Sequence[str]
) -> tuple[dict[int, float], list[float]]:
    steps = sorted({step for _, step in timed.values()})
    kept = steps
    if len(steps) > MAX_DRAWN_STEPS:
        centres = [timed[node][1] for node in important if node in timed]
        wanted = [*centres, steps[0], steps[-1], *(c + d for d in (1, -1) for c in centres)]
        wanted += [steps[1], steps[-2]]
        kept = sorted([s for s in dict.fromkeys(wanted) if s in steps][:MAX_DRAWN_STEPS])
    columns, gaps, x = dict[int, float](), [], 0.0
    for step in kept:
        if columns and steps[steps.index(step) - 1] not in columns:
            gaps.append(x - 0.1)
            x += 0.8
        columns[step], x = x, x + 1
    return columns, gaps


def _beside(graph: nx.DiGraph, node: str, positions: Positions) -> float:
    """The mean column of the node's neighbours."""
    around = [positions[other][0] for other in nx.all_neighbors(graph, node) if other in positions]
    return fmean(around or [0])


def _layers(graph: nx.DiGraph, nodes: list[str]) -> Positions:
    """Causes on the left. Within a layer, each node moves level with its neighbours."""
    visible = graph.subgraph(nodes)
    depth: dict[str, int] = {}
    for node in nodes:
        depth[node] = max((depth[parent] + 1 for parent in visible.pred[node]), default=0)
    for node in reversed(nodes):
        if not visible.pred[node] and visible.succ[node]:
            depth[node] = min(depth[child] for child in visible.succ[node]) - 1
    layers = [[node for node in nodes if depth[node] == x] for x in sorted(set(depth.values()))]
    height = dict.fromkeys(nodes, 0.0)
    for layer in (layers + layers[::-1]) * 4:
        level = {n: fmean([height[m] for m in nx.all_neighbors(visible, n)] or [0]) for n in layer}
        for i, node in enumerate(sorted(layer, key=level.__getitem__)):
            height[node] = 1.3 * (i - (len(layer) - 1) / 2)
    # Every other layer is shifted, so that a long arrow seldom runs through a row of nodes.
    return {node: (depth[node], -height[node] + 0.5 * (depth[node] % 2)) for node in nodes}
