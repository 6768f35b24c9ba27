"""Which columns, and how much of the past, a model of the log needs."""

from collections.abc import Collection, Mapping

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.history import Features
from causalgcrl.models.means import ridge, typical_size

FEW_COLUMNS = 10
"""Up to this many state columns all count as drivers."""
MAX_EXPLAINED = 12
MAX_ROWS = 8000
LAGS = 5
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
        found = train(settings, table, 25).get_score(importance_type="total_gain")
        gains = np.array([found.get(f"f{j}", 0.0) for j in range(table.num_col())], dtype=float)
        real = len(blocks) * now.shape[1]
        least = max(3 * gains[real : real + shuffled.shape[1]].max(), 2e-3 * gains.sum())
        strong = [j for j in np.argsort(-gains[:real]) if gains[j] > least]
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


def needed_blocks(
    blocks: Mapping[str, Floats], actions: Floats, residuals: Floats, train: Bools, episode: Ints
) -> list[str]:
    """The blocks of features, beyond the state, that predict a Markov model's residuals.

    Forward selection by linear regression, scored on held-out episodes. A block may shift the
    outcome or change the action's effect. `residuals` are in units of their targets' size.
    """
    if train.all() or not train.any():
        return []
    scale = np.maximum(typical_size(residuals), 0.02)
    residuals = np.nan_to_num(residuals / scale).clip(-4, 4)
    step = blocks["step"]
    periods = np.unique(np.minimum(step * 8, 7).astype(int), return_inverse=True)[1].ravel()
    offered = {name: block for name, block in blocks.items() if name != "state"}
    offered["step"] = np.hstack([step, np.eye(periods.max() + 1, dtype=np.float32)[periods]])
    design = np.hstack([np.ones((len(step), 1)), blocks["state"], actions])
    chosen: list[str] = []
    while offered:
        basis = np.linalg.pinv(design[train].T @ design[train], hermitian=True, rcond=1e-8)

        def unexplained(columns: Floats, basis: Floats = basis, design: Floats = design) -> Floats:
            return np.asarray(columns - design @ (basis @ (design[train].T @ columns[train])))

        left = unexplained(residuals)
        trials = {}
        for name, block in offered.items():
            for products in {False, block.shape[1] * actions.shape[1] <= 40}:
                added = _times(block, actions) if products else block
                fresh = unexplained(added)
                after = left - fresh @ ridge(fresh[train], left[train])
                trials[name, products] = _gain(left[~train], after[~train], episode[~train])
        (name, products), gain = max(trials.items(), key=lambda item: item[1])
        if gain < CUT:
            break
        chosen.append(name)
        block = offered.pop(name)
        design = np.hstack([design, _times(block, actions) if products else block])
    return chosen


def _times(block: Floats, actions: Floats) -> Floats:
    return np.hstack([block, (block[:, :, None] * actions[:, None]).reshape(len(block), -1)])


def _gain(before: Floats, after: Floats, episode: Ints) -> float:
    """The largest cut in a column's squared error, among those that are not chance."""
    cuts = np.array([np.bincount(episode, column) for column in (before**2 - after**2).T])
    cuts = cuts[:, np.bincount(episode) > 0]
    sure = cuts.sum(axis=1) > EVIDENCE * cuts.std(axis=1) * np.sqrt(cuts.shape[1])
    whole = np.maximum((before**2).sum(axis=0), len(before) / 2)
    return float(np.max(sure * cuts.sum(axis=1) / whole))
