"""The behaviour policy's own outcomes, with episodes that were cut short censored.

This is augmented inverse-probability-of-censoring weighting (Robins and Rotnitzky 1992). With
nothing that predicts censoring or the outcome, it is Kaplan and Meier's estimate.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal, final_rows, returns
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.history import Features
from causalgcrl.learners.network import Network, logistic, squared
from causalgcrl.models import followup
from causalgcrl.models.preparing import held_out

MAX_HAZARD = 0.9
IMPUTATIONS = 3


@dataclass(frozen=True, slots=True, eq=False)
class Outcomes:
    """Each episode's outcome as logged, the steps that led to it, and whether it is final."""

    logged: Floats
    lengths: Ints
    censored: Bools

    @classmethod
    def success(cls, data: Trajectories, goal: Goal, targets: Floats) -> "Outcomes":
        """Whether each episode succeeded. One that has reached a `future` goal is complete."""
        won = goal.successes(data, targets).astype(float)
        if goal.strategy == "return":
            return cls._cut(data, won, followup.lengths(data))
        found = cls._cut(data, won, data.step[final_rows(data)])
        if goal.strategy == "final":
            return found
        hits = goal.reached(data.achieved, targets) & (data.step > 0)
        first = np.minimum.reduceat(np.where(hits, data.step, len(data)), data.bounds[:-1])
        return cls(won, np.minimum(found.lengths, first), found.censored & (won == 0))

    @classmethod
    def returns(cls, data: Trajectories) -> "Outcomes":
        """Each episode's return."""
        return cls._cut(data, returns(data), followup.lengths(data))

    @classmethod
    def _cut(cls, data: Trajectories, logged: Floats, lengths: Ints) -> "Outcomes":
        return cls(logged, lengths, (lengths < lengths.max()) & ~followup.terminated(data))

    def uncensored(self, data: Trajectories, weights: Floats, rng: Rng) -> Floats:
        """A value for each episode, whose mean estimates the outcome had nobody left early."""
        values, length = self.logged.copy(), self.lengths[data.episode]
        leaves = (data.step == length - 1) & self.censored[data.episode]
        if leaves.any():
            rows = np.flatnonzero((data.step < length - 1) | leaves)
            values = self._augmented(data, rows, leaves[rows], weights, rng)
        if (begun := self.lengths > 0).any():
            values[self.censored & ~begun] = np.average(values[begun], weights=weights[begun])
        return values

    def _augmented(
        self, data: Trajectories, rows: Ints, leaves: Bools, weights: Floats, rng: Rng
    ) -> Floats:
        """`rows` are the steps after which an episode could have left."""
        inputs, held = _after_step(data, rows, leaves), held_out(data, rng)[rows]
        episode, order = data.episode[rows], np.argsort(-data.step[rows], kind="stable")
        steps = np.split(order, np.flatnonzero(np.diff(data.step[rows[order]])) + 1)

        def swept(expected: Floats, inverse: Floats | None) -> Floats:
            values = self.logged.copy()
            for at in steps:
                if leaves[at].any():
                    here = episode[at]
                    stand_for = None if inverse is None else inverse[at]
                    values[here] = _one_back(
                        values[here], expected[at], leaves[at], stand_for, weights[here]
                    )
            return values

        # The outcome to expect is learned from outcomes that the last such guess has completed.
        mean, spread = self.logged.mean(), self.logged.std() or 1
        expected = np.full(len(rows), mean)
        network = Network(inputs, np.zeros(1), rng, (32, 32))
        for _ in range(IMPUTATIONS):
            targets = np.where(leaves, np.nan, (swept(expected, None)[episode] - mean) / spread)
            network.fit(inputs, targets[:, None], squared, rng, held=held, updates=160)
            expected = mean + spread * network(inputs)[:, 0]
        network = Network(inputs, logit([leaves.mean().clip(1e-4, 0.99)]), rng, (32, 32))
        network.fit(inputs, 1.0 * leaves[:, None], logistic, rng, held=held, updates=300)
        return swept(expected, 1 / (1 - expit(network(inputs)[:, 0]).clip(max=MAX_HAZARD)))


def _after_step(data: Trajectories, rows: Ints, leaves: Bools) -> Floats:
    """What is known once a step is over. The next state counts only if those who leave show it."""
    features = Features(data, step=True)
    blocks = [features.of_log(data, rows), features.action(data.actions[rows])]
    if data.linked[rows[leaves]].mean() > 0.9:
        blocks.append(features.of_log(data, rows + data.linked[rows]))
    if data.rewards is not None:
        earned = pd.Series(np.nan_to_num(data.rewards)).groupby(data.episode).cumsum()
        blocks.append(earned.to_numpy()[rows, None] / (returns(data).std() or 1))
    return np.hstack(blocks, dtype=np.float32)


def _one_back(
    values: Floats, expected: Floats, leaves: Bools, inverse: Floats | None, weights: Floats
) -> Floats:
    """Those who leave get the outcome to expect, recalibrated on those who stay at this step.

    Given `inverse` chances of staying, the errors of those who stay count for the leavers too.
    """
    if leaves.all():
        return expected
    stand_for = ~leaves * (1.0 if inverse is None else inverse)
    (_, shared), (_, own) = np.cov(values, expected, aweights=weights * stand_for, ddof=0)
    expected = expected * np.clip(shared / (own + 1e-12), 0, 1)
    expected += np.average(values - expected, weights=weights * stand_for)
    if inverse is not None:
        stand_for /= np.average(stand_for, weights=weights)
    return np.asarray(expected + stand_for * (values - expected))
