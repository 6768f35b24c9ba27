"""Which columns, and how much of the past, a model of the log needs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy.special import chdtrc

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.history import Features
from causalgcrl.models.linear import ridge

FEW_COLUMNS = 10
"""Up to this many state columns all count as drivers."""
MAX_EXPLAINED = 10
MAX_ROWS = 8000
MAX_PRODUCTS = 64
LAGS = 5
FEW_LEVELS = 12
PRESENT = frozenset({"state", "step", "levels"})
"""The blocks of features that tell nothing of the past."""
CUT, EVIDENCE = 0.005, 2.5
"""A block must cut some held-out squared error by this share, and this many standard errors."""


def drivers(data: Trajectories, wanted: Collection[str], rng: Rng) -> tuple[str, ...]:
    """The `wanted` state columns, and those that drive them, the reward or the ending.

    A column drives a target if boosting gains far more from it than from any shuffled column, as
    in Boruta (Kursa and Rudnicki 2010). Its own drivers are sought in turn.
    """
    names = data.state_names
    if len(names) <= FEW_COLUMNS or len(wanted) == len(names):
        return names
    from xgboost import DMatrix, train

    features = Features(data, step=True)
    rows = rng.permutation(np.flatnonzero(data.acted))[:MAX_ROWS]
    now = features.states(data.states[rows])
    change = features.states(data.states[rows + data.linked[rows]]) - now
    given = np.column_stack([features.action(data.actions[rows]), data.step[rows]])
    shuffled = rng.permutation(now)[:, rng.permutation(now.shape[1])[:20]]

    def driving(target: Floats, *blocks: Floats) -> list[str]:
        if not np.ptp(target):
            return []
        table = DMatrix(np.hstack([*blocks, shuffled, given]), target / target.std(), nthread=1)
        settings = {"max_depth": 4, "eta": 0.3, "max_bin": 32, "min_child_weight": 20, "nthread": 1}
        booster = train(settings, table, 25)
        found, left = (
            booster.get_score(importance_type="total_gain"),
            target / target.std() - booster.predict(table),
        )
        gains = np.array([found.get(f"f{j}", 0.0) for j in range(table.num_col())], dtype=float)
        real = len(blocks) * now.shape[1]
        least = max(3 * gains[real : real + shuffled.shape[1]].max(), 2e-3 * gains.sum())
        strong = [j for j in np.argsort(-gains[:real]) if gains[j] > least]
        if data.action_table is not None:
            strong += _modifiers(now, data.action_codes[rows], left)
        return [names[features.states.columns[j % now.shape[1]]] for j in strong]

    found = sorted(wanted)
    for outcome in data.rewards, data.terminal:
        if outcome is not None:
            found += driving(np.nan_to_num(outcome[rows] * 1.0), now, now + change)
    found = list(dict.fromkeys(found))
    for place in range(MAX_EXPLAINED):
        if place < len(found):
            own = np.flatnonzero(features.states.columns == names.index(found[place]))[0]
            found = list(dict.fromkeys(found + driving(change[:, own], now)))
    return tuple(name for name in names if name in found) or names


def levels(states: Floats, columns: Ints) -> tuple[Ints, Floats]:
    """Each value of those `columns` that have so few that they may be codes, and its column."""
    found = {j: np.unique(states[:, j]) for j in columns}
    pairs = [(j, x) for j, values in found.items() if 2 < len(values) <= FEW_LEVELS for x in values]
    return np.array([j for j, _ in pairs], dtype=int), np.array([x for _, x in pairs])


def _modifiers(columns: Floats, actions: Ints, residuals: Floats) -> list[Any]:
    """The columns that change an action's effect, which trees miss if that is all they do.

    It is an analysis of variance by action and by the column's sextile.
    """
    found, scores = [], (residuals - residuals.mean()).clip(-3, 3)
    scores = (scores - scores.mean()) / (scores.std() + 1e-12)
    for j, column in enumerate(columns.T):
        cell = 6 * actions + np.searchsorted(np.quantile(column, np.arange(1, 6) / 6), column)
        sizes = np.bincount(cell)
        statistic = (np.bincount(cell, scores) ** 2 / sizes.clip(1)).sum()
        if chdtrc(np.count_nonzero(sizes), statistic) < 1e-3 / columns.shape[1]:
            found.append(j)
    return found


def needed_blocks(
    blocks: Mapping[str, Floats],
    inputs: Floats,
    actions: Floats,
    residuals: Floats,
    train: Bools,
    episode: Ints,
) -> list[str]:
    """The blocks of features that predict the standardised residuals of a model of `inputs`.

    Forward selection by linear regression, scored on held-out episodes. A block may shift the
    outcome or change the action's effect.
    """
    if train.all() or not train.any() or not residuals.size:
        return []
    offered = {}
    for name, block in blocks.items():
        if name == "step":  # Its effect may take any shape.
            period = np.unique(np.minimum(block * 8, 7).astype(int), return_inverse=True)[1].ravel()
            block = np.hstack([block, np.eye(period.max() + 1)[period]])
        if not block.shape[1]:
            continue
        offered[name, False] = block
        if 0 < block.shape[1] * actions.shape[1] <= MAX_PRODUCTS * (1 + 4 * (name in PRESENT)):
            offered[name, True] = _times(block, actions)
    order, cut = np.argsort(~train, kind="stable"), train.sum()
    offered = {key: block[order] for key, block in offered.items()}
    design, left = np.column_stack([np.ones(len(order)), inputs[order]]), residuals[order]
    episode, chosen = np.unique(episode[order][cut:], return_inverse=True)[1], []
    while offered:
        inverse = np.linalg.pinv(design[:cut].T @ design[:cut], hermitian=True, rcond=1e-8)
        left = left - design @ (inverse @ (design[:cut].T @ left[:cut]))
        gains = {}
        for key, block in offered.items():
            offered[key] = fresh = block - design @ (inverse @ (design[:cut].T @ block[:cut]))
            after = left[cut:] - fresh[cut:] @ ridge(fresh[:cut], left[:cut])
            gains[key] = _gain(left[cut:], after, episode)
        best = max(gains, key=gains.__getitem__)
        if gains[best] < CUT:
            break
        chosen.append(best[0])
        design = offered[best]
        offered = {key: block for key, block in offered.items() if key[0] != best[0]}
    return chosen


def _times(block: Floats, actions: Floats) -> Floats:
    return np.hstack([block, (block[:, :, None] * actions[:, None]).reshape(len(block), -1)])


def _gain(before: Floats, after: Floats, episode: Ints) -> float:
    """The largest cut in a column's squared error, among those that are not chance."""
    cuts = np.array([np.bincount(episode, column) for column in (before**2 - after**2).T])
    sure = cuts.sum(axis=1) > EVIDENCE * cuts.std(axis=1) * np.sqrt(cuts.shape[1])
    whole = np.maximum((before**2).sum(axis=0), len(before) / 2)
    return float(np.max(sure * cuts.sum(axis=1) / whole))
