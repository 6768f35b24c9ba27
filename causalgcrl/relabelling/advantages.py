"""Weights under which imitation copies each state's best actions, and not its luckiest.

Imitating relabelled rows gives π(a | s, g) ∝ β(a | s) m(g | s, a): the behaviour policy, tilted by
how often it went on to g. That favours a quick gamble, wherever the goal came from. So rows are
weighted by their advantage [1]_, from Bellman backups that no goal has biased.

References
----------
.. [1] Peng, Kumar, Zhang and Levine (2019). Advantage-weighted regression.
.. [2] Kostrikov, Nair and Levine (2022). Offline reinforcement learning with implicit Q-learning.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from causalgcrl.arrays import Floats, Ints
from causalgcrl.envs.finite import TransitionTable
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.history import Features
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.network import BATCH, Adam, Network, logistic
from causalgcrl.policies.cover import cell_means

if TYPE_CHECKING:
    from causalgcrl.relabelling.rows import WeightedRows

MAX_GOALS, MAX_VALUES = 1000, 20_000_000
"""Values are counted for at most this many goals, and this many values in all."""
UPDATES, RATE = 3000, 0.005
EXPECTILE, SHARPNESS, MAX_WEIGHT = 0.97, 10, 5
"""The settings of implicit Q-learning. One step lost divides a weight by exp(SHARPNESS). A value is
nearly its best action's, so an advantage above 0 is mostly error, and earns little."""
LAGS = 3
"""Under `final` and `return`, values see this many past steps, and so see delayed harms."""
FLOOR = 0.05
"""Values below this are not told apart."""


def advantage_weights(rows: WeightedRows) -> Floats:
    """Each row's weight: from counts in a small table, and otherwise from fitted values.

    Parameters
    ----------
    rows : WeightedRows
        The rows, with their rewards and endings.
    """
    exact = _counted(rows)
    return _fitted(rows) if exact is None else exact


def _counted(rows: WeightedRows) -> Floats | None:
    """1 where the action is best in the log's own finite MDP and 0 elsewhere, if it has one."""
    data, steps, final = rows.data, rows.transitions, rows.goal.strategy == "final"
    if rows.goal.strategy == "return" or data.action_table is None or not recur(data.states):
        return None
    states, goals = StateIndex(data.states), StateIndex(rows.goals)
    state, shape = states(data.states), (len(states), len(data.action_table))
    achieved, stages = (
        cell_means(data.achieved, state, shape[0]),
        rows.remaining.max() if final else 1,
    )
    too_many = len(goals) > MAX_GOALS or len(goals) * stages * shape[0] * shape[1] > MAX_VALUES
    if too_many or not np.allclose(achieved[state], data.achieved, equal_nan=True):
        return None
    action = data.action_codes
    triples = np.column_stack([state[steps.rows], action[steps.rows], state[steps.following]])
    table = TransitionTable.counted(shape, triples, steps.weights, steps.ended)
    # One imagined failure of each action keeps a few lucky tries from winning.
    tries = np.bincount(triples[:, 0] * shape[1] + triples[:, 1])[table.pair]
    table = replace(table, chance=table.chance * tries / (tries + 1))
    which, weights = goals(rows.goals), np.empty(len(rows))
    for group in np.split(np.argsort(which), np.cumsum(np.bincount(which))[:-1]):
        hit, here = rows.goal.reached(achieved, rows.goals[group[0]]), rows.rows[group]
        if final:
            q = table.final_values(hit, stages)[rows.remaining[group] - 1, state[here]]
        else:
            q = table.values(hit, rows.discount)[state[here]]
        weights[group] = q[np.arange(len(q)), action[here]] >= q.max(axis=1) * (1 - 1e-9)
    return weights


