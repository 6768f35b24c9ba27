"""A policy learned inside a model of the log, by PPO (Schulman et al. 2017)."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Numbers, Rng
from causalgcrl.data.goal import returns
from causalgcrl.data.history import History
from causalgcrl.data.labels import with_labels
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.rollouts import rollout
from causalgcrl.envs.simulator import Transition
from causalgcrl.features.history import Features
from causalgcrl.features.states import recur
from causalgcrl.learners.network import Adam, Network, squared
from causalgcrl.models.dynamics import FittedModel, Latent
from causalgcrl.models.followup import followed, steps
from causalgcrl.models.preparing import held_out, modelled_episodes
from causalgcrl.models.progress import GoalPool, Tracked
from causalgcrl.models.walls import FEWEST_HITS
from causalgcrl.policies.heads import masked
from causalgcrl.policies.neural import NeuralPolicy
from causalgcrl.policies.tried import Tried

STEPS, FEWEST_EPISODES = 8000, 64
"""A round simulates about this many steps."""
PRACTISED_GOALS = 256
RECALLED = 3
"""Where the past matters, the policy sees at least this many steps of it."""
MAX_CALLS = 12_000
"""Long episodes get fewer rounds, so that the model is stepped at most this often."""
BATCH, EPOCHS = 1024, 2
RATE, CLIP, LAMBDA = 3e-3, 0.2, 0.85
STEEPEST = 10.0
ENTROPY, SHAPING = 0.02, 0.3
"""Bonuses for spread and for near misses. Both fade to nothing, as does the rate."""
CAUTION = 0.05
"""The cost of a choice that the behaviour policy would hardly make, for each unit of rarity."""
HASTE = 0.995
"""The discount when a goal may be reached at any step."""


@dataclass(eq=False, kw_only=True)
class ModelBased(NeuralPolicy):
    """Clones the behaviour policy, and then improves it in a model of the log.

    No goal enters the model's dynamics, so luck is not mistaken for skill. The model's opinion of
    the result is too high: ask `evaluate`, on other episodes. Where pairs of state and action
    recur, it keeps to the pairs that were logged.

    Parameters
    ----------
    relabel, target, tolerance, radius
        What counts as success, as for `Goal.of`.
    horizon : int, optional
        The steps allowed; by default the longest episode's.
    rounds : int
        How often to simulate and improve.
    minutes : float, optional
        Take fewer rounds if these would last longer.
    sampled : bool
        Whether to draw each action, and not take the likeliest.
    seed : int
        Seeds the model, the simulations and the network.
    """

    horizon: int | None = None
    rounds: int = 100
    minutes: float | None = None
    deadline_: bool = field(default=True, init=False, repr=False)
    tried_: Tried | None = field(default=None, init=False, repr=False)

    def _fit(self, data: Trajectories) -> None:
        started, goal, data = time.monotonic(), self._prepare(data), with_labels(data)
        data, self.horizon_ = followed(
            data.select(modelled_episodes(data, self.rng_)), self.horizon
        )
        # If few episodes last so long, it is no deadline, and the time left only counts the steps.
        self.deadline_ = bool(np.sum(steps(data) & (data.step == self.horizon_ - 1)) >= FEWEST_HITS)
        model = FittedModel(data, goal, self.horizon_, self.rng_)
        data = replace(data, states=model.data.states[:, : len(data.state_names)])
        self.tried_, pairs = None, np.hstack([data.states, data.actions])[data.acted]
        if self.schema_.action_table is not None and recur(pairs):
            self.tried_ = Tried(data, self.schema_, returns=goal.strategy == "return")
        past = model.remembers
        self.features_ = Features(
            data,
            lags=max(model.features.lags, RECALLED * past),
            means=past,
            responses=past,
            only=model.drivers,
        )
        inputs, pool = self._clone(data)
        critic = Network(inputs, np.zeros(1), self.rng_)
        practice = _Practice(model, pool, self, self.network_.copy())
        optimizers = Adam(self.network_), Adam(critic)
        rounds = min(self.rounds, MAX_CALLS // self.horizon_ + 1)
        best, kept, standing = -np.inf, self.network_.weights.copy(), None
        for done in range(rounds):
            spent = (time.monotonic() - started) / (60 * self.minutes) if self.minutes else 0
            if (left := 1 - max(done / rounds, spent)) <= 0:
                break
            self._improve(*practice.run(critic, SHAPING * left), optimizers, left)
            score, error = practice.score()
            standing = score if standing is None else 0.7 * standing + 0.3 * score
            best = max(best, standing)
            if score >= best - 3 * error:
                kept = self.network_.weights.copy()
        # PPO can collapse, so the last policy that was near its best is kept.
        self.network_.weights = kept

    def _clone(self, data: Trajectories) -> tuple[Floats, GoalPool | None]:
        """Start as the behaviour policy. Give its inputs and, with no target, goals to practise."""
        assert self.goal_
        rows, goals, pool = data.decisions, self._logged_goals(data), None
        if self.goal_.kind == "any":
            pool = GoalPool(data, self.goal_, self.rng_, PRACTISED_GOALS)
            goals = pool.for_log(data, self.rng_)
        if goals is not None:
            self._see_goals(data, goals := goals[rows])
        inputs = self._timed(
            self._logged_inputs(data, rows, goals), self.horizon_ - data.step[rows]
        )
        self.network_ = Network(inputs, self.head_.bias, self.rng_)
        choices, held = self.head_.choices(data.actions[rows]), held_out(data, self.rng_)[rows]
        self.network_.fit(inputs, choices, self.head_.imitation, self.rng_, held=held, updates=400)
        return inputs, pool

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        return super()._act(history, goals, remaining, self._tried(history, allowed))

    def _tried(self, history: History, allowed: Bools | None) -> Bools | None:
        if self.tried_ is None or allowed is None:
            return allowed
        return self.tried_.among(history.states[:, -1], allowed)

    def _current(self, history: History, goals: Floats | None, remaining: int | None) -> Floats:
        remaining = remaining if self.deadline_ else None
        left = np.full(len(history), remaining or self.horizon_ - history.step)
        return self._timed(super()._current(history, goals, remaining), left)

    def _timed(self, inputs: Floats, remaining: Ints) -> Floats:
        left = remaining.clip(1, self.horizon_)[:, None]
        return np.hstack([inputs, left / self.horizon_, left**-0.5], dtype=np.float32)

    def _improve(
        self,
        seen: _Decisions,
        values: Floats,
        gains: Floats,
        optimizers: tuple[Adam, Adam],
        left: float,
    ) -> None:
        """A few steps on the clipped objective, with `left` the share of training that remains."""
        head, gains = self.head_, (gains - gains.mean()) / (gains.std() + 0.01) * seen.free

        def objective(outputs: Floats, rows: Ints) -> tuple[Floats, Floats]:
            outputs = masked(outputs, seen.allowed[rows] if seen.allowed.size else None)
            losses, gradient = head.loss(outputs, seen.choices[rows])
            ratio = np.exp(np.minimum(seen.losses[rows] - losses, 1))
            pull = gains[rows] * ratio * (np.sign(gains[rows]) * (ratio - 1) < CLIP)
            step = (pull[:, None] * gradient).clip(-STEEPEST, STEEPEST)
            return losses, step - ENTROPY * left * head.exploration(outputs)

        rate = RATE * min(0.1 + 1.5 * left, 1)
        for _ in range(EPOCHS):
            for rows in np.array_split(self.rng_.permutation(len(gains)), len(gains) // BATCH + 1):
                optimizers[0].step(seen.inputs[rows], rows, objective, rate)
                optimizers[1].step(seen.inputs[rows], values[rows, None], squared, 2 * rate)


class _Decisions(NamedTuple):
    """Simulated decisions, with each choice's negative log likelihood when it was made."""

    inputs: Floats
    choices: Floats
    losses: Floats
    allowed: Bools
    free: Bools


