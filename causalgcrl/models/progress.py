"""How simulated episodes stand against their goal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.models.dynamics import Draw, FittedModel

GOALS = 32
"""With no target, policies are asked for this many goals, drawn from the log."""


def sampled_goals(data: Trajectories, rng: Rng) -> Floats:
    """Some of the goals that a log achieved."""
    known = np.flatnonzero(np.isfinite(data.achieved).all(axis=1))
    return np.asarray(data.achieved[rng.choice(known, GOALS)])


@dataclass(frozen=True, slots=True, eq=False)
class Progress:
    """For each episode: its target, its return so far, and whether it has met it, or ended."""

    model: FittedModel
    targets: Floats | None
    earned: Floats
    met: Bools
    ended: Bools

    @classmethod
    def start(cls, model: FittedModel, rows: Ints, goals: Floats | None, rng: Rng) -> Progress:
        """Episodes that begin at logged rows. Without targets of their own they draw `goals`."""
        targets = model.goal.targets(model.data)
        if targets is not None:
            targets = np.nan_to_num(targets[rows])
        elif goals is not None:
            targets = goals[rng.integers(len(goals), size=len(rows))]
        return cls(model, targets, np.zeros(len(rows)), *np.zeros((2, len(rows)), dtype=bool))

    @property
    def goal(self) -> Goal:
        """What counts as success."""
        return self.model.goal

    @property
    def asked(self) -> Floats | None:
        """The goal to give a policy now: under `return`, the return still to come."""
        if self.targets is not None and self.goal.strategy == "return":
            return self.targets - self.earned[:, None]
        return self.targets

    @property
    def settled(self) -> Bools:
        """Whether success or failure is already certain."""
        return self.ended | (self.met & (self.goal.strategy not in ("final", "return")))

    def after(self, draw: Draw) -> Progress:
        """The standing after one more step."""
        earned, met = self.earned + draw.rewards * ~self.ended, self.met
        if self.targets is not None:
            returns = self.goal.strategy == "return"
            achieved = earned[:, None] if returns else draw.states[:, self.model.goal_columns]
            met = np.where(self.settled, met, self.goal.reached(achieved, self.targets))
        return Progress(self.model, self.targets, earned, met, self.ended | draw.ended)

    def features(self, states: Floats) -> Floats:
        """What a value depends on, beside the state: how far off the goal is."""
        if self.targets is None or self.goal.tolerance is None:
            return self.earned[:, None]
        achieved = states[:, self.model.goal_columns]
        columns = [self.earned, self.met, np.arcsinh(self.goal.distance(achieved, self.targets))]
        if self.goal.target is None:
            columns += list(np.arcsinh((self.targets - achieved) / self.goal.tolerance).T)
        return np.column_stack(columns)
