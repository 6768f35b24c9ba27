"""Counterexamples in closed form, for the parts of a graph that grow with the horizon."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.graph.diagram import Diagram, Edge, Nodes, Question
from causalgcrl.graph.refuting.contraction import Table
from causalgcrl.graph.refuting.twins import Model, Twins
from causalgcrl.graph.separation import Dag


def path_twins(diagram: Diagram, question: Question, path: Sequence[int]) -> Twins:
    """The construction of Theorem 1, for an open path from the outcome to selection.

    In the first model each node on the path copies the parity of its parents, with a little noise.
    The second is the first given selection, which it then leaves to chance. That is a model of the
    same graph, because the ancestors of the selection node form a chain.
    """
    edges = open_edges(diagram, diagram.unconstrained(question.do), path, question.given)
    parents, noise = diagram.with_edges(sorted(edges)).parents, noise_for(len(edges))
    one: Model = {}
    for node in question.outcome.union(*edges):
        axes = (node, *parents[node])
        odd = np.indices([2] * len(axes)).sum(axis=0) % 2
        one[node] = Table(axes, np.where(odd, noise, 1 - noise) if axes[1:] else np.full(2, 0.5))
    axes, values = one[path[-1]]
    two, chance = one | {path[-1]: Table(axes[:1], np.full(2, 0.5))}, values[1]
    while len(axes) == 2:
        axes, values = one[axes[1]]
        tilted = (values.T * chance).T
        chance = tilted.sum(axis=0)
        two[axes[0]] = Table(axes, tilted / chance)
    return one, two


def noise_for(steps: int) -> float:
    """A chance of error that so many steps can each have, and still carry a signal."""
    return min(0.1, 0.3 / steps)


def open_edges(diagram: Diagram, dag: Dag[int], path: Sequence[int], given: Nodes) -> set[Edge]:
    """The arrows that keep the path open. Where two of its parts cross, an arrow is to spare."""
    edges = _with_tails(dag, path, given)
    parents = diagram.with_edges(edges).parents
    for edge in sorted(edge for edge in edges if len(parents[edge[1]]) > 1):
        fewer = diagram.with_edges(sorted(edges - {edge})).dag
        if other := fewer.open_path(path[:1], path[-1:], given):
            edges = _with_tails(fewer, other, given)
    return edges


def _with_tails(dag: Dag[int], path: Sequence[int], given: Nodes) -> set[Edge]:
    """The path's arrows, and those of a directed path from each collider to a given node."""
    edges = {(a, b) if a < b else (b, a) for a, b in pairwise(path)}
    for before, node, after in zip(path, path[1:], path[2:], strict=False):
        if before < node > after:
            edges.update(pairwise(dag.directed_path([node], given) or ()))
    return edges


def renumbered(model: Model, nodes: Sequence[int]) -> Model:
    return {
        nodes[node]: Table(tuple(nodes[axis] for axis in axes), values)
        for node, (axes, values) in model.items()
    }


def relayed(model: Model, chain: Sequence[int]) -> Model:
    """Replace the only arrow into the chain's last node, from its first, by the whole chain.

    Each new node is a noisy copy of the one before, and the last node makes up for their noise.
    """
    if not (last := model.get(chain[-1])) or last.axes != (chain[-1], chain[0]):
        return model
    copy, noise = _noisy_copy(last.values.shape[1], len(chain))
    longer = model | {node: Table((node, parent), copy) for parent, node in pairwise(chain[:-1])}
    mean = last.values.mean(axis=1, keepdims=True)
    sharper = mean + (last.values - mean) / (1 - noise) ** (len(chain) - 2)
    return longer | {chain[-1]: Table((chain[-1], chain[-2]), sharper)}


def _noisy_copy(states: int, steps: int) -> tuple[Floats, float]:
    """A table that loses 1% of a signal over so many steps, and the loss at each."""
    noise = 0.01 / steps
    return (1 - noise) * np.eye(states) + noise / states, noise


def stretched(model: Model, chain: Sequence[int]) -> Model:
    """Replace the arrow from the chain's first node to its last, selection, by the whole chain.

    Among the selected rows each new node is the same noisy copy of the one before, whatever the
    model. In the population it is tilted by just so much that the first node's chance of being
    selected stays in proportion. The chain may start uphill, if its first node is a root.
    """
    if not (last := model.get(chain[-1])) or last.axes != (chain[-1], chain[0]):
        return model
    weight = 1 / last.values[1]
    copy, noise = _noisy_copy(len(weight), len(chain))
    longer = dict(model)
    for parent, node in pairwise(chain[:-1]):
        weight, before = weight.mean() + (weight - weight.mean()) / (1 - noise), weight
        longer[node] = Table((node, parent), copy * weight[:, None] / before)
    chance = 0.9 * weight.min() / weight
    longer[chain[-1]] = Table((chain[-1], chain[-2]), np.stack([1 - chance, chance]))
    for child, node in pairwise(chain):
        if node > child:
            break
        joint = longer[node].values * longer[child].values
        longer[node] = Table((node,), joint.sum(axis=1))
        longer[child] = Table((child, node), joint.T / joint.sum(axis=1))
    return longer
