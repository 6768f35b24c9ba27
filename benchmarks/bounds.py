"""Check the sensitivity bounds in random models, each at the least Γ that it satisfies."""

import time

import numpy as np

from causalgcrl.estimation import confounding_bounds, selection_bounds

MODELS, TOLERANCE = 10_000, 1e-9
rng = np.random.default_rng(17)


def selection():
    """Whether the bounds hold, and whether some population attains each end."""
    kinds = rng.integers(2, 12)
    values, share = rng.standard_t(3, kinds), rng.dirichlet(np.ones(kinds))
    chance = rng.uniform(0.02, 1, kinds)
    gamma, seen = chance.max() / chance.min(), share * chance / (share @ chance)
    low, high = selection_bounds(values, gamma, seen)
    holds = low - TOLERANCE <= share @ values <= high + TOLERANCE
    # A population in which those beyond an end are kept Γ times less often gives the same data.
    ends = [
        np.average(values, weights=seen * np.where(beyond, gamma, 1))
        for beyond in (values < low, values > high)
    ]
    return holds, np.allclose(ends, [low, high], rtol=0, atol=TOLERANCE)


def confounding():
    """Whether the bounds hold the mean under treatment, with measured and hidden strata."""
    shape = rng.integers(1, 5), rng.integers(2, 5)
    values, treated = rng.standard_t(3, shape), rng.uniform(0.05, 0.95, shape)
    share = rng.dirichlet(np.ones(values.size)).reshape(shape)
    propensity = np.average(treated, axis=1, weights=share, keepdims=True).repeat(shape[1], axis=1)
    gamma = np.exp(np.abs(np.log((1 / treated - 1) / (1 / propensity - 1))).max())
    seen = (share * treated).ravel()
    low, high = confounding_bounds(values.ravel(), propensity.ravel(), gamma, seen)
    return low - TOLERANCE <= (share * values).sum() <= high + TOLERANCE


held, attained = np.sum([selection() for _ in range(MODELS)], axis=0)
print(f"selection: held in {held:,} of {MODELS:,} models; both ends attained in {attained:,}")
print(f"confounding: held in {sum(confounding() for _ in range(MODELS)):,} of {MODELS:,} models")
for units in (10_000, 1_000_000):
    values, propensity = rng.normal(size=units), rng.uniform(0.1, 0.9, units)
    gammas, start = np.geomspace(1, 10, 12), time.process_time()
    selection_bounds(values, gammas)
    confounding_bounds(values, propensity, gammas)
    print(f"both models at 12 values of Γ, {units:,} units: {time.process_time() - start:.3f} s")
