"""Time Theorem 1's table beside ciflypy and pgmpy, single queries, and dropout. In CPU seconds.

pip install ciflypy && python benchmarks/recoverability.py
"""

import argparse
import time
from itertools import product
from statistics import median

import pandas  # noqa: F401  Imported here so that no timing includes it.

import causalgcrl as cg
from causalgcrl.graph import build_graph

MDP = ["S[t] -> A[t]", "S[t], A[t] -> R[t], S[t+1]"]
EXTRAS = {
    "MDP": [],
    "+ habit": ["A[t] -> A[t+1]"],
    "+ trait": ["U -> S[t]"],
    "+ both": ["A[t] -> A[t+1]", "U -> S[t]"],
}
DROPOUT = {
    "At random": ["S[t], A[t] -> C[t+1]"],
    "At random, with a trait": ["S[t] -> C[t+1]", "U -> S[t]"],
    "On the state that it hides": ["S[t] -> C[t]"],
    "On a hidden trait": ["U -> S[t], C[t]"],
}
D_CONNECTED = """
EDGES --> <--
SETS X, Z
START <-- AT X
OUTPUT ...
--> | <-- | current in Z
... | ... | current not in Z
"""


def graph_of(extra, where, horizon, **keys):
    step = {"start": 1, "middle": horizon // 2, "end": horizon}.get(where)
    selected = {"selection": "G"} if step else {}
    edges = MDP + EXTRAS[extra] + [f"R[{step}] -> G"] * bool(step)
    latent = ["U"] * ("U -> S[t]" in edges)
    return build_graph(edges, horizon=horizon, latent=latent, **selected, **keys)


def table_by(reach, horizon):
    """The table from a peer's search, run from G once for each set of conditions."""
    rows = []
    for t in range(1, horizon + 1):
        rows += reach([f"S[{t}]"], [f"A[{t}]"])
        rows += reach([f"S[{t}]", f"A[{t}]"], [f"R[{t}]", f"S[{t + 1}]"][: 1 + (t < horizon)])
    return ["not_recoverable" if connected else "recoverable" for connected in rows]


def with_ciflypy(graph):
    import ciflypy

    number = {node: i for i, node in enumerate(graph)}
    rules = ciflypy.Ruletable(D_CONNECTED, table_as_string=True)
    parsed = ciflypy.Graph({"-->": [(number[a], number[b]) for a, b in graph.edges]}, rules)

    def reach(given, outcomes):
        found = ciflypy.reach(parsed, {"X": number["G"], "Z": [number[n] for n in given]}, rules)
        return [number[node] in found for node in outcomes]

    return table_by(reach, graph.graph["horizon"])


def with_pgmpy(graph):
    from pgmpy.base import DAG

    dag = DAG(graph.edges)

    def reach(given, outcomes):
        found = dag.active_trail_nodes("G", observed=given)["G"]
        return [node in found for node in outcomes]

    return table_by(reach, graph.graph["horizon"])


def ours(graph):
    return cg.recoverability_table(graph)["verdict"].tolist()


def timed(function, *args, repeats=1):
    """The result, and the best of some runs."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*args)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def tables(longest):
    print("| Graph | Selection | causalgcrl | ciflypy | Ratio | T = 10,000 | T = 100,000 |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for extra, where in product(EXTRAS, ("start", "middle", "end")):
        graph = graph_of(extra, where, 1_000)
        (verdicts, own), (expected, peer) = (
            timed(f, graph, repeats=5) for f in (ours, with_ciflypy)
        )
        assert verdicts == expected
        longer = [
            f"{timed(ours, graph_of(extra, where, horizon))[1]:.2f}" if horizon <= longest else "-"
            for horizon in (10_000, 100_000)
        ]
        cells = [extra, where, f"{own:.3f}", f"{peer:.3f}", f"{peer / own:.1f}", *longer]
        print(f"| {' | '.join(cells)} |", flush=True)
    import pgmpy.base  # noqa: F401

    expected, seconds = timed(with_pgmpy, graph)
    assert verdicts == expected
    print(
        f"\npgmpy on the last graph at T = 1,000: {seconds:.1f} s, {seconds / own:.0f} times ours\n"
    )


def queries():
    def answer(graph, query):
        result = cg.check_recoverability(graph, query)
        return result, result.estimand or result.witness

    last, every = "P(R[T] | do(A[500]), S[500])", ", ".join(f"A[{t}]" for t in range(1, 1_001))
    print(
        "| T = 1,000 | Query | Verdict | Seconds, with formula or path |\n| --- | --- | --- | --- |"
    )
    for name, graph, query in [
        ("+ both", graph_of("+ both", None, 1_000), last),
        ("+ both, selected", graph_of("+ both", "end", 1_000), last),
        ("the same, external R[T]", graph_of("+ both", "end", 1_000, external="R[T]"), last),
        ("MDP", graph_of("MDP", None, 1_000), f"P(R[T] | do({every}))"),
        ("+ both", graph_of("+ both", None, 1_000), f"P(R[T] | do({every}))"),
    ]:
        (result, _), seconds = timed(answer, graph, query, repeats=3)
        shown = query.replace(every, "every action").replace("|", "\\|")
        print(f"| {name} | `{shown}` | {result.label} | {seconds:.3f} |", flush=True)


def external():
    print("| External | Tables | Unknown rows | Median seconds | Worst |")
    print("| --- | --- | --- | --- | --- |")
    for variable in "SAR":
        places = product(EXTRAS, ("start", "middle", "end"))
        runs = [timed(ours, graph_of(*place, 1_000, external=variable)) for place in places]
        unknown = sum(verdicts.count("unknown") for verdicts, _ in runs)
        seconds = [seconds for _, seconds in runs]
        cells = f"{len(runs)} | {unknown} | {median(seconds):.2f} | {max(seconds):.2f}"
        print(f"| every `{variable}[t]` | {cells} |", flush=True)


def dropout():
    horizons = (1_000, 10_000)
    print("| Dropout | `P(S[T])` | T = 1,000 | 10,000 | Table, T = 1,000 | 10,000 |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, more in DROPOUT.items():
        edges, missing = [*MDP, "C[t] -> C[t+1]", *more], {f"{v}[t]": "C[t]" for v in "SAR"}
        latent = ["U"] * any("U" in edge for edge in more)
        graphs = [build_graph(edges, horizon=h, latent=latent, missing=missing) for h in horizons]
        single = [timed(cg.check_recoverability, graph, "P(S[T])") for graph in graphs]
        whole = [timed(ours, graph) for graph in graphs]
        assert not any("unknown" in verdicts for verdicts, _ in whole)
        cells = " | ".join(f"{seconds:.2f}" for _, seconds in single + whole)
        print(f"| {name} | {single[-1][0].verdict.replace('_', ' ')} | {cells} |", flush=True)


if __name__ == "__main__":
    parts = ["tables", "queries", "external", "dropout"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--longest", type=int, default=100_000, help="skip longer tables")
    args = parser.parse_args()
    run = [lambda: tables(args.longest), queries, external, dropout]
    for part, function in zip(parts, run, strict=True):
        if part in args.only:
            function()
