"""Random cases, and brute force that shares no code with the product."""

import itertools
import random
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causalgcrl.graph import Query


def random_case(seed, sizes=(3, 7), *, unusual=False):
    """A marked DAG and a query. An `unusual` one may have latent nodes with parents, two
    selection nodes, or children of one."""
    rng = random.Random(seed)
    names = [f"V{i}" for i in range(rng.randint(*sizes))]
    graph, density = nx.DiGraph(), rng.uniform(0.25, 0.6) * min(1, 7 / len(names))
    graph.add_nodes_from(rng.sample(names, len(names)))
    graph.add_edges_from(e for e in itertools.combinations(names, 2) if rng.random() < density)
    for i in range(rng.choice([0, 0, 1, 2, 3, max(4, len(names) // 2)])):
        graph.add_node(f"U{i}", latent=True)
        graph.add_edges_from(
            (f"U{i}", node) for node in rng.sample(names, 2 + rng.randint(0, unusual))
        )
    rng.shuffle(names)
    for flag in ("latent", "latent", "selection") if unusual else ():
        if len(names) > 3 and rng.random() < 0.4:
            graph.nodes[names.pop()][flag] = True
    if rng.random() < 0.85:
        causes = rng.sample(list(graph) if unusual else names, rng.choice([1, 1, 2, 2, 3]))
        graph.add_node("G", selection=True)
        graph.add_edges_from((cause, "G") for cause in causes)
        if rng.random() < 0.65:
            graph.add_nodes_from(rng.sample(names, rng.randint(1, len(names) - 1)), external=True)
    y, x, z = itertools.accumulate(
        rng.choice(n) for n in ([1, 1, 2], [0, 1, 1, 2], [0, 0, 1, 2, 3])
    )
    return graph, Query(tuple(names[:y]), tuple(names[y:x]), tuple(names[x:z]))


def random_missing_case(seed, sizes=(3, 6), *, unusual=False):
    """A `random_case` in which indicators hide some variables. An `unusual` one may share an
    indicator, give it effects, or name it in the query."""
    graph, query = random_case(seed, sizes, unusual=unusual)
    rng = random.Random(f"missing {seed}")
    if "G" in graph and rng.random() < 0.6:
        graph.remove_node("G")
    if rng.random() < 0.6:
        nx.set_node_attributes(graph, False, "external")
    marks = graph.nodes
    measured = [n for n in graph if not (marks[n].get("latent") or marks[n].get("selection"))]
    hidden = rng.sample(measured, rng.randint(1, min(4, len(measured))))
    causes = list(measured)
    for node in hidden:
        if unusual and causes[-1].startswith("R") and rng.random() < 0.3:
            marks[node]["missing"] = causes[-1]
            continue
        marks[node]["missing"] = indicator = f"R{node}"
        graph.add_node(indicator)
        others = [cause for cause in causes if cause != node or rng.random() < 0.3]
        for cause in rng.sample(others, min(len(others), rng.choice([0, 1, 1, 2, 2]))):
            if rng.random() < 0.2:
                graph.add_node(common := f"U{cause}{indicator}", latent=True)
                graph.add_edges_from([(common, cause), (common, indicator)])
            else:
                graph.add_edge(cause, indicator)
        effect = rng.choice(list(graph))
        if unusual and rng.random() < 0.4 and not nx.has_path(graph, effect, indicator):
            graph.add_edge(indicator, effect)
        causes.append(indicator)
    if unusual and rng.random() < 0.25:
        parts = [query.outcome, query.do, query.given]
        parts[rng.randrange(3)] += (causes[-1],)
        query = Query(*parts)
    return graph, query


def binary_nodes(graph):
    selection = {node for node, on in graph.nodes(data="selection") if on}
    return selection | {indicator for _, indicator in graph.nodes(data="missing")}


def random_model(graph, rng, states=2):
    """Each node's parents, and its table with the node first."""
    binary = binary_nodes(graph)
    count = {node: 2 if node in binary else states for node in graph}
    model = {}
    for node in graph:
        parents = list(graph.predecessors(node))
        table = rng.uniform(0.1, 1, [count[n] for n in (node, *parents)])
        model[node] = parents, table / table.sum(axis=0)
    return model


def margin(model, keep, do=(), selected=()):
    axis, operands = {node: i for i, node in enumerate(model)}, []
    for node, (parents, table) in model.items():
        operands += [np.ones(len(table)), [axis[node]]] * (node in do)
        operands += [table, [axis[n] for n in (node, *parents)]] * (node not in do)
        operands += [np.array([0, 1]), [axis[node]]] * (node in selected)
    table = np.einsum(*operands, [axis[node] for node in keep], optimize="greedy")
    return table / table.sum()


def data(graph, model):
    """The selected and the external distribution, each with its columns."""
    selection, latent, external = (
        [node for node, on in graph.nodes(data=flag) if on]
        for flag in ("selection", "latent", "external")
    )
    columns = [node for node in graph if node not in selection + latent]
    return (columns, margin(model, columns, selected=selection)), (
        external,
        margin(model, external),
    )


def answer(model, query):
    joint = margin(model, query.variables, query.do)
    return joint / joint.sum(axis=tuple(range(len(query.outcome))), keepdims=True)


def rows(columns, table):
    frame = pd.DataFrame(np.indices(table.shape).reshape(table.ndim, table.size).T, columns=columns)
    return frame.assign(weight=table.ravel())


def hide(graph, frame):
    """The rows as they are seen: blank where an indicator is 0, with equal rows merged."""
    for node, indicator in graph.nodes(data="missing"):
        if indicator is not None:
            frame[node] = frame[node].where(frame[indicator] == 1)
    columns = list(frame.columns[:-1])
    return frame.groupby(columns, dropna=False, as_index=False)["weight"].sum()


def shown(graph, model):
    """The selected and the external rows, with the probability of each as its weight."""
    selected, external = (rows(*source) for source in data(graph, model))
    hides = any(indicator for _, indicator in graph.nodes(data="missing"))
    return hide(graph, selected) if hides else selected, external


def model_of(network):
    return {cpd.variable: (cpd.variables[1:], np.asarray(cpd.values)) for cpd in network.get_cpds()}


def certify(result, seed=0, states=2):
    """Check a result's formula in a random model, or else its counterexample."""
    graph, query = result.graph, result.query
    if result.verdict == "recoverable":
        model = random_model(graph, np.random.default_rng(seed), states)
        selected, external = shown(graph, model)
        found = result.estimate(selected, weights="weight", external=external)["probability"]
        np.testing.assert_allclose(found, answer(model, query).ravel(), atol=1e-10)
        return
    one, two = map(model_of, result.counterexample())
    for model in (one, two):
        assert set(model) == set(graph)
        for node, (parents, table) in model.items():
            assert set(parents) <= set(graph.predecessors(node))
            assert table.min() > 0
            assert len(table) == 2 or node not in binary_nodes(graph)
            np.testing.assert_allclose(table.sum(axis=0), 1)
    for first, second in zip(shown(graph, one), shown(graph, two), strict=True):
        np.testing.assert_allclose(first["weight"], second["weight"], rtol=1e-9)
    assert np.abs(answer(one, query) - answer(two, query)).max() > 1e-4


@pytest.fixture(scope="session")
def brute():
    helpers = (random_case, random_missing_case, random_model, data, answer, rows, model_of)
    helpers += (shown, certify)
    return SimpleNamespace(**{helper.__name__: helper for helper in helpers})


@pytest.fixture
def write(tmp_path):
    def write(text, name="graph.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write
