"""Shortest ways from many nodes to a few, kept as each node's next step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from causalgcrl.graph.diagram import NONE, Nodes


def reached(
    starts: Iterable[int],
    neighbours: Sequence[Sequence[int]],
    within: Set[int],
    stops: Nodes = NONE,
) -> dict[int, int]:
    """Each node that a breadth-first search finds, with the one before it. A start has itself."""
    before = {node: node for node in sorted(starts)}
    queue = list(before)
    for node in queue:
        for other in () if node in stops else neighbours[node]:
            if other in within and other not in before:
                before[other] = node
                queue.append(other)
    return before


def trail(node: int, onward: Mapping[int, int]) -> Iterator[int]:
    """The way from a node back to the start that it was reached from."""
    yield node
    while onward[node] != node:
        yield (node := onward[node])
