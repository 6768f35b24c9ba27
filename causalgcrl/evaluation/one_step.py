"""The doubly robust estimate for logs of one decision (Dudík, Langford and Li 2011)."""

from dataclasses import replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.propensities import SMALLEST_PROPENSITY, taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.measure import Measure
from causalgcrl.evaluation.nuisance import action_values, propensities
from causalgcrl.features.history import Features


class OneStep:
    """Each episode's doubly robust score for each action, cross-fitted.

    Parameters
    ----------
    data : Trajectories
        A log of one step with discrete actions.
    outcomes : list of ndarray
        Each episode's outcomes.
    known : boolean ndarray
        The episodes whose outcome was logged.
    weights, groups : ndarray
        Each episode's sampling weight and cluster.
    """

    def __init__(
        self,
        data: Trajectories,
        outcomes: list[Floats],
        known: Bools,
        weights: Floats,
        groups: Ints,
        rng: Rng,
    ) -> None:
        rows, features = data.bounds[:-1], Features(data)
        self.free, self.outcomes, self.weights = np.isin(rows, data.decisions), outcomes, weights
        rows, known, fitted = (
            rows[self.free],
            known[self.free],
            (groups[self.free], weights[self.free]),
        )
        inputs, taken = features.of_log(data, rows), features.action(data.actions[rows])
        if data.desired is not None:
            inputs = np.hstack([inputs, np.nan_to_num(data.desired[rows])], dtype=np.float32)
        logged = taken_propensity(data)
        chance = np.full(len(rows), np.nan) if logged is None else logged[rows]
        if np.isnan(chance).any() or not known.all():
            # An outcome that was not logged counts as one more action that could be taken.
            arms = np.column_stack([taken * known[:, None], ~known])
            guess = (propensities(inputs, arms, *fitted, rng) * arms).sum(axis=1)
            chance = np.where(np.isnan(chance) | ~known.all(), guess, chance)
        taken *= known[:, None]
        self.inverse = taken / np.maximum(chance, SMALLEST_PROPENSITY)[:, None]
        self.scores = []
        for outcome in outcomes:
            expected = action_values(inputs, taken, outcome[self.free], *fitted, rng)
            self.scores.append(expected + self.inverse * (outcome[self.free, None] - expected))

    def measures(self, codes: Ints) -> list[Measure]:
        """The mean of each outcome if each episode took the action of this index."""
        chosen, measures = (np.arange(self.free.sum()), codes[self.free]), []
        matched = self.weights.copy()
        matched[self.free] *= self.inverse[chosen] + 1e-12
        for outcome, scores in zip(self.outcomes, self.scores, strict=True):
            values = outcome.copy()
            values[self.free] = scores[chosen]
            exposure = Measure.mean_of(outcome, matched, outcome).exposure
            measures.append(
                replace(Measure.mean_of(values, self.weights, outcome), exposure=exposure)
            )
        return measures
