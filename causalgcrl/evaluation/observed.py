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
        values = self.logged.copy()
        if not self.censored.any():
            return values
        last = data.step == self.lengths[data.episode] - 1
        leaves = last & self.censored[data.episode]
        rows = np.flatnonzero((data.step < self.lengths[data.episode] - 1) | leaves)
        if leaves.any():
            hazard, expected = self._models(data, rows, leaves[rows], weights, rng)
            order = np.argsort(-data.step[rows], kind="stable")
            for at in np.split(order, np.flatnonzero(np.diff(data.step[rows[order]])) + 1):
                episode, stays = data.episode[rows[at]], ~leaves[rows[at]]
                if not stays.all():
                    step = values[episode], expected[at], stays / (1 - hazard[at]), weights[episode]
                    values[episode] = _redistributed(*step)
        if (begun := self.lengths > 0).any():
            values[self.censored & ~begun] = np.average(values[begun], weights=weights[begun])
        return values

    def _models(
        self, data: Trajectories, rows: Ints, leaves: Bools, weights: Floats, rng: Rng
    ) -> tuple[Floats, Floats]:
        """After each step: the chance of leaving, and the outcome to expect."""
        features, episode = Features(data, step=True), data.episode[rows]
        blocks = [features.of_log(data, rows), features.action(data.actions[rows])]
        if data.linked[rows[leaves]].mean() > 0.9:
            blocks.append(features.of_log(data, rows + data.linked[rows]))
        if data.rewards is not None:
            earned = pd.Series(np.nan_to_num(data.rewards)).groupby(data.episode).cumsum()
            blocks.append(earned.to_numpy()[rows, None] / (returns(data).std() or 1))
        inputs, held = np.hstack(blocks, dtype=np.float32), held_out(data, rng)[rows]
        network = Network(inputs, logit([leaves.mean().clip(1e-4, 0.99)]), rng, (32, 32))
        network.fit(inputs, 1.0 * leaves[:, None], logistic, rng, held=held, updates=300)
        hazard = expit(network(inputs)[:, 0]).clip(max=MAX_HAZARD)
        later = pd.Series(-np.log1p(-hazard[::-1])).groupby(episode[::-1]).cumsum().to_numpy()
        known, outcomes = ~self.censored[episode], self.logged[episode]
        if not known.any() or not outcomes[known].std():
            return hazard, np.full(len(rows), self.logged[~self.censored].mean())
        stand_for = (weights[episode] * np.exp(later[::-1].clip(max=5)))[known]
        mean, spread = np.average(outcomes[known], weights=stand_for), outcomes[known].std()
        network, targets = Network(inputs, np.zeros(1), rng, (32, 32)), (outcomes - mean) / spread
        options = {"held": held[known], "weights": stand_for, "updates": 300}
        network.fit(inputs[known], targets[known, None], squared, rng, **options)
        return hazard, mean + spread * network(inputs)[:, 0]


def _redistributed(values: Floats, expected: Floats, inverse: Floats, weights: Floats) -> Floats:
    """One step back. Those who stay stand in for those who leave, in exactly the right number."""
    if not inverse.any():
        return expected
    inverse = inverse / np.average(inverse, weights=weights)
    expected = expected + np.average(values - expected, weights=weights * inverse)
    return np.asarray(expected + inverse * (values - expected))
