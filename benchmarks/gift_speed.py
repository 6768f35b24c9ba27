"""CPU time to fit the paper's GIFT and the planner, and to decide, as the log grows.

OMP_NUM_THREADS=1 python benchmarks/gift_speed.py [planner] [gift]
"""

import resource
import sys
import time

import numpy as np

from causalgcrl.data.history import History
from causalgcrl.envs.rollouts import rollout
from causalgcrl.envs.tumor import Tumor
from causalgcrl.experiments.gift.methods import PAPER
from causalgcrl.gift.deep.catalog import DEEP_LEARNERS


def seconds(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


print("learner  patients  fit, s  one decision, ms  all decisions, s  peak, MB")
for patients in (1000, 10000):
    run = rollout(Tumor(), patients)
    history, goals = run.history, 0.8 * run.history.states[:, -1, :1]
    one = History(history.states[:1], history.actions[:1])
    for name in sys.argv[1:] or ("planner", "gift"):
        policy = DEEP_LEARNERS[name](**PAPER[name], device="cpu")
        fit = seconds(policy.fit, run.log())
        single = np.median([seconds(policy.act, one, goals[:1], 6) for _ in range(50)])
        batch = seconds(policy.act, history, goals, 6)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name:8} {patients:8} {fit:7.1f} {1000 * single:17.1f} {batch:17.2f} {peak:9.0f}")
