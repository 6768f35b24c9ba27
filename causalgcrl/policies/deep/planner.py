"""The recommended controller: learn the dynamics, relabel nothing, and replan at every step."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from causalgcrl.arrays import Bools, Floats
from causalgcrl.data.history import History
from causalgcrl.policies.deep.dynamics import Dynamics
from causalgcrl.policies.deep.learner import Learner
from causalgcrl.policies.deep.network import State
from causalgcrl.policies.deep.windows import MEMORY
from causalgcrl.policies.scaling import LevelScaling
from causalgcrl.policies.search import covering, search, straying

UNTIMED = 3
"""The steps in which to reach a goal that has no deadline."""
ROWS = 4096
"""Candidates are simulated about this many at a time, so that they stay in the CPU's cache."""


@dataclass(kw_only=True, eq=False)
class Planner(Learner[Dynamics]):
    """Takes the action that, if held for the steps that remain, would end nearest the goal.

    Its forecasts chain a one-step model of the whole state, which is the g-formula at the model's
    means. No goal enters that model, so it conditions on no descendant of the next state. It
    tries only actions that lie near logged ones, and in the range logged after similar histories.
    Where none would arrive it gets as near as it can, and `out_of_reach` and `recommend` say so.

    Parameters
    ----------
    layer : int
        The width of the network that predicts a step.
    traits : int
        How many sensitivities each patient has, for each outcome.
    lookahead : int
        It aims to reach the goal in this many steps when more remain.
    candidates, rounds : int
        The actions tried in each round of the search, for each action column, and its rounds.
        Discrete actions are all tried.
    **settings
        Those of `causalgcrl.policies.deep.learner.Learner`, such as `updates` and `seed`.
    """

    sparsity: float = 2.0
    layer: int = 48
    traits: int = 4
    lookahead: int = 16
    candidates: int = 6
    rounds: int = 5

    continuous_only = False

    def build(self, scaling: LevelScaling) -> Dynamics:
        return Dynamics(scaling, self.hidden, self.layer, self.traits)

    @torch.inference_mode()
    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        if allowed is None:
            return super()._act(history, goals, remaining, allowed)
        assert self.schema_.action_table is not None
        costs = np.nan_to_num(self._apply(self._costs, history, goals, remaining), nan=1e30)
        return np.asarray(
            self.schema_.action_table[np.where(allowed, costs, np.inf).argmin(axis=1)]
        )

    def summarise(self, features: Tensor, known: Tensor) -> State:
        return self.network_.summarise(features, known)

    def decide(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        cost = partial(self._cost, state, goal, remaining)
        count = self.candidates * self.network_.n_actions
        return search(
            cost, *self._usual(state), allow=self._allow, candidates=count, rounds=self.rounds
        )

    def _allow(self, actions: Floats) -> Floats:
        if not self.supported:
            return actions
        return self.scaling_.to_unit(self.support_.project(self.scaling_.from_unit(actions)))

    @torch.inference_mode()
    def _out_of_reach(self, history: History, goals: Floats | None, remaining: int | None) -> Bools:
        return self._apply(self._shortfall, history, goals, remaining) > 0

    def _shortfall(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        """How far the goal lies beyond two standard deviations of every action's forecast."""
        if self.schema_.action_table is None:
            tried = self._allow(covering(*self._usual(state), 16 * self.network_.n_actions))
        else:
            tried = np.tile(self.scaling_.to_unit(self.schema_.action_table), (len(goal), 1, 1))
        steps = min(remaining or MEMORY, MEMORY)
        mean, variance = self.network_.forecast(state, torch.as_tensor(tried).to(goal), steps)
        margin = 2 * (steps * variance).sqrt()
        beyond = torch.maximum((mean - margin).amin(1) - goal, goal - (mean + margin).amax(1))
        return beyond.amax(1).cpu().numpy()

    def _costs(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        """The cost of each discrete action."""
        assert self.schema_.action_table is not None
        every = np.tile(self.scaling_.to_unit(self.schema_.action_table), (len(goal), 1, 1))
        low, high = self._usual(state)
        return self._cost(state, goal, remaining, every) + straying(every, low, high)

    def _usual(self, state: State) -> tuple[Floats, Floats]:
        low, high = self.network_.usual(state)
        return low.double().cpu().numpy(), high.double().cpu().numpy()

    def _cost(self, state: State, goal: Tensor, remaining: int | None, actions: Floats) -> Floats:
        steps = min(remaining or UNTIMED, self.lookahead)
        size = max(1, ROWS // actions.shape[1]) if goal.is_cpu else len(goal)
        columns = torch.as_tensor(actions).to(goal), goal, *state
        pieces = ([column[i : i + size] for column in columns] for i in range(0, len(goal), size))
        costs = [self.network_.cost(known, tried, aim, steps) for tried, aim, *known in pieces]
        return torch.cat(costs).cpu().numpy()
