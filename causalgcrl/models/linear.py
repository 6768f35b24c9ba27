"""Robust scales and linear fits, which the networks start from."""

from collections.abc import Callable

import numpy as np

from causalgcrl.arrays import Bools, Floats

Mean = Callable[[Floats], Floats]
MAX_PRODUCTS = 120
MAX_FITTED = 20_000
PENALTIES = (1e-6, 0.01, 0.1, 1.0)
"""As shares of the mean square of the inputs."""


def typical_size(values: Floats) -> Floats:
    """Each column's scale about 0. Rare jumps hardly move it, unless they are all there is."""
    sizes = np.abs(np.nan_to_num(values))
    return np.asarray(np.maximum(np.quantile(sizes, 0.7, axis=0), sizes.mean(axis=0) / 3) + 1e-9)


def ridge(
    design: Floats, targets: Floats, weights: Floats | None = None, penalty: float = PENALTIES[0]
) -> Floats:
    """Least-squares coefficients. The default ridge is just large enough for collinear columns."""
    design = design.astype(float, copy=False)
    weighted = design if weights is None else design * weights[:, None]
    gram = weighted.T @ design
    gram[np.diag_indices_from(gram)] += penalty * gram.diagonal().mean() + 1e-9
    return np.linalg.solve(gram, weighted.T @ targets)


def with_products(inputs: Floats, actions: int) -> Floats:
    """An intercept, the inputs and, if few enough, the last `actions` of them times the rest."""
    split = inputs.shape[1] - actions
    blocks = [np.ones((len(inputs), 1), np.float32), inputs]
    if 0 < split * actions <= MAX_PRODUCTS:
        products = inputs[:, :split, None] * inputs[:, None, split:]
        blocks.append(products.reshape(len(inputs), split * actions))
    return np.hstack(blocks)


def linear(inputs: Floats, targets: Floats, weights: Floats, train: Bools, actions: int) -> Mean:
    """A regression on the inputs and their products with the action, by Huber's reweighting.

    Each target gets the ridge penalty that predicts its held-out rows best.
    """
    rows = np.arange(0, len(inputs), len(inputs) // MAX_FITTED + 1)
    design, known = with_products(inputs[rows], actions).astype(float), np.nan_to_num(targets[rows])
    trust = weights = weights[rows] * train[rows]
    for _ in range(4):
        errors = known - design @ ridge(design, known, trust)
        worst = np.abs(errors / typical_size(errors)).max(axis=1, initial=0)
        trust = weights / np.maximum(worst / (2 * np.median(worst) + 1e-9), 1)
    fits = np.array([ridge(design, known, trust, penalty) for penalty in PENALTIES])
    misses = np.abs(known[~train[rows]] - design[~train[rows]] @ fits).sum(axis=1)
    coefficients = fits[misses.argmin(axis=0), :, np.arange(known.shape[1])].T
    return lambda x: with_products(x, actions) @ coefficients
