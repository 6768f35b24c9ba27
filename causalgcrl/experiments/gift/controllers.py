"""The ways of running a trial: reference controllers, and learned ones in closed or open loop."""

from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.data.history import History
from causalgcrl.experiments.gift.protocol import Trial
from causalgcrl.policies.base import Policy
from causalgcrl.policies.search import search


@dataclass(frozen=True, eq=False)
class OpenLoop:
    """Carries out a plan, (n, steps, action columns), whatever happens."""

    plan: Floats

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        return self.plan[:, -(remaining or 1)]


@dataclass(frozen=True, eq=False)
class ClosedLoop:
    """Asks a policy at every step, showing it only the visible part of each history."""

    trial: Trial
    policy: Policy

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        return self.policy.act_encoded(self.trial.shown(history), goal, remaining)


@dataclass(frozen=True, eq=False)
class Oracle:
    """Replans at every step on the true equations, with each patient's hidden parameters.

    It does not know the noise to come, or the ICU's future vitals. It searches as `Planner` does,
    for longer and over all doses, so it is a reference and not a proven optimum.
    """

    trial: Trial
    unit: Floats | float

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        def cost(actions: Floats) -> Floats:
            plans = actions[:, :, None].repeat(remaining or 1, axis=2)
            ends = self.trial.env.forecast(history, self.trial.hidden, plans)
            return np.asarray(np.square((ends - self.trial.goal[:, None]) / self.unit).sum(axis=2))

        low = np.zeros((len(history), history.actions.shape[2]))
        return search(cost, low, low + 1, candidates=10 * low.shape[1], rounds=7)
