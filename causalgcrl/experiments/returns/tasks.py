"""One Monte Carlo iteration of each study.

Random numbers depend on the environment, the iteration and the seed. So within an iteration all
learners train on the same logs, and all policies meet the same validation episodes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import compress, permutations, product
from typing import Any

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.linear import IG1, LINEAR, LinearSimulator
from causalgcrl.envs.rollouts import Actor, rollout
from causalgcrl.evaluation.training import train
from causalgcrl.policies.base import Policy
from causalgcrl.policies.fqi import FQI
from causalgcrl.policies.optimal import Optimal
from causalgcrl.policies.supervised import GCRLSL, Debiased
from causalgcrl.runner import stream

Rows = list[dict[str, Any]]

BINARY = np.array([[0.0], [1.0]])
METHODS: dict[str, Callable[..., Policy]] = {
    "gcrl_sl": GCRLSL,
    "fqi": partial(FQI, propensities=False),
    "debiased": partial(Debiased, propensities=False),
    "debiased_return": partial(Debiased, relabel="return", propensities=False),
}
"""As in the paper, none is told the behaviour policy's propensities."""
EXPERTS_METHODS = ("gcrl_sl", "fqi", "debiased")
CAUSES = ("step", "habit", "epsilon", "goal")


def curves(
    env: str,
    sigma: float,
    n: int,
    learner: str,
    methods: Sequence[str],
    validation: int,
    iteration: int,
    seed: int,
) -> Rows:
    """Table 2: fit each method to n episodes, and run it on new ones."""
    world, keys = LINEAR[env](sigma), (env, sigma, iteration, seed)
    log, fit_seed = _training(world, n, keys)
    rows = list(_bounds(world, validation, keys))
    for method in methods:
        policy = METHODS[method](learner, actions=BINARY, seed=fit_seed).fit(log)
        goal = None if method == "debiased_return" else world.goal
        rows.append({"method": method, **_score(world, policy, goal, validation, keys)})
    return rows


def trained(env: str, sigma: float, n: int, validation: int, iteration: int, seed: int) -> Rows:
    """Run `train`, with its defaults and no propensities, on the log that `curves` draws."""
    world, keys = LINEAR[env](sigma), (env, sigma, iteration, seed)
    log, fit_seed = _training(world, n, keys)
    policy = train(replace(log, propensity=None), workers=1, seed=fit_seed)
    score = _score(world, policy, None, validation, keys)
    return [{"method": "train", "chosen": policy.learner, **score}]


def shortfall(env: str, sigma: float, n: int, validation: int, iteration: int, seed: int) -> Rows:
    """Split the gap from GCRL-SL to the optimum among four causes, by switching each off.

    The learner sees the step, divides out the behaviour policy, sees ε, or aims at the nearest
    goal within the middle 98% of the log's final states. Causes interact, so each gets its
    Shapley value: the mean gain from switching it off, over all orders of doing so.
    """
    keys = env, sigma, iteration, seed

    @cache
    def setting(reveal: bool) -> tuple[LinearSimulator, Any, Floats]:
        world = IG1(sigma, reveal=True) if reveal else LINEAR[env](sigma)
        episodes = rollout(world, n, seed=stream("training", n, *keys))
        supported = np.quantile(episodes.history.states[:, -1, 0], [0.01, 0.99])
        return world, episodes.log(), world.goal.clip(*supported)

    @cache
    def returns(step: bool, divide: bool, reveal: bool) -> list[float]:
        world, log, supported = setting(reveal)
        policy = GCRLSL("glm", step=step, divide=divide, propensities=False, actions=BINARY).fit(
            log
        )
        return [
            _score(world, policy, g, validation, keys)["return"] for g in (world.goal, supported)
        ]

    value = {
        frozenset(compress(CAUSES, off)): returns(off[0], off[1], off[2] and env == "ig1")[off[3]]
        for off in product([False, True], repeat=len(CAUSES))
    }
    rows = []
    for cause in CAUSES:
        before = [frozenset(order[: order.index(cause)]) for order in permutations(CAUSES)]
        gain = np.mean([value[others | {cause}] - value[others] for others in before])
        alone = value[frozenset([cause])] - value[frozenset()]
        rows.append({"cause": cause, "gain": gain, "alone": alone})
    best = _bounds(LINEAR[env](sigma), validation, keys)[-1]["return"]
    return [*rows, {"cause": "rest", "gain": best - value[frozenset(CAUSES)], "alone": np.nan}]


def experts(env: str, sigma: float, n: int, validation: int, iteration: int, seed: int) -> Rows:
    """Proposition 1: learn from n episodes, or from about as many that ended with a reward.

    `effect` is that of the last action on the last state, by least squares given the state before
    and the first, which reveals ε. On an unselected log it is unbiased.

    `repaired` is told the propensities, and aims at the final states that earn the last reward.
    """
    world, keys = LINEAR[env](sigma), (env, sigma, iteration, seed)
    episodes = rollout(world, 4 * n, seed=stream("experts", n, *keys))
    states, action = episodes.history.states[:, :, 0], episodes.history.actions[:, -1, 0]
    design = np.column_stack([action, states[:, -2], states[:, 0], np.ones(4 * n)])
    zero = np.zeros(1)
    truth = float(world.mean(world.horizon - 1, zero, 1.0, zero)[0])
    log, rows = episodes.log(), []
    selections = {"all": np.arange(4 * n) < n, "experts": world.succeeded(episodes.rewards)}
    reach = max(states[:, -1].max() - world.cutoff, 0) / 2
    for name, kept in selections.items():
        effect = np.linalg.lstsq(design[kept], states[kept, -1])[0][0]
        policies: dict[str, Any] = {m: METHODS[m]("glm", actions=BINARY) for m in EXPERTS_METHODS}
        policies["repaired"] = Debiased(
            "glm", target=world.cutoff + reach, tolerance=reach, actions=BINARY
        )
        policies = {method: policy.fit(log.select(kept)) for method, policy in policies.items()}
        policies |= {"behavior": None, "optimal": _optimal(world, success=True)}
        for method, policy in policies.items():
            goal = None if method == "repaired" else world.goal
            score = _score(world, policy, goal, validation, keys)
            rows.append({"log": name, "method": method, "effect": effect, "truth": truth, **score})
    return rows


def _training(world: LinearSimulator, n: int, keys: tuple[object, ...]) -> tuple[Trajectories, int]:
    """An iteration's log of n episodes, and the seed of the learners that are fitted to it."""
    rng = stream("training", n, *keys)
    return rollout(world, n, seed=rng).log(), int(rng.integers(2**31))


def _score(
    world: LinearSimulator,
    policy: Actor | None,
    goal: Floats | None,
    validation: int,
    keys: tuple[object, ...],
) -> dict[str, Any]:
    episodes = rollout(world, validation, policy, goal=goal, seed=stream("validation", *keys))
    distance = np.abs(episodes.history.states[:, -1, 0] - world.goal)
    return {
        "return": world.returns(episodes).mean(),
        "distance": distance.mean(),
        "success": world.succeeded(episodes.rewards).mean(),
    }


@lru_cache(maxsize=16)
def _bounds(world: LinearSimulator, validation: int, keys: tuple[object, ...]) -> Rows:
    policies = {"behavior": None, "optimal": _optimal(world)}
    return [{"method": k, **_score(world, p, None, validation, keys)} for k, p in policies.items()]


_optimal = lru_cache(maxsize=16)(Optimal)
