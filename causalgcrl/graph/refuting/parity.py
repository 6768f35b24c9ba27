"""Two models for any hedge, in which each node is a few bits, each a noisy parity of others.

In the first model a fair bit is added to both ends of each hidden cause, and the hedge's nodes pass
their sums on to the roots. Each fair bit arrives twice, so the roots' parity is even, until an
intervention cuts one off. In the second model the roots listen only to each other, and their parity
is always even. The data are the same. Further bits, alike in both models, carry that parity to the
query. As each job has its own bit, it does not matter where their paths cross.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
from networkx.utils import UnionFind

from causalgcrl.graph.diagram import Edge
from causalgcrl.graph.refuting.constructions import noise_for, open_edges
from causalgcrl.graph.refuting.contraction import Table, check_size
from causalgcrl.graph.refuting.hedges import Hedge
from causalgcrl.graph.refuting.trails import reached, trail
from causalgcrl.graph.refuting.twins import Model, Twins
from causalgcrl.graph.separation import closure

Bit = tuple[int, str]
"""A node, and the job of one of its bits."""
Wire = tuple[Bit, Bit]


def hedge_twins(hedge: Hedge) -> Twins:
    hedge = hedge.smallest()
    roots = {(node, "flow") for node in hedge.roots}
    among_roots, others = _ties(hedge)
    mimicry = others | _forest(hedge)
    shared = among_roots | _delivery(hedge)
    wires = shared | mimicry
    bits = roots.union(*wires)
    driven = roots | {head for _, head in wires}
    noise = noise_for(len(driven))
    one = {bit: noise if bit in driven else 0.5 for bit in bits}
    # The second model's roots take over the noise of the bits that they no longer listen to.
    ignored = {head for _, head in mimicry} - roots
    sign = (-1) ** len(hedge.nodes & hedge.diagram.selection)
    bias = sign * (1 - 2 * noise) ** (1 + len(ignored))
    two = one | dict.fromkeys(ignored, 0.5) | {min(roots): (1 - bias) / 2}
    return _model(one, wires), _model(two, shared)


def _own(hedge: Hedge, node: int) -> Bit:
    return node, "flow" if node in hedge.roots else "hedge"


def _ties(hedge: Hedge) -> tuple[set[Wire], set[Wire]]:
    """A spanning tree of hidden causes: first of the roots, then of all the hedge's nodes."""
    diagram, joined = hedge.diagram, UnionFind()
    hidden = hedge.nodes & diagram.latent
    trees: tuple[set[Wire], set[Wire]] = set(), set()
    for wires, ends in zip(trees, (hedge.roots, hedge.nodes - hidden), strict=True):
        # The latest cause first, so that the two arms of a tie share no other node.
        for cause in sorted(hidden, reverse=True):
            back = reached([cause], diagram.children, hidden | ends, stops=ends)
            for pair in pairwise(sorted(ends.intersection(back))):
                if joined[pair[0]] != joined[pair[1]]:
                    joined.union(*pair)
                    for end in pair:
                        arm = [(node, f"tie {pair}") for node in trail(back[end], back)]
                        wires.update(pairwise([*reversed(arm), _own(hedge, end)]))
    return trees


def _forest(hedge: Hedge) -> set[Wire]:
    """One way on from each of the hedge's other nodes, to a root or to selection."""
    diagram = hedge.diagram
    ends = hedge.roots | (hedge.nodes & diagram.selection)
    onward = reached(ends, diagram.parents, hedge.nodes)
    edges = _edges_from(hedge.nodes - diagram.latent, onward)
    return {(_own(hedge, tail), _own(hedge, head)) for tail, head in edges}


def _delivery(hedge: Hedge) -> set[Wire]:
    """Carry each root's bit to the outcome if a directed path can, and else to a condition.

    If all end in conditions, one is masked by an open path, so that it takes the outcome to read.
    """
    diagram, (outcome, do, given) = hedge.diagram, hedge.question
    free = diagram.ancestors(outcome | given) - do - given
    to_outcome = reached(outcome, diagram.parents, free)
    onward = reached(given, diagram.parents, free.difference(to_outcome)) | to_outcome
    wires = {((a, "flow"), (b, "flow")) for a, b in _edges_from(hedge.roots, onward)}
    if hedge.roots.isdisjoint(to_outcome):
        *_, masked = trail(min(hedge.roots), onward)
        dag, others = diagram.dag.cut(into=do, out_of=do | given), given - {masked}
        path = dag.open_path(sorted(outcome), {masked}, others) or ()
        edges = open_edges(diagram, dag, path, others)
        wires |= {((a, "path"), (b, "flow" if b == masked else "path")) for a, b in edges}
    return wires


def _edges_from(starts: Iterable[int], onward: Mapping[int, int]) -> set[Edge]:
    used = closure(starts, lambda node: [onward[node]])
    return {(node, onward[node]) for node in used if onward[node] != node}


def _model(flips: Mapping[Bit, float], wires: Iterable[Wire]) -> Model:
    """Each bit is the parity of those wired to it, flipped with its own probability."""
    jobs, sources = defaultdict[int, list[str]](list), defaultdict[Bit, list[Bit]](list)
    for node, job in sorted(flips):
        jobs[node].append(job)
    for tail, head in wires:
        sources[head].append(tail)
    model = {}
    for node, own in jobs.items():
        axes = (node, *sorted({parent for job in own for parent, _ in sources[node, job]}))
        check_size(shape := [2 ** len(jobs[axis]) for axis in axes])
        state = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
        values = np.ones(shape)
        for job in own:
            summed = [(node, job), *sources[node, job]]
            odd = sum(state[other] >> jobs[other].index(task) for other, task in summed) % 2
            values *= np.where(odd, flips[node, job], 1 - flips[node, job])
        model[node] = Table(axes, values)
    return model
