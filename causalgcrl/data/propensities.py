"""Logged propensities, under either of the conventions that logs use."""

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.data.trajectories import Trajectories

SMALLEST_PROPENSITY = 1e-3
"""Propensities are raised to this before dividing by them, which caps a row's weight."""


def taken_propensity(data: Trajectories) -> Floats | None:
    """Each row's logged probability of the action taken, or None if the log has none.

    It is NaN where there was no choice, or the value is no probability. For continuous actions it
    is a density. A column that always gives one action's probability is converted.
    """
    if data.propensity is None:
        return None
    logged = _valid(data)
    if (action := fixed_action(data)) is not None:
        logged = np.where(data.action_codes == action, logged, 1 - logged)
    return np.where(logged > 0, logged, np.nan)


def fixed_action(data: Trajectories) -> int | None:
    """Which of two actions the column always gives the probability of, if it does.

    Under the right reading, P(A = 1) is known before the action. So it is calibrated, and the
    action's departure from it is unrelated to it. Under a wrong one it depends on the action.
    """
    if data.propensity is None or data.action_table is None or len(data.action_table) != 2:
        return None
    known = np.isfinite(logged := _valid(data))
    if not known.any():
        return None
    logged, second = logged[known], data.action_codes[known]

    def misfit(chance: Floats) -> float:
        features = np.column_stack([np.ones(len(chance)), chance - chance.mean()])
        terms = (second - chance)[:, None] * features
        return float(np.max(np.abs(terms.sum(axis=0)) / np.sqrt((terms**2).sum(axis=0) + 1e-9)))

    as_taken = misfit(np.where(second == 1, logged, 1 - logged))
    others = [misfit(1 - logged), misfit(logged)]
    return int(np.argmin(others)) if as_taken > max(4, 2 * min(others)) else None


def _valid(data: Trajectories) -> Floats:
    assert data.propensity is not None
    logged, rows = np.full(len(data), np.nan), data.decisions
    most = np.inf if data.action_table is None else 1
    given = data.propensity[rows]
    logged[rows] = np.where((given >= 0) & (given <= most), given, np.nan)
    return logged
