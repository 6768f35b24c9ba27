"""Whole numbers that are only names, such as a grid's cell, in a log that does not say so."""

from dataclasses import replace

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.data.trajectories import Trajectories

FEWEST_LEVELS, MAX_LABEL = 20, 10_000
"""A learner can fit any function of fewer levels, and a larger number is taken for an amount."""
BINS, EVIDENCE = 10, 3.0
MAX_ROWS = 100_000


def with_labels(data: Trajectories) -> Trajectories:
    """The same log, in which the state columns that behave as labels are categorical.

    Close amounts have like consequences. So a column holds labels if most of what it tells about
    the action or the reward is lost once its values are put into deciles. Each number is its own
    code, so no value changes.

    Parameters
    ----------
    data : Trajectories
        The log.
    """
    rows, found = np.flatnonzero(data.acted)[:MAX_ROWS], {}
    responses = data.actions[rows]
    if data.action_table is not None:
        responses = np.eye(len(data.action_table))[data.action_codes[rows]]
    if data.rewards is not None:
        responses = np.column_stack([responses, data.rewards[rows]])
    responses = np.nan_to_num(responses, posinf=0, neginf=0)
    for name, column in zip(data.state_names, data.states.T, strict=True):
        if name in data.categories or not _whole(column[rows]) or not _whole(column):
            continue
        known = ~np.isnan(column[rows])
        level, half = column[rows[known]].astype(int), data.episode[rows[known]] % 2
        if len(np.unique(level)) > FEWEST_LEVELS and _rough(level, half, responses[known]):
            found[name] = tuple(map(str, range(int(np.nanmax(column)) + 1)))
    return replace(data, categories={**data.categories, **found}) if found else data


def _whole(column: Floats) -> bool:
    return bool((np.isnan(column) | (column == column.round().clip(0, MAX_LABEL))).all())


def _rough(level: Ints, half: Ints, responses: Floats) -> bool:
    """Whether some response differs more between the levels of a decile than between deciles.

    The variance of the levels' true means is estimated by products of sums over two halves of the
    episodes, which share no noise.
    """
    decile = np.searchsorted(np.quantile(level, np.arange(1, BINS) / BINS), level)

    def products(residuals: Floats) -> Floats:
        first, second = (np.bincount(level, residuals * (half == k)) for k in (0, 1))
        return np.asarray(first * second / np.maximum(np.bincount(level), 1))

    for response in responses.T:
        means = np.bincount(decile, response) / np.maximum(np.bincount(decile), 1)
        within, whole = products(response - means[decile]), products(response - response.mean())
        noise = np.linalg.norm(within) + 1e-9 * np.square(response).sum()
        if within.sum() > max(whole.sum() / 2, EVIDENCE * noise):
            return True
    return False
