"""Models of a conditional mean, which the donors' residuals then correct and disperse."""

from collections.abc import Callable

import numpy as np

from causalgcrl.arrays import Bools, Floats, Rng
from causalgcrl.learners.network import Network, robust

Mean = Callable[[Floats], Floats]
MAX_PRODUCTS = 120
MAX_FITTED = 20_000
PROGRESS = 0.03
"""A network trains on while its last stage cut the held-out loss by this share."""


def typical_size(values: Floats) -> Floats:
    """Each column's scale about 0. Rare jumps hardly move it, unless they are all there is."""
    sizes = np.abs(np.nan_to_num(values))
    return np.asarray(np.maximum(np.quantile(sizes, 0.7, axis=0), sizes.mean(axis=0) / 3) + 1e-9)


def ridge(design: Floats, targets: Floats, weights: Floats | None = None) -> Floats:
    """Least-squares coefficients, with a ridge just large enough for collinear columns."""
    design = design.astype(float, copy=False)
    weighted = design if weights is None else design * weights[:, None]
    gram = weighted.T @ design
    gram[np.diag_indices_from(gram)] += 1e-6 * gram.diagonal().mean() + 1e-9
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
    """A regression on the inputs and their products with the action, by Huber's reweighting."""
    rows = np.flatnonzero(train)[:: max(train.sum() // MAX_FITTED, 1)]
    design, known = with_products(inputs[rows], actions).astype(float), np.nan_to_num(targets[rows])
    trust = np.ones(len(rows))
    for _ in range(5):
        coefficients = ridge(design, known, weights[rows] * trust)
        errors = known - design @ coefficients
        worst = np.abs(errors / typical_size(errors)).max(axis=1)
        trust = 1 / np.maximum(worst / (2 * np.median(worst) + 1e-9), 1)
    return lambda x: with_products(x, actions) @ coefficients


def neural(
    inputs: Floats, targets: Floats, weights: Floats, train: Bools, base: Mean, rng: Rng
) -> Mean:
    """`base` plus a network, which trains on for as long as that still pays on held-out rows."""
    errors = targets - base(inputs)
    scale = typical_size(errors)
    network = Network(inputs, np.zeros(targets.shape[1]), rng)
    scaled, before = errors / scale, np.inf
    for updates, rate in (400, 0.01), (800, 0.006), (1600, 0.004), (1600, 0.002):
        network.fit(
            inputs, scaled, robust, rng, held=~train, weights=weights, updates=updates, rate=rate
        )
        if network.score > (1 - PROGRESS) * min(before, network.untrained):
            break
        before = network.score
    return lambda x: base(x) + network(x) * scale


def spread(inputs: Floats, errors: Floats, train: Bools, free: Bools, rng: Rng) -> Mean | None:
    """How the size of the errors in the `free` columns varies with the inputs, if it does."""
    sizes = np.minimum(np.abs(errors) / typical_size(errors), 8)
    sizes[:, ~free] = np.nan
    network = Network(inputs, np.log(np.nan_to_num(sizes).mean(axis=0) + 0.01), rng, (32, 32))
    network.fit(inputs, sizes + 0.01, _laplace, rng, held=~train, updates=240)
    if network.untrained - network.score < 0.01:
        return None
    return lambda x: np.exp(network(x).clip(-4, 2) * free)


def _laplace(outputs: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The negative log likelihood of absolute errors, given the log of their scale."""
    known = ~np.isnan(sizes)
    ratio = np.where(known, sizes, 0) * np.exp(-outputs.clip(-6))
    return ((ratio + outputs) * known).sum(axis=1), ((1 - ratio) * known).clip(-8)
