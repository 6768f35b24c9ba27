"""How simulated episodes stand against their goal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.models.dynamics import FittedModel, Latent

if TYPE_CHECKING:
    import networkx as nx

GOALS = 32


class GoalPool:
    """Goals to ask for when a log has no target: some that it achieved.

    Each episode is asked for one that lies no farther from its start than logged episodes travel,
    or else for the nearest. So the goal is within reach, and knows nothing of the episode's luck.
    """

    def __init__(self, data: Trajectories, goal: Goal, rng: Rng, size: int = GOALS) -> None:
        known = np.flatnonzero(np.isfinite(data.achieved).all(axis=1))
        self.goal, self.goals = goal, data.achieved[rng.choice(known, size)]
        travelled = goal.distance(data.achieved, data.achieved[data.bounds[data.episode]])
        self.reach = np.quantile(
            np.maximum.reduceat(np.nan_to_num(travelled), data.bounds[:-1]), 0.9
        )

    def draw(self, starts: Floats, rng: Rng) -> Floats:
        """A goal for each episode, given the goal that its first state achieves."""
        distances = np.column_stack([self.goal.distance(starts, one) for one in self.goals])
        excess = np.nan_to_num(distances - self.reach).clip(0)
        return np.asarray(self.goals[(excess + 1e-6 * rng.random(excess.shape)).argmin(axis=1)])

    def for_log(self, data: Trajectories, rng: Rng) -> Floats:
        """A goal for each row of a log, the same throughout an episode."""
        return np.asarray(self.draw(data.achieved[data.bounds[:-1]], rng)[data.episode])


@dataclass(frozen=True, slots=True, eq=False)
class Progress:
    """For each episode: its target, its return so far, and whether it has met it, or ended."""

    model: FittedModel
    targets: Floats | None
    earned: Floats
    met: Bools
    ended: Bools

    @classmethod
    def start(cls, model: FittedModel, rows: Ints, goals: GoalPool | None, rng: Rng) -> Progress:
        """Episodes that begin at logged rows. Without targets of their own they draw `goals`."""
        targets = model.goal.targets(model.data)
        if targets is not None:
            targets = np.nan_to_num(targets[rows])
        elif goals is not None:
            targets = goals.draw(model.data.achieved[rows], rng)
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

    def after(self, draw: Transition) -> Progress:
        """The standing after one more step."""
        earned, met = self.earned + draw.rewards * ~self.ended, self.met
        if self.targets is not None:
            returns = self.goal.strategy == "return"
            achieved = earned[:, None] if returns else draw.states[:, self.model.goal_columns]
            met = np.where(self.settled, met, self.goal.reached(achieved, self.targets))
        assert draw.ended is not None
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


@dataclass(eq=False)
class Tracked(Simulator[Latent]):
    """One batch of episodes in a model, with their `progress`.

    Parameters
    ----------
    model : FittedModel
        The model of the log.
    goals : GoalPool or None
        The goals to ask for, if the log has no target.
    """

    model: FittedModel
    goals: GoalPool | None

    def __post_init__(self) -> None:
        self.horizon, self.action_names = self.model.horizon, self.model.action_names

    def start(self, n: int, rng: Rng) -> tuple[Floats, Latent]:
        states, self.hidden = self.model.start(n, rng)
        self.progress = Progress.start(self.model, self.hidden.rows, self.goals, rng)
        return states, self.hidden

    def step(self, history: History, hidden: Latent, actions: Floats, rng: Rng) -> Transition:
        following = self.model.step(history, hidden, actions, rng)
        self.progress = self.progress.after(following)
        return following

    def behave(self, history: History, hidden: Latent, rng: Rng) -> tuple[Floats, None]:
        return self.model.behave(history, hidden, rng)

    def graph(self) -> nx.DiGraph[str]:
        return self.model.graph()

    def unless_forced(self, history: History, actions: Floats, rng: Rng) -> tuple[Floats, Bools]:
        """A policy's actions, or the log's own where there is no choice; and where there is one."""
        if not self.model.forced.any():
            return actions, np.ones(len(actions), dtype=bool)
        logged, forced = self.model.behavior(history, self.hidden, rng)
        return np.where(forced[:, None], logged, actions), ~forced
