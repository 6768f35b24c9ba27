"""d-separation, in linear time and with a witness.

A path is *open* given a set Z when each of its colliders (-> C <-) is in Z or has a descendant
in Z, and none of its other inner nodes is in Z. X and Y are d-separated by Z when no path between
them is open, and are then independent given Z in every model of the graph.

References
----------
.. [1] Shachter (1998). Bayes-Ball: the rational pastime. UAI.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from itertools import combinations, groupby, pairwise
from typing import Generic, TypeVar

import networkx as nx

from causalgcrl.errors import InputError, suggest
from causalgcrl.graph.reading.converting import as_graph

Names = str | Iterable[str]
N = TypeVar("N")
# A node, and whether the walk came in along an arrow that points at it.
_Visit = tuple[N, bool]


def closure(nodes: Iterable[N], neighbours: Callable[[N], Iterable[N]]) -> set[N]:
    """The nodes, and all that can be reached from them."""
    seen = set(nodes)
    stack = list(seen)
    while stack:
        for other in neighbours(stack.pop()):
            if other not in seen:
                seen.add(other)
                stack.append(other)
    return seen


@dataclass(frozen=True, slots=True)
class Dag(Generic[N]):
    """A view of a graph's arrows, cheap to cut as the rules of do-calculus require."""

    parents: Callable[[N], Iterable[N]]
    children: Callable[[N], Iterable[N]]

    @staticmethod
    def of(graph: nx.DiGraph) -> Dag[str]:
        return Dag(graph.predecessors, graph.successors)

    def cut(self, into: Set[N] = frozenset(), out_of: Set[N] = frozenset()) -> Dag[N]:
        """The graph without the arrows into some nodes and out of others."""
        if not into and not out_of:
            return self
        return Dag(
            lambda node: () if node in into else [n for n in self.parents(node) if n not in out_of],
            lambda node: (
                () if node in out_of else [n for n in self.children(node) if n not in into]
            ),
        )

    def ancestors(self, nodes: Iterable[N]) -> set[N]:
        """The nodes and their ancestors."""
        return closure(nodes, self.parents)

    def descendants(self, nodes: Iterable[N]) -> set[N]:
        """The nodes and their descendants."""
        return closure(nodes, self.children)

    def connected(self, x: Iterable[N], given: Set[N]) -> set[N]:
        """Every node at which an open path from `x` ends, those in `given` included."""
        return {node for node, _ in self._walk(x, given, {})}

    def distances(self, nodes: Iterable[N]) -> dict[N, int]:
        """How many edges, taken either way, lie between each node and the nearest of these."""
        found = dict.fromkeys(nodes, 0)
        queue = list(found)
        for node in queue:
            for other in (*self.parents(node), *self.children(node)):
                if other not in found:
                    found[other] = found[node] + 1
                    queue.append(other)
        return found

    def separated(self, x: Iterable[N], y: Collection[N], given: Set[N]) -> bool:
        return self.open_path(x, y, given) is None

    def open_path(self, x: Iterable[N], y: Collection[N], given: Set[N]) -> list[N] | None:
        """A shortest open path. Being shortest, the walk that the search finds repeats no node."""
        previous: dict[_Visit[N], _Visit[N] | None] = {}
        visits = self._walk(x, given, previous) if y else ()
        visit = next((visit for visit in visits if visit[0] in y), None)
        path = []
        while visit:
            path.append(visit[0])
            visit = previous[visit]
        return path[::-1] or None

    def directed_path(self, x: Iterable[N], y: Collection[N]) -> list[N] | None:
        return Dag(lambda _: (), self.children).open_path(x, y, frozenset())

    def _walk(
        self, x: Iterable[N], given: Set[N], previous: dict[_Visit[N], _Visit[N] | None]
    ) -> Iterator[_Visit[N]]:
        """Search breadth first along open paths [1], noting how each visit was reached."""
        open_colliders = self.ancestors(given)
        previous.update(((node, False), None) for node in x)
        queue = deque(previous)
        while queue:
            yield (visit := queue.popleft())
            node, inward = visit
            onward = []
            if node in open_colliders if inward else node not in given:
                onward += [(parent, False) for parent in self.parents(node)]
            if node not in given:
                onward += [(child, True) for child in self.children(node)]
            for step in onward:
                if step not in previous:
                    previous[step] = visit
                    queue.append(step)