@dataclass(eq=False)
class _Practice(Tracked):
    """The model and the policy as `rollout` runs them, keeping what PPO needs."""

    policy: ModelBased
    behavior: Network
    decisions: list[_Decisions] = field(default_factory=list)
    rewards: list[Floats] = field(default_factory=list)
    running: list[Bools] = field(default_factory=list)

    def run(self, critic: Network, shaping: float) -> tuple[_Decisions, Floats, Floats]:
        """A round's decisions, their λ-returns, and their advantages (Schulman et al. 2016)."""
        self.decisions, self.rewards, self.running, self.shaping = [], [], [], shaping
        n, head, goal = (
            max(STEPS // self.horizon, FEWEST_EPISODES),
            self.policy.head_,
            self.model.goal,
        )
        rollout(self, n, self, seed=int(self.policy.rng_.integers(2**31)))
        running = np.array(self.running)
        seen = _Decisions(
            *(np.concatenate(x)[running.ravel()] for x in zip(*self.decisions, strict=True))
        )
        rewards, values = np.array(self.rewards), np.zeros((len(running) + 1, n))
        rewards[running] -= (
            CAUTION * head.rarity(self.behavior(seen.inputs), seen.choices) * seen.free
        )
        values[:-1][running] = critic(seen.inputs)[:, 0]
        discount = (
            1 if goal.strategy in ("final", "return") or goal.kind == "mean_return" else HASTE
        )
        gains = (rewards + discount * values[1:] - values[:-1]) * running
        for t in reversed(range(len(gains) - 1)):
            gains[t] += discount * LAMBDA * gains[t + 1]
        return seen, (gains + values[:-1])[running], gains[running]

    def score(self) -> tuple[float, float]:
        """The last round's mean success or return, and its standard error."""
        outcomes = self.progress.earned if self.progress.targets is None else self.progress.met
        return outcomes.mean(), outcomes.std() / len(outcomes) ** 0.5 + 1 / len(outcomes)

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        policy, head, n = self.policy, self.policy.head_, len(history)
        if self.progress.settled.all():
            return history.actions[:, -1]
        past = History(history.states[:, :, : len(policy.schema_.state_names)], history.actions)
        inputs = policy._current(past, self.progress.asked, remaining)
        allowed = None if policy.schema_.action_table is None else policy.support_.allowed(past)
        allowed = policy._tried(past, allowed)
        outputs = masked(policy.network_(inputs), allowed)
        choices = head.choose(outputs, policy.rng_)
        actions, free = self.unless_forced(history, head.actions(choices), policy.rng_)
        kept = np.empty((n, 0), dtype=bool) if allowed is None else allowed
        self.decisions.append(
            _Decisions(inputs, choices, head.loss(outputs, choices)[0], kept, free)
        )
        return actions

    def step(self, history: History, hidden: Latent, actions: Floats, rng: Rng) -> Transition:
        before = self.progress
        if before.settled.all():
            return Transition(history.states[:, -1], np.zeros(len(history)))
        following = super().step(history, hidden, actions, rng)
        after, goal = self.progress, self.model.goal
        if after.targets is None:
            reward: Numbers = following.rewards / self._return_scale
        else:
            if goal.strategy == "return":
                miss = np.maximum(after.targets[:, 0] - after.earned, 0) / self._return_scale
            else:
                miss = (
                    goal.distance(following.states[:, self.model.goal_columns], after.targets) / 2
                )
            over = after.settled | (history.step == self.horizon - 1)
            reward = over * np.where(after.met, 1, self.shaping / (1 + miss))
        self.rewards.append(reward)
        self.running.append(~before.settled)
        return following

    @cached_property
    def _return_scale(self) -> float:
        return float(returns(self.model.data).std()) or 1.0
