"""How often the intervals of `fit_sem` cover the truth, and how long a fit takes.

python benchmarks/linear_fits.py [STUDIES [SEED]]
"""

import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import statsmodels.api as sm

from causalgcrl import LinearSEM
from causalgcrl.graph import build_graph
from causalgcrl.sem import decompose_bias, fit_sem

ROWS = 500
PARTS = ("effect", "back_door", "hindsight", "slope")
STEPS = {
    "S[t] -> A[t]": ("beta", 0.6), "S[t] -> R[t]": ("delta", 0.5), "A[t] -> R[t]": ("nu", 0.3),
    "S[t] -> S[t+1]": ("gamma", 0.4), "A[t] -> S[t+1]": ("alpha", 0.4),
    "A[t] -> A[t+1]": ("eta", 0.5),
}  # fmt: skip


def over_time(coefficients, horizon=3, hidden=False):
    """Figure 1(a), or 1(b) if `hidden`, with coefficients that are "true", "shared" or "free"."""
    edges = STEPS | ({"U -> S[t]": ("xi", 1.0)} if hidden else {})
    written = {
        edge: {"true": value, "shared": name, "free": None}[coefficients]
        for edge, (name, value) in edges.items()
    }
    return build_graph(written, horizon=horizon, latent=["U"] * hidden)


def simulate(graph, rows, rng, noise="normal"):
    """Rows of the measured nodes. Noise has variance 1, and may be "skewed" or "unequal"."""
    columns = {}
    for node, parents in LinearSEM(graph).equations.parents.items():
        own = rng.exponential(size=rows) - 1 if noise == "skewed" else rng.normal(size=rows)
        if noise == "unequal" and parents:
            first = columns[next(iter(parents))]
            own *= np.sqrt(np.where(first > 0, 1.8, 0.2))
        columns[node] = own + sum(float(c) * columns[parent] for parent, c in parents.items())
    return pd.DataFrame({n: v for n, v in columns.items() if not graph.nodes[n].get("latent")})


def parts(model, keep):
    """The last reward on the second action, in the kept rows: every part of it is far from 0."""
    model = model.keep(keep)
    return decompose_bias(model, "R[3]", "A[2]", model.selection)


def population(truth, rng, noise, keep):
    """The true parts. The slopes are those of a large table, in all its rows and the kept ones."""
    table = simulate(truth, 1_000_000, rng, noise)
    action, reward = table["A[2]"], table["R[3]"]
    kept = reward > (1 if keep == "R[3] > 1" else reward.quantile(0.75))
    whole, slope = np.polyfit(action, reward, 1)[0], np.polyfit(action[kept], reward[kept], 1)[0]
    effect = float(LinearSEM(truth).effect("R[3]", "A[2]"))
    return dict(zip(PARTS, (effect, whole - effect, slope - whole, slope), strict=True))


def coverage(studies, rng, coefficients, hidden=False, noise="normal", keep="top 25% of R[3]"):
    truth = over_time("true", hidden=hidden)
    expected = population(truth, rng, noise, keep)
    graph, covered = over_time(coefficients, hidden=hidden), Counter()
    for _ in range(studies):
        found = parts(fit_sem(graph, simulate(truth, ROWS, rng, noise)), keep).intervals
        for part in PARTS:
            covered[part] += bool(found[part].low <= expected[part] <= found[part].high)
    return {part: covered[part] / studies for part in PARTS}


def by_statsmodels(graph, table):
    """The same regressions and errors, one node at a time."""
    for node in graph:
        design = np.column_stack([np.ones(len(table)), table[list(graph.pred[node])]])
        assert np.isfinite(sm.OLS(table[node].to_numpy(), design).fit(cov_type="HC3").bse).all()


def seconds(job, *arguments):
    times = []
    for _ in range(3):
        start = time.process_time()
        job(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main(studies=500, seed=3):
    rng = np.random.default_rng(seed)
    cases = {
        "A coefficient for each edge": {"coefficients": "free"},
        "Coefficients shared between steps": {"coefficients": "shared"},
        "Keeping R[3] > 1": {"coefficients": "shared", "keep": "R[3] > 1"},
        "Skewed noise": {"coefficients": "free", "noise": "skewed"},
        "Noise whose variance depends on a parent": {"coefficients": "free", "noise": "unequal"},
        "A latent cause of every state, shared": {"coefficients": "shared", "hidden": True},
    }
    for name, case in cases.items():
        rates = coverage(studies, rng, **case)
        print(f"{name}: " + ", ".join(f"{part} {rate:.1%}" for part, rate in rates.items()))
    for horizon, rows in ((3, 1000), (70, 1000), (3, 1_000_000)):
        graph, table = over_time("free", horizon), simulate(over_time("true", horizon), rows, rng)
        ours, peer = seconds(fit_sem, graph, table), seconds(by_statsmodels, graph, table)
        print(f"T = {horizon}, {rows:,} rows: {ours:.3f} s; statsmodels by hand {peer:.3f} s")
    for horizon in (3, 70):
        table = simulate(over_time("true", horizon, hidden=True), 1000, rng)
        took = seconds(fit_sem, over_time("shared", horizon, hidden=True), table)
        print(f"T = {horizon}, 1,000 rows, with a latent node: {took:.3f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
