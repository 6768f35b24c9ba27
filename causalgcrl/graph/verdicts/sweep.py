"""Many d-separations along a graph over time, in time linear in the horizon.

Latent projection keeps d-separation [1], so a step's queries need only a summary of the past and
one of the future, each a small graph over the nodes that border on the step. A sweep each way
builds them. Nodes are labelled relative to the step, so where the graph repeats itself the
summaries and the answers do too, and come from a cache.

References
----------
.. [1] Verma and Pearl (1990). Equivalence and synthesis of causal models. UAI.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import combinations, product

from causalgcrl.graph.diagram import Diagram, Edge, Nodes
from causalgcrl.graph.separation import Dag

# An edge's two ends, and whether it stands for a hidden common cause.
Link = tuple[int, int, bool]
Summary = frozenset[Link]
Row = tuple[int, tuple[int, ...], tuple[int, ...]]
"""A step, an outcome at that step or the next, and the nodes of that step that are given."""

_LONGEST_LAG = 32
_TIMELESS = 10**15  # Labels from here up belong to nodes that every summary keeps.


def one_by_one(dag: Dag[int], diagram: Diagram, rows: Sequence[Row]) -> list[bool]:
    """Whether each row is separated from selection, by one search for each set of conditions."""
    answers, last, reached = [], None, set[int]()
    for _, outcome, given in rows:
        if given != last:
            last, reached = given, dag.connected(diagram.selection, frozenset(given))
        answers.append(reached.isdisjoint(outcome))
    return answers


class Sweep:
    """The edges of a graph in slices, one for each step. `places` gives variables and steps."""

    def __init__(
        self, dag: Dag[int], diagram: Diagram, places: Sequence[tuple[str, int | None]]
    ) -> None:
        links: list[Link] = []
        places = list(places)
        for node in range(len(places)):
            children = list(dag.children(node))
            if len(children) == 2 and node in diagram.latent and not diagram.parents[node]:
                links.append((children[0], children[1], True))
                places[node] = "", None
            else:
                links += [(node, child, False) for child in children]
        self.slot_of = {step: i for i, step in enumerate(sorted({s for _, s in places} - {None}))}  # type: ignore[type-var]
        slots = [self.slot_of.get(step, -1) for _, step in places]
        for node in diagram.selection:
            slots[node] = -1
        for tail, head, _ in links:
            if abs(slots[tail] - slots[head]) > _LONGEST_LAG and min(slots[tail], slots[head]) >= 0:
                degrees = [len(diagram.parents[n]) + len(diagram.children[n]) for n in (tail, head)]
                slots[tail if degrees[0] > degrees[1] else head] = -1
        timed = dict.fromkeys(
            name for (name, _), slot in zip(places, slots, strict=True) if slot >= 0
        )
        self.stride, order = len(timed), {name: i for i, name in enumerate(timed)}
        self.labels = [
            slot * self.stride + order[name] if slot >= 0 else 2 * _TIMELESS + node
            for node, ((name, _), slot) in enumerate(zip(places, slots, strict=True))
        ]
        self.rates = [self.stride * (slot >= 0) for slot in slots]
        self.selection = [self.labels[node] for node in diagram.selection]
        slices: list[list[Link]] = [[] for _ in self.slot_of]
        labels, rates = self.labels, self.rates
        for tail, head, hidden in links:
            t = max(slots[tail], slots[head], 0)
            slices[t].append(
                (labels[tail] - t * rates[tail], labels[head] - t * rates[head], hidden)
            )
        shared: dict[Summary, Summary] = {}
        self.slices = [shared.setdefault(edges, edges) for edges in map(frozenset, slices)]
        self.oldest = min([0, *(min(link[:2]) for edges in shared for link in edges)])
        timeless = {n for edges in shared for link in edges for n in link[:2] if n >= _TIMELESS}
        width = self.stride - self.oldest + len(timeless)
        self.pays = width**2 * len(shared) < 4 * len(slices) ** 2
        """Whether the summaries are small enough to beat a search for each step."""

    def separated(self, rows: Sequence[Row]) -> list[bool]:
        labels, rates, summaries = self.labels, self.rates, self._summaries

        @cache
        def answer(summary: Summary, outcome: tuple[int, ...], given: tuple[int, ...]) -> bool:
            return _as_dag(summary).separated(outcome, self.selection, frozenset(given))

        answers = []
        for step, outcome, given in rows:
            t = self.slot_of[step]
            answers.append(
                answer(
                    summaries[t],
                    tuple([labels[node] - t * rates[node] for node in outcome]),
                    tuple([labels[node] - t * rates[node] for node in given]),
                )
            )
        return answers

    def projection(self, step: int, named: Nodes) -> tuple[list[int], list[Edge]]:
        """The graph around a step, parents first. Negative nodes are hidden common causes."""
        t, edges = self.slot_of[step], list[Edge]()
        for cause, (*labels, hidden) in enumerate(sorted(self._summaries[t])):
            a, b = (self._nodes[label + t * self.stride * (label < _TIMELESS)] for label in labels)
            edges += [(~cause, a), (~cause, b)] if hidden else [(a, b)]
        return sorted(named.union(*edges)), edges

    @cached_property
    def _nodes(self) -> dict[int, int]:
        return {label: node for node, label in enumerate(self.labels)}

    @cached_property
    def _summaries(self) -> list[Summary]:
        """For each step, the whole graph projected on the nodes that border on it."""
        stride = self.stride

        @cache
        def forward(past: Summary, edges: Summary) -> Summary:
            return _project(_shift(past, -stride) | edges, min(self.oldest + stride, 0), stride)

        @cache
        def backward(future: Summary, edges: Summary) -> Summary:
            return _project(_shift(future | edges, stride), -_TIMELESS, 2 * stride)

        pasts, futures = [Summary()], [Summary()]
        for edges in self.slices:
            pasts.append(forward(pasts[-1], edges))
        for edges in reversed(self.slices):
            futures.append(backward(futures[-1], edges))
        return list(map(cache(frozenset.union), pasts[1:], futures[-2::-1]))


def _shift(summary: Summary, by: int) -> Summary:
    return frozenset((a + by * (a < _TIMELESS), b + by * (b < _TIMELESS), h) for a, b, h in summary)


def _project(summary: Summary, low: int, high: int) -> Summary:
    """The latent projection that keeps the labels from `low` up to `high`, and the timeless."""
    links = set(summary)
    for node in {n for link in summary for n in link[:2] if n < low or high <= n < _TIMELESS}:
        touching = [link for link in links if node in link[:2]]
        links.difference_update(touching)
        children = sorted(head for tail, head, hidden in touching if tail == node and not hidden)
        links.update((a, b, True) for a, b in combinations(children, 2))
        for (tail, head, hidden), child in product(touching, children):
            other = tail if head == node else head
            if hidden and other != child:
                links.add((min(other, child), max(other, child), True))
            elif not hidden and head == node:
                links.add((tail, child, False))
    return frozenset(links)


def _as_dag(summary: Summary) -> Dag[int]:
    parents, children = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for cause, (a, b, hidden) in enumerate(summary, start=3 * _TIMELESS):
        for tail, head in [(cause, a), (cause, b)] if hidden else [(a, b)]:
            parents[head].append(tail)
            children[tail].append(head)
    return Dag(parents.__getitem__, children.__getitem__)
