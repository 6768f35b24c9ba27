"""Time exact slopes on Figure 1(b), against inverting I - B with sympy.Matrix. CPU seconds."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import networkx as nx
import sympy
from sympy.core.cache import clear_cache

from causalgcrl import InputError, LinearSEM
from causalgcrl.graph import build_graph
from causalgcrl.sem import check_sem

EDGES = (
    "U -> S[t]", "S[t] -> A[t]", "S[t] -> R[t]", "A[t] -> R[t]",
    "S[t] -> S[t+1]", "A[t] -> S[t+1]", "A[t] -> A[t+1]",
)  # fmt: skip
NUMBERS = ("0.3", "0.4", "0.5", "0.25", "0.35", "-0.2", "0.15")


def figure_1b(horizon: int, coefficients: tuple[str, ...] = ()) -> nx.DiGraph:
    edges = dict(zip(EDGES, coefficients, strict=True)) if coefficients else EDGES
    return build_graph(edges, horizon=horizon, latent="U")


def queries(horizon: int, steps: range) -> list[tuple[str, str, str]]:
    """The slope and the reverse slope of the last reward and each action, given the state."""
    forward = [(f"R[{horizon}]", f"A[{t}]", f"S[{t}]") for t in steps]
    return forward + [(x, y, z) for y, x, z in forward]


def ours(graph: nx.DiGraph, asked: list, standardized: bool = False) -> list[sympy.Expr]:
    model = LinearSEM(graph, standardized)
    return [model.slope(y, x, [z]) for y, x, z in asked]


def by_inversion(parents: dict, asked: list, method: str) -> list[sympy.Expr]:
    """The peer forms only the covariances that it needs, and simplifies nothing."""
    place = {node: i for i, node in enumerate(parents)}
    matrix = sympy.eye(len(place))
    for node, coefficients in parents.items():
        for parent, value in coefficients.items():
            matrix[place[node], place[parent]] = -value
    if method == "triangular":
        totals = matrix.lower_triangular_solve(sympy.eye(len(place)))
    else:
        totals = matrix.inv(method=method)

    def cov(a: str, b: str) -> sympy.Expr:
        return totals.row(place[a]).dot(totals.row(place[b]))

    return [
        (cov(x, y) * cov(z, z) - cov(x, z) * cov(y, z)) / (cov(x, x) * cov(z, z) - cov(x, z) ** 2)
        for y, x, z in asked
    ]


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of some runs, each with sympy's cache empty. A refusal counts as done."""
    times = []
    for _ in range(repeats):
        clear_cache()
        start = time.process_time()
        with suppress(InputError):
            job()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    graph = figure_1b(7)
    parents = LinearSEM(graph).equations.parents
    for label, steps in {"2 slopes": range(2, 3), "all 14 slopes": range(1, 8)}.items():
        asked = queries(7, steps)
        mine = seconds(partial(ours, graph, asked))
        print(f"T = 7, a symbol on every edge, {label}: {mine:.3f} s")
        for method in ("LU", "triangular"):
            peer = seconds(partial(by_inversion, parents, asked, method))
            print(f"  sympy.Matrix, {method}: {peer:.3f} s, {peer / mine:.1f} times as long")
    for horizon in (1000, 10_000):
        graph, asked = figure_1b(horizon, NUMBERS), queries(horizon, range(2, 3))[:1]
        for standardized in (False, True):
            took = seconds(partial(ours, graph, asked, standardized), 1)
            print(f"T = {horizon:,}, numbers, {standardized=}, one slope: {took:.2f} s")
    took = seconds(partial(check_sem, figure_1b(1000, NUMBERS)), 1)
    print(f"T = 1,000, numbers, the report on three queries: {took:.2f} s")
    took = seconds(partial(check_sem, figure_1b(70, tuple("abcdefg"))), 1)
    print(f"T = 70, seven shared symbols, the report on three queries: {took:.2f} s")
    for horizon in (20, 1000):
        took = seconds(partial(ours, figure_1b(horizon), queries(horizon, range(2, 3))), 1)
        print(f"T = {horizon:,}, a symbol on every edge: refused in {took:.2f} s")


if __name__ == "__main__":
    main()