def topological_order(graph: nx.DiGraph) -> list[str]:
    """The nodes, parents first. Refuses anything but a directed graph without cycles."""
    if not isinstance(graph, nx.DiGraph):
        raise InputError("Expected a networkx.DiGraph. For a file, call read_graph(path) first.")
    # Kahn's algorithm. networkx's own takes half as long again, and every query pays for one.
    waiting = dict(graph.in_degree)
    order = [node for node, count in waiting.items() if not count]
    children = dict(graph.adjacency())
    for node in order:
        for child in children[node]:
            waiting[child] -= 1
            if not waiting[child]:
                order.append(child)
    if len(order) < len(waiting):
        node, trail = next(node for node, count in waiting.items() if count), {}
        while node not in trail:
            trail[node] = next(parent for parent in graph.predecessors(node) if waiting[parent])
            node = trail[node]
        cycle = [node]
        while len(cycle) == 1 or cycle[-1] != node:
            cycle.append(trail[cycle[-1]])
        raise CycleError(cycle[::-1])
    return order


class CycleError(InputError):
    def __init__(self, cycle: list[str]) -> None:
        super().__init__(cycle)
        self.cycle = cycle

    def __str__(self) -> str:
        shown = self.cycle if len(self.cycle) < 14 else [*self.cycle[:9], "...", *self.cycle[-3:]]
        return (
            f"the graph has a cycle: {' -> '.join(map(str, shown))}. Remove one of its edges, or"
            " write feedback over time, as in A[t] -> B[t+1]."
        )


def known_nodes(graph: nx.DiGraph, names: Names) -> list[str]:
    """One name or several, as a list of the graph's nodes."""
    single = isinstance(names, str) or names in graph or not isinstance(names, Iterable)
    nodes: list[str] = []
    for name in [names] if single else names:
        if name not in graph and str(name) not in graph:
            raise InputError(f"the graph has no node {name!r}. {suggest(str(name), graph)}")
        nodes.append(name if name in graph else str(name))  # type: ignore[arg-type]
    return list(dict.fromkeys(nodes))


def open_path(graph: nx.DiGraph, x: Names, y: Names, given: Names = ()) -> list[str] | None:
    """A shortest path between two sets of nodes that is open given a third.

    Parameters
    ----------
    graph : networkx.DiGraph
        A DAG, or anything that `as_graph` takes.
    x, y : str or iterable of str
        Where the path starts and ends.
    given : str or iterable of str
        The nodes conditioned on. Marks such as `selection` or dagitty's `adjusted` add none.

    Returns
    -------
    list of str or None
        The path's nodes from `x` to `y`, or None if every path is blocked.
    """
    graph = as_graph(graph)
    topological_order(graph)
    sets = [known_nodes(graph, names) for names in (x, y, given)]
    for one, other in combinations(sets, 2):
        if shared := set(one) & set(other):
            raise InputError(
                f"the sets overlap in {', '.join(sorted(map(str, shared)))}. Name each node in"
                " only one of x, y and given."
            )
    return Dag.of(graph).open_path(sets[0], set(sets[1]), set(sets[2]))


def d_separated(graph: nx.DiGraph, x: Names, y: Names, given: Names = ()) -> bool:
    """Whether `given` blocks every path between `x` and `y`. See `open_path` for the witness.

    Parameters
    ----------
    graph : networkx.DiGraph
        A DAG, or anything that `as_graph` takes.
    x, y : str or iterable of str
        The two sets of nodes.
    given : str or iterable of str
        The nodes conditioned on.

    Returns
    -------
    bool
    """
    return open_path(graph, x, y, given) is None


def colliders(graph: nx.DiGraph, path: list[str]) -> list[str]:
    """The nodes at which two arrows of the path meet."""
    return [
        node
        for before, node, after in zip(path, path[1:], path[2:], strict=False)
        if graph.has_edge(before, node) and graph.has_edge(after, node)
    ]


def path_text(graph: nx.DiGraph, path: list[str]) -> str:
    """A path with its arrows, and each collider in (parentheses). Long chains are elided.

    Parameters
    ----------
    graph : networkx.DiGraph
        The graph that holds the path, as `as_graph` returns it.
    path : list of str
        Its nodes, as `open_path` returns them.

    Returns
    -------
    str
    """
    meeting = set(colliders(graph, path))
    links = [("", path[0])]
    for before, node in pairwise(path):
        if graph.nodes[before].get("bidirected"):
            links[-1] = ("<->", node)
        else:
            links.append(("->" if graph.has_edge(before, node) else "<-", node))
    pieces = []
    for arrow, run in groupby(links, key=lambda link: link[0]):
        names = [f"({node})" if node in meeting else str(node) for _, node in run]
        if len(names) > 7:
            names[3:-2] = ["..."]
        pieces += [f"{arrow} {name}" for name in names]
    if len(pieces) > 30:
        pieces[14:-14] = ["..."]
    return " ".join(pieces).strip()
