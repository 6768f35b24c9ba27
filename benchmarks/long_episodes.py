"""The quick policies' defaults on episodes of 100 to 200 steps, with no column declared.

python benchmarks/long_episodes.py
"""

import numpy as np
from environments import TASKS, Stepped

import causalgcrl as cg
from causalgcrl.policies import FQI, GCRLSL, Cloning, Debiased

SEED, RUNS = 100, 50


class Swinging(Stepped):
    """The operator pushes with the last column's speed, but at random four times in ten."""

    horizon, episodes, spelled = 200, 150, int

    def __init__(self, name, columns):
        self.name, self.columns = name, tuple(f"x{i}" for i in range(columns))

    def chances(self, states):
        return 0.6 * np.eye(3)[2 * (states[:, -1] >= 0)] + 0.4 / 3


CASES = [
    ("Taxi", TASKS["Taxi"], None),
    ("Taxi", TASKS["Taxi"], -10),
    ("CliffWalking", TASKS["CliffWalking"], None),
    ("CliffWalking", TASKS["CliffWalking"], -80),
    ("MountainCar", Swinging("MountainCar-v0", 2), None),
    ("Acrobot", Swinging("Acrobot-v1", 6), None),
]

if __name__ == "__main__":
    for name, task, target in CASES:
        log, options = cg.read_trajectories(task.log(SEED)), {"relabel": "return", "target": target}
        cells = []
        for kind in None, Cloning, GCRLSL, Debiased, FQI:
            policy = kind and kind(**options).fit(log)
            earned = task.run(RUNS, SEED + 1, policy, options)["rewards"].sum(axis=1)
            cells.append(f"{np.mean(earned >= target):.2f}" if target else f"{earned.mean():.0f}")
        question = f"Chance of a return of {target}" if target else "Mean return"
        print(f"| {name} | {question} | {' | '.join(cells)} |", flush=True)
