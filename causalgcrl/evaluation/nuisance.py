"""Cross-fitted chances of each discrete action, and of the outcome after each."""

import numpy as np
from scipy.special import softmax

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.learners.crossfit import assign_folds
from causalgcrl.learners.network import Loss, Network, categorical, squared

FOLDS = 3


def propensities(inputs: Floats, taken: Floats, groups: Ints, weights: Floats, rng: Rng) -> Floats:
    """The chance of each action, given indicators of the one `taken`."""
    bias = np.log(taken.mean(axis=0) + 1e-6)
    return np.asarray(softmax(_folded(inputs, taken, categorical, bias, groups, weights, rng), 1))


def action_values(
    inputs: Floats, taken: Floats, outcomes: Floats, groups: Ints, weights: Floats, rng: Rng
) -> Floats:
    """The expected outcome after each action."""
    mean, spread = np.average(outcomes, weights=weights), outcomes.std() or 1
    targets = np.where(taken > 0, (outcomes[:, None] - mean) / spread, np.nan)
    bias = np.zeros(taken.shape[1])
    return np.asarray(mean + spread * _folded(inputs, targets, squared, bias, groups, weights, rng))


def _folded(
    inputs: Floats,
    targets: Floats,
    loss: Loss,
    bias: Floats,
    groups: Ints,
    weights: Floats,
    rng: Rng,
) -> Floats:
    """Each row's outputs from a network that neither trained nor stopped on its group."""
    outputs = np.tile(bias, (len(inputs), 1))
    part = assign_folds(groups, 4 * FOLDS, int(rng.integers(2**31)))
    for fold in range(FOLDS):
        seen = part % FOLDS != fold
        if seen.any() and not seen.all():
            network = Network(inputs[seen], bias, rng, (32, 32))
            options = {"held": part[seen] < FOLDS, "weights": weights[seen], "updates": 240}
            network.fit(inputs[seen], targets[seen], loss, rng, **options)
            outputs[~seen] = network(inputs[~seen])
    return outputs
