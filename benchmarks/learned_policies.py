"""Questions about each task, policies learned for them on a log of their own, and true values.

They are kept in ~/.cache/causalgcrl-benchmarks. Delete that folder after changing a learner.
"""

import numpy as np
from environments import TASKS, ByCell, cached

import causalgcrl as cg
from causalgcrl import policies

FITTING_SEED, JUDGING_SEED = 10**6, 10**6 + 1
LABELS = {"categorical": "state.*"}
UPRIGHT = {"relabel": "final", "target": 1, "tolerance": 0.02}


def earning(target):
    return {"relabel": "return", "target": target}


# A task, how its columns are declared, and the question: with no target, the mean return.
CASES = {
    "Blackjack: numbers, win": ({}, earning(1)),
    "Blackjack: labels, mean return": (LABELS, {}),
    "CliffWalking: numbers, return of -80": ({}, earning(-80)),
    "CliffWalking: labels, reach the goal": (LABELS, {"relabel": "future", "target": 47}),
    "Taxi: numbers, return of -10": ({}, earning(-10)),
    "Taxi: labels, mean return": (LABELS, {}),
    "Taxi, decoded: numbers, return of -10": ({}, earning(-10)),
    "FrozenLake: numbers, return of 1": ({}, earning(1)),
    "FrozenLake: labels, reach the goal": (LABELS, {"relabel": "future", "target": 63}),
    "Pendulum: return of -250": ({}, earning(-250)),
    "Pendulum: end upright": ({"goal": "state.cos"}, UPRIGHT),
    "ICU-Sepsis: numbers, survive": ({}, earning(1)),
    "ICU-Sepsis: labels, survive": (LABELS, earning(1)),
}


def task_of(case):
    return TASKS[case.split(":")[0]]


def learned(case, learner):
    policy = fitted(case, learner)
    return ByCell(policy) if case.startswith("ICU-Sepsis") else policy


@cached
def fitted(case, learner):
    task, (columns, options) = task_of(case), CASES[case]
    log = cg.read_trajectories(task.log(FITTING_SEED), **columns)
    if learner == "FQI":
        return policies.FQI(**options).fit(log)
    if learner == "ModelBased":
        return policies.ModelBased(rounds=20, **options).fit(log)
    return getattr(policies, learner)(**options or {"relabel": "return"}).fit(log)


@cached
def truth(case, learner, horizon):
    """The true success, if there is a target, and the true mean return."""
    task, (_, options) = task_of(case), CASES[case]
    if isinstance(policy := learned(case, learner), ByCell):
        return dict.fromkeys(["success", "return"], np.array([task.survival(policy, horizon)]))
    n = min(20_000, max(500, 5 * task.episodes))
    run = task.run(n, JUDGING_SEED, policy, options, horizon)
    returns = run["rewards"].sum(axis=1)
    if not options:
        return {"return": returns}
    if options["relabel"] == "return":
        return {"success": returns >= options["target"], "return": returns}
    # The goal is in the first column, and a cell that is a goal ends the episode.
    misses = np.abs(run["states"][:, -1, 0] - options["target"])
    return {"success": misses <= options.get("tolerance", 0), "return": returns}
