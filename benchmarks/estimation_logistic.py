"""Time the GLM's own Newton solver beside the libraries', on the same penalised likelihood."""

import time
import timeit
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from statsmodels.api import MNLogit

from causalgcrl.learners import GLMClassifier

SOLVERS = {
    "ours": lambda X, y: GLMClassifier().fit(X, y),
    "lbfgs": lambda X, y: LogisticRegression(C=100).fit(X, y),
    "newton-cholesky": lambda X, y: LogisticRegression(C=100, solver="newton-cholesky").fit(X, y),
    "statsmodels": lambda X, y: MNLogit(y, np.c_[X, np.ones(len(X))]).fit(disp=False),
}

for rows, columns, classes in [(200, 5, 2), (3000, 10, 2), (3000, 10, 4), (100_000, 10, 2)]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    logits = X @ rng.normal(size=(columns, classes)) / 3
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    for name, solver in SOLVERS.items():
        seconds = timeit.repeat(partial(solver, X, y), timer=time.process_time, repeat=5, number=1)
        print(
            f"{rows:7,} x {columns:2}, {classes} classes, {name:16} {1000 * min(seconds):7.2f} ms"
        )
