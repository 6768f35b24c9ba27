"""Dynamic programming on a log that kept only its successes."""

from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.data.labels import with_labels
from causalgcrl.data.propensities import SMALLEST_PROPENSITY, taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.history import Features
from causalgcrl.learners.network import Network
from causalgcrl.models.preparing import held_out
from causalgcrl.policies.heads import masked
from causalgcrl.policies.neural import NeuralPolicy

SWEEPS = 6
MEMBERS = 3


@dataclass(eq=False, kw_only=True)
class FromSuccesses(NeuralPolicy):
    """Plans from successful episodes alone, given their logged propensities p.

    Let W(h) be the best chance of success after a history h, over the behaviour policy's chance.
    By Bayes' rule, W(h) = max over a of E[1{A = a} W(h') / p | h, success], and W is 1 at the end.
    Every term of that can be learned from the successes. With W fixed at 1, this is `Debiased`:
    one step of improvement.

    Parameters
    ----------
    relabel, target, tolerance, radius
        What counts as success, as for `Goal.of`.
    history : bool
        Whether it sees the last three steps.
    sampled : bool
        Whether to draw each action in proportion to its chance of success.
    seed : int
        Seeds the network.
    """

    history: bool = False

    def _fit(self, data: Trajectories) -> None:
        goal, data = self._prepare(data), with_labels(data)
        if data.action_table is None or data.propensity is None or goal.targets(data) is None:
            raise InputError("FromSuccesses needs discrete actions, propensities and a target.")
        if not (won := goal.successes(data)).any():
            raise InputError(f"No episode of {data.source} succeeds in {goal.text}.")
        chance, goals = taken_propensity(data), self._logged_goals(data)
        assert chance is not None
        counts = won[data.episode] & np.isfinite(chance)
        if goal.strategy not in ("final", "return"):
            hits = np.cumsum(goal.reached(data.achieved, goal.targets(data)) & (data.step > 0))
            counts &= hits == hits[data.bounds[data.episode]]
        if not len(rows := np.flatnonzero(counts)):
            raise InputError(f"No successful step of {data.source} has a propensity.")
        self.features_ = Features(data, step=True, lags=3 * self.history)
        if goals is not None:
            self._see_goals(data, goals := goals[rows])
        inputs, allowed = (
            self._logged_inputs(data, rows, goals),
            self.support_.allowed_in(data, rows),
        )
        weights = self.head_.choices(data.actions[rows]) / np.fmax(
            chance[rows, None], SMALLEST_PROPENSITY
        )
        goes_on, step = np.diff(data.episode[rows], append=-1) == 0, data.step[rows]
        later, size = np.ones(len(rows)), np.maximum(np.bincount(step), 1)
        for _ in range(SWEEPS):
            # W grows with the steps that remain, so it is learned relative to each step's mean.
            level = (np.bincount(step, later) / size)[step]
            targets, members = weights * (later / level)[:, None], []
            for _ in range(MEMBERS):
                network = Network(inputs, 0 * self.head_.bias, self.rng_, (32, 32))
                held = held_out(data, self.rng_, 5)[rows]
                members.append(
                    network.fit(inputs, targets, _poisson, self.rng_, held=held, updates=400)
                )
            self.network_ = Network.mean_of(members)
            best = level * np.exp(masked(self.network_(inputs), allowed).max(axis=1))
            later = np.where(goes_on, np.roll(best, -1), 1)


def _poisson(outputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """The Poisson deviance, whose minimum is at the log of each target's mean."""
    means = np.exp(np.minimum(outputs, 8))
    return (means - targets * outputs).sum(axis=1), means - targets
