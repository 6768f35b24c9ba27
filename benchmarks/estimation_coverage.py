"""How often `estimate`'s 95% intervals hold the truth, in the studies of estimation_studies.py.

    python benchmarks/estimation_coverage.py glm|auto [REPEATS] [STUDY ...]

GLMs face studies in which neither, or one, of their models is wrong. The default learner faces
those in which a GLM would get both wrong.
"""

import sys
import time

import numpy as np
from estimation_studies import STUDIES

from causalgcrl.estimation import estimate

BENDS = {"glm": ["nothing", "outcome", "weights"], "auto": ["outcome and weights"]}

learner, repeats, names = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 500, sys.argv[3:]
print("| Study | Bent | Covered | Bias | Spread | Median width | CPU s each |")
for name in names or STUDIES:
    study = STUDIES[name]
    for number, bent in enumerate(BENDS[learner]):
        truth, rng = study.truth(bent), np.random.default_rng([study.size, number, *name.encode()])
        start = time.process_time()
        tables = (study.draw(rng, study.size, bent) for _ in range(repeats))
        found = [estimate(study.graph, study.query, learner=learner, **t).value for t in tables]
        value, low, high = np.transpose(found)
        print(
            f"| {name} | {bent} | {np.mean((low <= truth) & (truth <= high)):.1%}"
            f" | {value.mean() - truth:.3f} | {value.std():.3f} | {np.median(high - low):.3f}"
            f" | {(time.process_time() - start) / repeats:.3f} |",
            flush=True,
        )
