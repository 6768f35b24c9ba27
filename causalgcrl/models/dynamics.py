"""A simulator fitted to a log. No goal enters its dynamics, so nothing conditions on a collider."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.features.history import Features
from causalgcrl.models import followup
from causalgcrl.models.inputs import LAGS, drivers, levels
from causalgcrl.models.part import FEWEST, Blocks, Drawn, Part, Rows
from causalgcrl.models.preparing import completed, deconfounding, held_out
from causalgcrl.models.states import NextState

if TYPE_CHECKING:
    import networkx as nx

STALE = 0.05
"""The weight of a step with a carried-forward value, against a complete one's."""
FEW_REWARDS = 10
NOBODY = -1


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Draw(Transition):
    """One possible outcome of a step, with the log's rows that lent its parts."""

    donors: Ints
    """For the next state, and then for the reward and the ending."""
    memories: tuple[Floats, Floats]
    """What the models of those two remember after it."""


@dataclass(slots=True, eq=False)
class Latent:
    """What a batch of simulated episodes does not show. Each step renews the memories."""

    rows: Ints
    """The logged rows that they started from."""
    memories: tuple[Floats, Floats]


class FittedModel(Simulator[Latent]):
    """The dynamics, rewards, endings and behaviour policy of a log, as a simulator.

    Its states are the log's, followed by any other goal columns, with labels as codes. Where
    rival models fit equally well, each drives a share of the batch.

    Parameters
    ----------
    data : Trajectories
        A log that `followup.followed` returned. Its sampling weights are honoured.
    goal : Goal
        Says which columns matter.
    horizon : int
        The number of steps in a full episode.
    rng : numpy.random.Generator
        Seeds the fit.
    """

    def __init__(self, data: Trajectories, goal: Goal, horizon: int, rng: Rng) -> None:
        self.data, fresh = completed(data, rng)
        data, self.goal, self.horizon = self.data, goal, horizon
        self.state_names, self.action_names = data.state_names, data.action_names
        self.goal_names = data.goal_names
        self.goal_columns = [data.state_names.index(name) for name in data.goal_names]
        scored = goal.strategy != "return" and goal.kind != "mean_return"
        self._aims = goal.targets(data) if scored and data.desired is None else data.desired
        self.drivers = drivers(data, data.goal_names if scored else (), rng)
        self.features = Features(
            data, step=True, lags=LAGS, means=True, responses=True, only=self.drivers
        )
        self.schema = self.features.schema
        self.complete = np.asarray(fresh[:, np.isin(data.state_names, self.drivers)].all(axis=1))
        self.weights = np.ones(len(data)) if data.weight is None else data.weight
        self.reweighting = deconfounding(data, rng)
        index = np.flatnonzero(followup.steps(data))
        self._levels = levels(data.states, self.features.states.numeric)
        self.rows = Rows(
            index,
            self._with_levels(self.features.blocks(data, index), data.states[index]),
            self.action_features(data.actions[index]),
            self.weights[index] * np.where(self.complete[index], 1, STALE),
            ~held_out(data, rng)[index],
            data.episode[index],
        )
        self._fit(
            replace(self.rows, weights=self.rows.weights * self.reweighting[index]), fresh, rng
        )
        self._seed = rng.integers(2**31)
        self._trim()

    @property
    def parts(self) -> list[Part]:
        """The parts of a step that the log calls for."""
        found = [self.next_state and self.next_state.part, self.outcome, self.leaving]
        found += [self.leaving_reward, self.last_reward]
        return [part for part in found if part]

    @property
    def remembers(self) -> bool:
        """Whether the past surely tells something that the state does not."""
        return any(part.remembers for part in self.parts)

    def start(self, n: int, rng: Rng) -> tuple[Floats, Latent]:
        """Logged first states, by systematic sampling."""
        first = self.data.bounds[:-1]
        running = np.cumsum(self.weights[first] * np.where(self.complete[first], 1, STALE))
        places = (np.arange(n) + rng.random()) * running[-1] / n
        rows = rng.permutation(first[np.searchsorted(running, places)])
        parts = self.next_state and self.next_state.part, self.outcome
        one, other = (np.zeros((n, part.width if part else 0), np.float32) for part in parts)
        return self.data.states[rows], Latent(rows, (one, other))

    def step(self, history: History, hidden: Latent, actions: Floats, rng: Rng) -> Transition:
        """What follows `actions`."""
        return self.draw(history, self.blocks(history), hidden, actions, rng)[0]

    def behave(self, history: History, hidden: Latent, rng: Rng) -> tuple[Floats, None]:
        """The actions of similar logged steps."""
        return self.behavior(history, hidden, rng)[0], None

    def behavior(self, history: History, hidden: Latent, rng: Rng) -> tuple[Floats, Bools]:
        """The behaviour policy's actions, and where it had no choice."""
        part = self._behavior
        now, blocks = history.states[:, -1], self.blocks(history)
        none, aim = np.empty((len(now), 0)), self._aim(now, hidden.rows)
        ((_, donors, _),) = part.draw(blocks, none, rng, given=aim)
        return self.data.actions[donors], self.forced[donors]

    def graph(self) -> nx.DiGraph[str]:
        """The graph that the model assumes: nothing hidden drives both actions and outcomes."""
        from causalgcrl.graph.reading.building import build_graph

        edges = ["H[t] -> A[t]", "H[t], A[t] -> H[t+1], R[t]", "H[t+1] -> R[t]"]
        return build_graph(edges, horizon=self.horizon + 1)

    @cached_property
    def forced(self) -> Bools:
        """The rows that begin a step without a choice of action."""
        forced = followup.steps(self.data)
        forced[self.data.decisions] = False
        return forced

    def blocks(self, history: History) -> Blocks:
        """The features of the current state of each history."""
        return self._with_levels(self.features.current_blocks(history), history.states[:, -1])

    def draw(
        self,
        history: History,
        blocks: Blocks,
        hidden: Latent,
        actions: Floats,
        rng: Rng,
        *,
        rivals: bool = False,
    ) -> list[Draw]:
        """The outcome of one step, given the histories' `blocks` of features.

        With `rivals`, it is followed by another outcome and, if there are rewards or endings,
        by a third that shares the first one's next state. The memories follow the first.
        """
        now, taken = history.states[:, -1], self.action_features(actions)
        moves = [Drawn(now, np.full(len(now), NOBODY), hidden.memories[0])] * (1 + rivals)
        if self.next_state:
            moves = self.next_state.draw(now, blocks, taken, hidden.memories[0], rng, 1 + rivals)
        if rivals and (self.outcome or self.leaving or self.last_reward):
            moves.append(moves[0])
        unseen = np.full(len(now), history.step == self.horizon - 1 and bool(self.last_reward))
        results = []
        for following, lent, memory in moves:
            recalled = hidden.memories[1]
            donors = np.column_stack([lent, np.full((len(now), 3), NOBODY)])
            rewards: Floats = np.zeros(len(now))
            ended, left = np.zeros((2, len(now)), dtype=bool)
            if self.outcome:
                after = self._after(now, following, hidden.rows)
                ((values, donors[:, 1], recalled),) = self.outcome.draw(
                    blocks, taken, rng, given=after, memory=recalled
                )
                rewards, ended = values[:, 0], values[:, 1] > 0.5
            if self.leaving:
                ((values, donors[:, 2], _),) = self.leaving.draw(blocks, taken, rng)
                left = values[:, 0] > 0.5
            for blind, part in (unseen & ~left, self.last_reward), (left, self.leaving_reward):
                if part and blind.any():
                    ((values, lent, _),) = part.draw(blocks, taken, rng)
                    rewards = np.where(blind, values[:, 0], rewards)
                    following = np.where(blind[:, None], now, following)
                    donors[blind, :2], donors[blind, 3] = NOBODY, lent[blind]
            rewards = rewards.round() if self._whole_rewards else rewards
            memories = memory, recalled
            results.append(Draw(following, rewards, ended | left, donors=donors, memories=memories))
        hidden.memories = results[0].memories
        return results

    def action_features(self, actions: Floats) -> Floats:
        """Actions as inputs. Doses keep their order, and a visit without an action is flagged."""
        columns, table = [self.features.action(actions)], self.schema.action_table
        if table is not None and len(table) > 3:
            columns.append(self.features.actions(actions)[:, : len(self.features.actions.numeric)])
        if table is None and self.forced.any():
            columns.append(np.isnan(actions.sum(axis=1, keepdims=True)).astype(float))
        return np.hstack(columns, dtype=np.float32)

    def _with_levels(self, blocks: Blocks, states: Floats) -> Blocks:
        columns, values = self._levels
        return {**blocks, "levels": (states[:, columns] == values).astype(np.float32)}

    def _fit(self, rows: Rows, fresh: Bools, rng: Rng) -> None:
        """A step whose next state was not logged still tells of its reward, and of an ending."""
        data, index = self.data, rows.index
        assert data.terminal is not None
        rewards = np.zeros(len(data)) if data.rewards is None else data.rewards
        rewards = np.where(np.isfinite(rewards), rewards, 0)
        self._whole_rewards = np.array_equal(rewards, rewards.round())
        amount = len(np.unique(rewards)) > FEW_REWARDS
        linked, ended = data.linked[index], data.terminal[index]
        last = data.step[index] == self.horizon - 1

        def part(on: Rows, columns: list[Floats | Bools], given: Floats | None, paid: bool) -> Part:
            amounts = np.arange(len(columns)) < (amount and paid)
            targets = np.column_stack(columns).astype(float)
            every_step = given is not None
            return Part(
                on, targets, amounts, rng, given=given, thresholds=True, recurrent=every_step
            )

        self.next_state: NextState | None = None
        self.outcome: Part | None = None
        self.leaving: Part | None = None
        self.leaving_reward: Part | None = None
        self.last_reward: Part | None = None
        if linked.any():
            moves = rows.where(linked)
            at, stale = moves.index, np.where(self.complete[moves.index + 1], 1, STALE)
            seen = replace(moves, weights=moves.weights * stale)
            self.next_state = NextState(data, fresh, seen, self.drivers, rng)
            if rewards[at].any() or data.terminal[at].any():
                after = self._after(data.states[at], data.states[at + 1], at)
                self.outcome = part(seen, [rewards[at], data.terminal[at]], after, True)
        if (left := ended & ~linked).any():
            self.leaving = part(rows, [left], None, False)
            self.leaving_reward = part(rows.where(left), [rewards[index[left]]], None, True)
        if (last & ~ended).any() and linked[last & ~ended].mean() < 0.5:
            # If few episodes last so long, the final steps of shorter ones fill in.
            final = ~linked & ~ended & (last | (last.sum() < FEWEST))
            self.last_reward = part(rows.where(final), [rewards[index[final]]], None, True)

    @cached_property
    def _behavior(self) -> Part:
        data, index, rng = self.data, self.rows.index, np.random.default_rng(self._seed)
        actions, amounts = (
            data.actions[index],
            [n not in data.categories for n in data.action_names],
        )
        if self.schema.action_table is not None:
            actions = self.rows.actions
            amounts = [False] * actions.shape[1]
        part = Part(
            replace(self.rows, actions=np.empty((len(index), 0), dtype=np.float32)),
            np.column_stack([actions, self.forced[index]]).astype(float),
            np.array([*amounts, False]),
            rng,
            given=self._aim(data.states[index], index),
            thresholds=True,
            copies=True,
        )
        self._trim(part)
        return part

    def _trim(self, *others: Part) -> None:
        """Compute no more history than some part takes."""
        names = {name for part in (*self.parts, *others) for name in part.names}
        self.features.lags = max((int(name[-1]) for name in names if name[-1].isdigit()), default=0)
        self.features.responses = "mean response" in names
        self.features.means = any(name.startswith(("mean", "first")) for name in names)

    def _aim(self, states: Floats, rows: Ints) -> Floats | None:
        """Where the goal lies from some states, which rewards, endings and actions may follow."""
        if self._aims is None or self.goal.tolerance is None:
            return None
        achieved, desired = states[:, self.goal_columns], np.nan_to_num(self._aims[rows])
        distance = self.goal.distance(achieved, desired)[:, None]
        return np.arcsinh(np.hstack([(desired - achieved) / self.goal.tolerance, distance]))

    def _after(self, now: Floats, following: Floats, rows: Ints) -> Floats:
        encoded, aim = self.features.states(following), self._aim(following, rows)
        change = encoded - self.features.states(now)
        return np.hstack([encoded, change] + ([] if aim is None else [aim]))
