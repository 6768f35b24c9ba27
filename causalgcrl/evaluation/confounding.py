"""Whether the history only hints at a confounder that it cannot remove.

If past states change an action's estimated effect, they stand in for something hidden. Where they
also explain nearly all of the outcome, as positions do a speed, that something is now known. Where
much is left, a bias in proportion is likely left too (Oster 2019).
"""

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.models.dynamics import FittedModel
from causalgcrl.models.linear import MAX_FITTED, ridge, typical_size

THRESHOLD = 0.2
"""The largest remaining bias that passes, in standard deviations of the outcome."""
EVIDENCE = 4.0


def remaining_bias(model: FittedModel) -> float:
    """The largest bias that adjusting for history seems to leave in an action's effect."""
    part = model.next_state and model.next_state.part
    if not part or model.data.propensity is not None:
        return 0.0
    if not any(name.endswith("state") or name.startswith("change") for name in part.names[1:]):
        return 0.0
    rows = model.rows.where(np.isin(model.rows.index, part.index))
    free = np.flatnonzero(~model.forced[rows.index])[:MAX_FITTED]
    blocks = {name: block[free] for name, block in rows.blocks.items()}
    state, best = blocks.pop("state"), part.models[0]
    labels = best.sample.indicators(~part.amounts)
    targets = np.hstack([part.targets[:, part.amounts], labels])
    size, expected = typical_size(targets), np.zeros(targets.shape)
    if best.mixture:
        expected[:, : part.amounts.sum()] = best.mixture.expected[:, part.amounts]
    outcomes, expected = np.nan_to_num(targets[free] / size).clip(-8, 8), expected[free] / size
    unexplained = (outcomes - expected).var(axis=0)
    known = [np.ones((len(free), 1)), state, state**2, np.tanh(2 * state), blocks.pop("step")]
    actions = model.features.actions(model.data.actions[rows.index[free]])
    naive, noise_before, _ = _slopes(np.hstack(known), actions, outcomes)
    known += [blocks.pop(name) for name in list(blocks) if "action" in name]
    partial, _, terms_before = _slopes(np.hstack(known), actions, outcomes)
    adjusted, noise, terms = _slopes(np.hstack([*known, *blocks.values()]), actions, outcomes)
    # A behaviour policy that only repeats its own past actions hides nothing.
    differences = (terms_before - terms).reshape(len(free), -1)
    errors = [np.linalg.norm(np.bincount(rows.episode[free], column)) for column in differences.T]
    hidden = np.abs(partial - adjusted) > EVIDENCE * np.reshape(errors, naive.shape)
    # What is left is taken to confound as strongly as what the past explained, at most threefold.
    left = np.minimum(np.minimum(noise, unexplained) / np.maximum(noise_before - noise, 1e-12), 3)
    bias = np.abs(naive - adjusted) * left / np.maximum(outcomes.std(axis=0), 0.5)
    return float(np.max(hidden * bias))


def _slopes(controls: Floats, actions: Floats, outcomes: Floats) -> tuple[Floats, Floats, Floats]:
    """The effect of two standard deviations of each action, the noise left, and the influence."""
    both = np.hstack([actions / (2 * actions.std(axis=0) + 1e-9), outcomes])
    free, left = np.hsplit(both - controls @ ridge(controls, both), [actions.shape[1]])
    weights = free / ((free**2).sum(axis=0) + 1e-9)
    slopes, errors = weights.T @ left, left - free @ ridge(free, left)
    return slopes, errors.var(axis=0), weights[:, :, None] * errors[:, None]
