"""What a log of successes alone says: a policy's success, relative to the behaviour policy's.

That ratio is the mean importance weight of the kept episodes. Over many steps the weights are
mostly zero, so it is found backwards, averaging within groups of like situations at each step:
marginalised importance sampling (Xie, Ma and Wang 2019).
"""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.propensities import SMALLEST_PROPENSITY, taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.actors import Act
from causalgcrl.evaluation.replay import logged_histories
from causalgcrl.features.history import Features
from causalgcrl.intervals import Estimate

REPLICATES = 400
DRAWS = 8
"""A random policy's chance of the logged action is taken from this many of its choices."""
MATCHES = 12
"""A group of situations holds about this many steps at which the policy takes the logged action."""


def success_ratio(
    data: Trajectories, goal: Goal, lengths: Ints, policy: Act, groups: Ints, rng: Rng
) -> Estimate:
    """The policy's success over the behaviour policy's, with a Bayesian bootstrap's interval.

    `lengths` counts the steps that each episode took to succeed.
    """
    chance, targets = taken_propensity(data), goal.targets(data)
    assert chance is not None and targets is not None
    features = Features(data, lags=1)
    known = np.ones(data.n_episodes) if data.weight is None else data.weight[data.bounds[:-1]]
    weights = rng.exponential(size=(groups.max() + 1, REPLICATES + 1))[groups]
    weights[:, 0] = 1
    weights, ratios = weights * known[:, None], np.ones_like(weights)
    for some, rows, past, asked in logged_histories(data, goal, targets, lengths):
        agrees = _agreement(policy, past, asked, int(lengths.max()) - past.step, data.actions[rows])
        ratio = np.where(
            np.isnan(chance[rows]), 1, agrees / np.fmax(chance[rows], SMALLEST_PROPENSITY)
        )
        values = ratios[some] * ratio[:, None]
        effective_size = max(float(ratio.sum()), 1) ** 2 / max(float(ratio @ ratio), 1)
        leaf = int(MATCHES * len(some) / effective_size) + 1
        inputs = np.column_stack([features.of_log(data, rows), asked])
        tree = DecisionTreeRegressor(min_samples_leaf=leaf, random_state=0)
        cell = tree.fit(inputs, values[:, 0]).apply(inputs)
        totals, mass = np.zeros((2, cell.max() + 1, REPLICATES + 1))
        np.add.at(totals, cell, weights[some] * values)
        np.add.at(mass, cell, weights[some])
        ratios[some] = totals[cell] / mass[cell]
    value, *replicates = (weights * ratios).sum(axis=0) / weights.sum(axis=0)
    low, high = np.quantile(replicates, [0.025, 0.975])
    # A success that the policy could have had may be missing from the log by chance.
    return Estimate(float(value), float(low), float(high + 3 / data.n_episodes))


def _agreement(policy: Act, past: History, goals: Floats, remaining: int, logged: Floats) -> Floats:
    draws = [(policy(past, goals, remaining) == logged).all(axis=1) for _ in range(2)]
    if not np.array_equal(*draws):
        draws += [(policy(past, goals, remaining) == logged).all(axis=1) for _ in range(DRAWS - 2)]
    return np.asarray(np.mean(draws, axis=0))
