"""Binary models small enough to enumerate, by code that shares nothing with the product."""

import itertools
import random
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest


def random_case(seed):
    """A graph with latent, selection, external and missing marks, and the parts of a query."""
    rng = random.Random(seed)
    names = [f"V{letter}" for letter in "abcdef"[: rng.randint(3, 6)]]
    graph = nx.DiGraph([e for e in itertools.combinations(names, 2) if rng.random() < 0.55])
    graph.add_nodes_from(names)
    for i in range(rng.choice([0, 0, 1, 2])):
        graph.add_node(f"U{i}", latent=True)
        graph.add_edges_from((f"U{i}", node) for node in rng.sample(names, 2))
    causes = list(graph)
    if rng.random() < 0.45:
        graph.add_node("G", selection=True)
        graph.add_edges_from((cause, "G") for cause in rng.sample(names, rng.randint(1, 2)))
        graph.add_nodes_from(rng.sample(names, rng.randint(0, 3)), external=True)
    for node in rng.sample(names, rng.choice([0, 1, 1, 2])):
        if not graph.nodes[node].get("external"):
            graph.add_node(indicator := f"R{node}")
            graph.nodes[node]["missing"] = indicator
            graph.add_edges_from((c, indicator) for c in rng.sample(causes, rng.randint(0, 2)))
            causes.append(indicator)
    outcome = names.pop(rng.choice([-1, -1, -2]))
    rng.shuffle(names)
    acted = rng.choice([0, 1, 1, 1, 2])
    parts = names[:acted], names[acted : acted + rng.choice([0, 0, 1])]
    return graph, outcome, *({node: rng.randint(0, 1) for node in part} for part in parts)


def query(outcome, do, given):
    acted = [f"do({', '.join(f'{k}={v}' for k, v in do.items())})"] if do else []
    right = ", ".join(acted + [f"{k}={v}" for k, v in given.items()])
    return f"E[{outcome} | {right}]" if right else f"E[{outcome}]"


def population(graph, seed, do=None, least=0.15):
    """Every combination of values, with its probability `p`."""
    rng, do = np.random.default_rng(seed), do or {}
    cells = dict(zip(graph, np.indices([2] * len(graph)).reshape(len(graph), -1), strict=True))
    p = 1.0
    for node in graph:
        table = rng.uniform(least, 1 - least, [2] * len(graph.pred[node]))
        one = do[node] if node in do else table[tuple(cells[n] for n in graph.pred[node])]
        p = p * np.where(cells[node], one, 1 - one)
    return pd.DataFrame(cells | {"p": p})


def truth(graph, seed, outcome, do, given, least=0.15):
    cells = population(graph, seed, do, least)
    for node, value in given.items():
        cells = cells[cells[node] == value]
    return np.average(cells[outcome], weights=cells["p"])


def observed(graph, seed, nested=False, least=0.15):
    """`estimate`'s arguments for an infinite study: two clusters, each the whole distribution."""
    cells = population(graph, seed, least=least)
    marked = [node for node, on in graph.nodes(data="external") if on]
    options = {"weights": "p", "cluster": "half", "folds": 2}
    if "G" in graph and not nested:
        if marked:
            options["external"] = cells.groupby(marked, as_index=False)["p"].sum()
        options["kept"] = cells["p"] @ cells["G"]
        cells = cells[cells["G"] == 1]
    for node, indicator in graph.nodes(data="missing"):
        if indicator:
            cells = cells.assign(**{node: cells[node].where(cells[indicator] == 1)})
    cells = cells.drop(columns=[node for node, on in graph.nodes(data="latent") if on])
    return options | {"data": pd.concat([cells.assign(half=0), cells.assign(half=1)])}


@pytest.fixture(scope="session")
def exact():
    helpers = (random_case, query, population, truth, observed)
    return SimpleNamespace(**{helper.__name__: helper for helper in helpers})
