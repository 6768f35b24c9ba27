"""How far a weighted mean can move when its weights are known only within limits.

The mean is greatest when every value above some threshold has its upper weight and every value
below has its lower one. So one sort and a running sum give both extremes [1]_.

References
----------
.. [1] Aronow and Lee (2013). Interval estimation of population means under unknown but bounded
   probabilities of sample selection. Biometrika.
.. [2] Tan (2006). A distributional approach for causal inference using propensity scores. JASA.
.. [3] Zhao, Small and Bhattacharya (2019). Sensitivity analysis for inverse probability weighting
   estimators via the percentile bootstrap. JRSS B.
.. [4] Dorn and Guo (2023). Sharp sensitivity analysis for inverse propensity weighting via
   quantile balancing. JASA.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Floats
from causalgcrl.errors import InputError

LARGEST_GAMMA = 1e6
"""`crossing_gamma` looks no further."""


def mean_bounds(values: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> tuple[Floats, Floats]:
    """The least and greatest Σ w · value / Σ w over all weights w from `lower` to `upper`.

    Both are attained.

    Parameters
    ----------
    values : array of shape (units,)
        What is averaged.
    lower, upper : arrays of shape (..., units)
        Each unit's limits: finite, with 0 ≤ lower ≤ upper. Leading axes hold separate problems.

    Returns
    -------
    low, high : arrays of shape (...)
    """
    values = np.asarray(values, dtype=float)
    lower, upper, _ = np.broadcast_arrays(np.asarray(lower), np.asarray(upper), values)
    if not (np.isfinite(values).all() and np.isfinite(upper).all()):
        raise InputError("bounds need finite values and weights.")
    if not ((lower >= 0) & (lower <= upper)).all() or not upper.any(axis=-1).all():
        raise InputError("bounds need 0 ≤ lower ≤ upper for every weight, and some weight above 0.")
    order = np.argsort(values)
    values, lower, room = values[order], lower[..., order], (upper - lower)[..., order]
    low = _least_mean(values, lower, room)
    high = -_least_mean(-values[::-1], lower[..., ::-1], room[..., ::-1])
    return low, high


def selection_bounds(
    values: ArrayLike, gamma: ArrayLike, weights: ArrayLike = 1.0
) -> tuple[Floats, Floats]:
    """The sharp bounds on a mean if each weight may be multiplied by anything from 1 to Γ.

    That is, one unit's chance of being kept is at most Γ times another's, beyond what `weights`
    already undo (Aronow and Lee 2013).

    Parameters
    ----------
    values : array of shape (units,)
        What is averaged, in the units that were kept.
    gamma : float or array
        One or many values of Γ ≥ 1.
    weights : array of shape (units,), optional
        The weights at Γ = 1.

    Returns
    -------
    low, high : arrays of the shape of `gamma`
    """
    return mean_bounds(values, weights, _checked(gamma) * np.asarray(weights))


def confounding_weights(propensity: ArrayLike, gamma: ArrayLike) -> tuple[Floats, Floats]:
    """The limits on 1 / propensity in the marginal sensitivity model (Tan 2006).

    What is hidden may multiply or divide the odds of the action taken by at most Γ.

    Parameters
    ----------
    propensity : array of shape (units,)
        The chance of the action taken, or of being kept, given what was measured.
    gamma : float or array
        One or many values of Γ ≥ 1.

    Returns
    -------
    lower, upper : arrays of shape (*gamma.shape, units)
    """
    propensity, gamma = np.asarray(propensity, dtype=float), _checked(gamma)
    if not ((propensity > 0) & (propensity <= 1)).all():
        raise InputError("bounds need every propensity above 0 and at most 1.")
    odds_against = 1 / propensity - 1
    return 1 + odds_against / gamma, 1 + odds_against * gamma


def confounding_bounds(
    values: ArrayLike, propensity: ArrayLike, gamma: ArrayLike, weights: ArrayLike = 1.0
) -> tuple[Floats, Floats]:
    """Bounds on an inverse-propensity mean in the marginal sensitivity model.

    These are the bounds of Zhao, Small and Bhattacharya (2019). They hold, but are not sharp: the
    weights that attain them need not balance the covariates (Dorn and Guo 2023).

    Parameters
    ----------
    values : array of shape (units,)
        What is averaged.
    propensity : array of shape (units,)
        The chance of the action taken, given what was measured.
    gamma : float or array
        One or many values of Γ ≥ 1, as for `confounding_weights`.
    weights : array of shape (units,), optional
        Known factors, such as the chance that the policy under study takes that action.

    Returns
    -------
    low, high : arrays of the shape of `gamma`
    """
    lower, upper = confounding_weights(propensity, gamma)
    return mean_bounds(values, lower * np.asarray(weights), upper * np.asarray(weights))


def crossing_gamma(bounds: Callable[[float], tuple[ArrayLike, ArrayLike]], value: float) -> float:
    """The least Γ whose bounds reach `value`, to a relative error below 1e-6.

    Parameters
    ----------
    bounds : callable
        Gives (low, high) for one Γ. The interval must widen as Γ grows.
    value : float
        The value that would overturn the conclusion, such as 0 for a difference.

    Returns
    -------
    float
        1 if the bounds hold `value` from the start, and infinity if not even at `LARGEST_GAMMA`.
    """

    def reaches(gamma: float) -> bool:
        low, high = bounds(gamma)
        return bool(np.asarray(low) <= value <= np.asarray(high))

    below, above = 1.0, LARGEST_GAMMA
    if reaches(below):
        return below
    if not reaches(above):
        return np.inf
    while above > below * (1 + 1e-6):
        middle = (below * above) ** 0.5
        below, above = (below, middle) if reaches(middle) else (middle, above)
    return above


def _least_mean(ascending: Floats, lower: Floats, room: Floats) -> Floats:
    """The least mean when the first k units get all their `room`, over k = 1, 2, ...

    Raising the weight of the least value never raises the mean, so k = 0 need not be tried.
    """
    total = (lower @ ascending)[..., None] + np.cumsum(room * ascending, axis=-1)
    mass = lower.sum(axis=-1, keepdims=True) + np.cumsum(room, axis=-1)
    means = np.divide(total, mass, out=np.full(total.shape, np.inf), where=mass > 0)
    return np.asarray(means.min(axis=-1))


def _checked(gamma: ArrayLike) -> Floats:
    """Γ with a last axis for the units."""
    gamma = np.asarray(gamma, dtype=float)
    if not (np.isfinite(gamma) & (gamma >= 1)).all():
        raise InputError("gamma must be a finite number of at least 1, where 1 is no hidden bias.")
    return gamma[..., None]
