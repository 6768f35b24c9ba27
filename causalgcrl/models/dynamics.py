"""A simulator fitted to a log. No goal enters its dynamics, so nothing conditions on a collider."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.labels import with_labels
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.features.history import Features
from causalgcrl.models import followup
from causalgcrl.models.inputs import LAGS, drivers, levels
from causalgcrl.models.part import Drawn, Part
from causalgcrl.models.preparing import completed, deconfounding, held_out
from causalgcrl.models.reports import Reports
from causalgcrl.models.search import FEWEST, Blocks, Rows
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
    """For the next state, and then its reports, the ending, reward, leaving and unseen reward."""
    memories: dict[Part, Floats]
    """What the models remember after it."""


@dataclass(slots=True, eq=False)
class Latent:
    """What a batch of simulated episodes does not show. Each step renews the memories."""

    rows: Ints
    """The logged rows that they started from."""
    memories: dict[Part, Floats]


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
        self.data, fresh = completed(with_labels(data), rng)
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
        found = [owner.part for owner in (self.next_state, self.reports) if owner]
        found += [self.ending, self.reward, self.leaving, self.leaving_reward, self.last_reward]
        return [part for part in found if part]

    @property
    def remembers(self) -> bool:
        """Whether the past surely tells something that the state does not."""
        return any(part.remembers for part in self.parts)

    def favouring(self, factors: Floats) -> FittedModel:
        """The same model, in which each of the log's rows lends its luck more often by a factor."""
        other = copy(self)
        if self.next_state:
            other.next_state = copy(self.next_state)
            other.next_state.part = self.next_state.part.favouring(factors)
        for name in "ending", "reward", "leaving", "leaving_reward", "last_reward":
            if part := getattr(self, name):
                setattr(other, name, part.favouring(factors))
        return other

    def start(self, n: int, rng: Rng) -> tuple[Floats, Latent]:
        """Logged first states, by systematic sampling."""
        first = self.data.bounds[:-1]
        running = np.cumsum(self.weights[first] * np.where(self.complete[first], 1, STALE))
        places = (np.arange(n) + rng.random()) * running[-1] / n
        rows = rng.permutation(first[np.searchsorted(running, places)])
        memories = {part: np.zeros((n, part.width), np.float32) for part in self.parts}
        return self.data.states[rows], Latent(rows, memories)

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
        moves = [Drawn(now, np.full(len(now), NOBODY), now[:, :0])] * (1 + rivals)
        if self.next_state:
            memory = hidden.memories[self.next_state.part]
            moves = self.next_state.draw(now, blocks, taken, memory, rng, 1 + rivals)
        if rivals and len(self.parts) > bool(self.next_state):
            moves.append(moves[0])
        last = history.step == self.horizon - 1
        results = [self._outcome(now, move, blocks, taken, hidden, last, rng) for move in moves]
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

    def _outcome(
        self,
        now: Floats,
        move: Drawn,
        blocks: Blocks,
        taken: Floats,
        hidden: Latent,
        last: bool,
        rng: Rng,
    ) -> Draw:
        """A move with its ending and reward. In the `last` step the log may not show the move."""
        following, memories = move.values, dict(hidden.memories)
        donors = np.column_stack([move.donors, np.full((len(now), 5), NOBODY)])
        if self.next_state:
            memories[self.next_state.part] = move.memory
        if self.reports and self.reports.part:
            given, following = self.reports.given(now, following), following.copy()
            (flags,) = self.reports.part.draw(blocks, taken, rng, given=given)
            following[:, self.reports.columns], donors[:, 1] = flags.values, flags.donors

        def drawn(part: Part | None, given: Floats | None = None) -> tuple[Floats, Ints]:
            if not part:
                return np.zeros(len(now)), np.full(len(now), NOBODY)
            (one,) = part.draw(blocks, taken, rng, given=given, memory=memories[part])
            memories[part] = one.memory
            return one.values[:, 0], one.donors

        after = self._after(now, following, hidden.rows)
        ended, donors[:, 2] = drawn(self.ending, after)
        rewards, donors[:, 3] = drawn(self.reward, np.column_stack([ended, after]))
        leaves, donors[:, 4] = drawn(self.leaving)
        left = leaves > 0
        for blind, part in (last & ~left, self.last_reward), (left, self.leaving_reward):
            if part and blind.any():
                values, lent = drawn(part)
                rewards = np.where(blind, values, rewards)
                following = np.where(blind[:, None], now, following)
                donors[blind, :4], donors[blind, 5] = NOBODY, lent[blind]
        rewards = rewards.round() if self._whole_rewards else rewards
        return Draw(following, rewards, (ended > 0) | left, donors=donors, memories=memories)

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

        def part(on: Rows, target: Floats | Bools, given: Floats | None = None) -> Part:
            amounts, targets = np.array([amount and target.dtype != bool]), target[:, None] * 1.0
            every_step = given is not None
            return Part(
                on, targets, amounts, rng, given=given, thresholds=True, recurrent=every_step
            )

        self.next_state: NextState | None = None
        self.reports: Reports | None = None
        self.ending: Part | None = None
        self.reward: Part | None = None
        self.leaving: Part | None = None
        self.leaving_reward: Part | None = None
        self.last_reward: Part | None = None
        if linked.any():
            moves = rows.where(linked)
            at, stale = moves.index, np.where(self.complete[moves.index + 1], 1, STALE)
            seen = replace(moves, weights=moves.weights * stale)
            self.next_state = NextState(data, fresh, seen, self.drivers, rng)
            self.reports = Reports(self.next_state, seen, rng.spawn(1)[0])
            after = self._after(data.states[at], data.states[at + 1], at)
            if data.terminal[at].any():
                self.ending = part(seen, data.terminal[at], after)
            if rewards[at].any():
                self.reward = part(seen, rewards[at], np.column_stack([data.terminal[at], after]))
        if (left := ended & ~linked).any():
            self.leaving = part(rows, left)
            self.leaving_reward = part(rows.where(left), rewards[index[left]])
        if (last & ~ended).any() and linked[last & ~ended].mean() < 0.5:
            # If few episodes last so long, the final steps of shorter ones fill in.
            final = ~linked & ~ended & (last | (last.sum() < FEWEST))
            self.last_reward = part(rows.where(final), rewards[index[final]])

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
