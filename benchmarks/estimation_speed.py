"""Time `estimate` beside cleverly's cross-fitted TMLE, with the same learners and five folds.

    pip install cleverly==0.1.7
    python benchmarks/estimation_speed.py [NHEFS.csv]
    python benchmarks/estimation_speed.py --million [LEARNER]

With --million it reports the time and the peak memory for a CSV file of a million rows.
"""

import resource
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import causalgcrl as cg
from causalgcrl.estimation import estimate

HABITS = "sex race age education smokeintensity smokeyrs exercise active wt71"
QUERY = "E[Y | do(A=1)] - E[Y | do(A=0)]"


def simulated(rows):
    """Ten confounders, an effect of 1, and an outcome that about a tenth lack."""
    rng = np.random.default_rng(0)
    W = rng.normal(size=(rows, 10))
    A = (rng.random(rows) < expit(W[:, :4].sum(axis=1) / 3)).astype(int)
    seen = (rng.random(rows) < expit(2.3 + W[:, 0] / 2)).astype(int)
    Y = np.where(seen, A + W.sum(axis=1) / 2 + rng.normal(size=rows), np.nan)
    return pd.DataFrame(W).add_prefix("W").assign(A=A, seen=seen, Y=Y)


def nhefs(path):
    names = {"qsmk": "A", "observed": "seen", "wt82_71": "Y"}
    return pd.read_csv(path, usecols=[*HABITS.split(), *names]).rename(columns=names)


@cache
def graph_of(columns):
    confounders = ", ".join(name for name in columns if name not in ("A", "seen", "Y"))
    return cg.build_graph([f"{confounders} -> A, Y, seen", "A -> Y, seen"], missing={"Y": "seen"})


def ours(table, regressor, classifier):
    return estimate(
        graph_of(tuple(table)), QUERY, table, learner=regressor, propensity_learner=classifier
    ).value


def theirs(table, regressor, classifier):
    from cleverly.estimators import TMLE

    method = TMLE(
        outcome_learner=regressor,
        treatment_learner=classifier,
        missingness_learner=classifier,
        n_folds=5,
        q_bounds=(table["Y"].min() - 1, table["Y"].max() + 1),
        estimands=["ate"],
        simultaneous=False,
        random_state=0,
    )
    covariates = list(table.columns.drop(["A", "seen", "Y"]))
    fitted = method.fit(table, outcome="Y", treatment="A", covariates=covariates, delta="seen")
    found = fitted.single()["ate"]
    return found.psi, *found.ci


def compare(name, table, repeats):
    from causalgcrl.learners import GLMClassifier, GLMRegressor

    pairs = {
        "scikit-learn": (LinearRegression(), make_pipeline(StandardScaler(), LogisticRegression())),
        "our GLMs": (GLMRegressor(), GLMClassifier()),
    }
    for learners, pair in pairs.items():
        for method in (ours, theirs):
            seconds = []
            for _ in range(repeats):
                start = time.process_time()
                value, low, high = method(table, *pair)
                seconds.append(time.process_time() - start)
            print(
                f"{name:8} {learners:13} {method.__name__:7} {min(seconds):.3f} s,"
                f" estimate {value:.4f}, width {high - low:.4f}"
            )


def million(learner="auto"):
    with tempfile.TemporaryDirectory() as folder:
        table, path = simulated(1_000_000), Path(folder) / "study.csv"
        graph = graph_of(tuple(table))
        table.round(5).to_csv(path, index=False)
        del table
        start = time.process_time()
        value = estimate(graph, QUERY, path, learner=learner).value
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{learner}: {value} in {time.process_time() - start:.1f} s and {peak:.2f} GiB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "--million" in sys.argv:
        million(*sys.argv[2:])
    else:
        for path in sys.argv[1:]:
            compare("NHEFS", nhefs(path), 7)
        compare("100,000", simulated(100_000), 3)