def _fitted(rows: WeightedRows) -> Floats:
    """exp(advantage / temperature), from implicit Q-learning [2]_ on the chance of arriving.

    It is multiplied by the state's value, since no action is worth copying where all is lost.
    """
    rng, inputs = np.random.default_rng(rows.seed), _Inputs(rows)
    sample = rng.integers(len(rows), size=4096)
    start = np.full(1, -2.0)
    value = Adam(Network(inputs.now(sample), start, rng))
    critics = [Adam(Network(inputs.acting(sample), start, rng)) for _ in range(2)]
    chances = rows.bellman_weights / rows.bellman_weights.sum()
    for update, batch in enumerate(rng.choice(len(rows), (UPDATES, BATCH), p=chances)):
        rate = RATE * min(1, 2 * (1 - update / UPDATES))
        onward = rows.discount * expit(value.network(inputs.after(batch)))
        targets = np.where(rows.done[batch, None], rows.success[batch, None], onward)
        acting = inputs.acting(batch)
        for critic in critics:
            critic.step(acting, targets.astype(np.float32), logistic, rate)
        q = np.mean([expit(critic.network(acting)) for critic in critics], axis=0)
        value.step(inputs.now(batch), q, _expectile, rate)

    def log_values(batch: Ints) -> Floats:
        acting = inputs.acting(batch)
        logits = [value.network(inputs.now(batch)), *(critic.network(acting) for critic in critics)]
        return np.asarray(np.log(FLOOR + expit(np.hstack(logits))))

    blocks = np.array_split(np.arange(len(rows)), len(rows) // 100_000 + 1)
    v, first, second = np.vstack([log_values(block) for block in blocks]).T.astype(float)
    one_step = 1 - rows.discount or 1 / max(rows.remaining.max(), 10)
    # Advantages below the usual standard error of the two critics' mean are noise.
    temperature = max(one_step / SHARPNESS, float(np.median(np.abs(first - second))) / 2)
    advantages = (first + second) / 2 - v
    preference = np.exp(np.minimum(advantages / temperature, np.log(MAX_WEIGHT)))
    return np.asarray(preference * np.maximum(np.exp(v) - FLOOR, 1e-9))


def _expectile(logits: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Cross-entropy, weighted so that its minimum is the targets' upper expectile."""
    losses, errors = logistic(logits, targets)
    share = np.where(errors < 0, EXPECTILE, 1 - EXPECTILE)
    return losses * share[:, 0], errors * share


class _Inputs:
    """What the networks see of a batch of rows."""

    def __init__(self, rows: WeightedRows) -> None:
        data, self.rows = rows.data, rows
        achieved = carried(data.achieved, data.episode)
        # History betrays the step. Where values run on past the horizon, the last states would
        # then look like no state that was ever backed up, and a dead end could keep its value.
        lags = LAGS if rows.discount == 1 else 0
        self.states = Features(data, lags=lags).of_log(data).astype(np.float32)
        self.actions = Encoder(data.actions, data.action_names, data.categories)(data.actions)
        if data.action_table is not None:  # Numbered actions may be amounts, or mere names.
            indicators = np.eye(len(data.action_table), dtype=np.float32)[data.action_codes]
            self.actions = np.hstack([self.actions, indicators])
        goals = Encoder(rows.goals, rows.goal.names, data.categories)
        self.goals, self.next_goals = goals(rows.goals), goals(rows.next_goals)
        self.achieved = None if rows.goal.strategy == "return" else goals(achieved)

    def now(self, batch: Ints) -> Floats:
        return self._seen(self.rows.rows[batch], self.goals[batch], self.rows.remaining[batch])

    def after(self, batch: Ints) -> Floats:
        remaining = self.rows.remaining[batch] - 1
        return self._seen(self.rows.following[batch], self.next_goals[batch], remaining)

    def acting(self, batch: Ints) -> Floats:
        return np.hstack([self.now(batch), self.actions[self.rows.rows[batch]]])

    def _seen(self, at: Ints, goals: Floats, remaining: Ints) -> Floats:
        parts = [self.states[at], goals]
        if self.achieved is not None:
            gaps = goals - self.achieved[at]
            parts += [gaps, np.linalg.norm(gaps, axis=1, keepdims=True)]
        if self.rows.discount == 1:
            left = remaining[:, None].astype(float)
            parts += [left, 1 / (1 + left)]
        return np.hstack(parts, dtype=np.float32)
