"""Run a policy in the model of a log, and trace the result back to the episodes that lent it.

Each step is drawn twice. A value function, fitted to the simulated episodes, says how much better
one draw was than the other, and that difference is credited to their donors. Summed by episode,
the credits are the influence function of the estimate, with no refitting.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.rollouts import rollout
from causalgcrl.envs.simulator import Simulator, Transition
from causalgcrl.evaluation.actors import Act
from causalgcrl.evaluation.measure import MAX_TERMS, Measure
from causalgcrl.evaluation.straying import Straying
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.network import Network, squared
from causalgcrl.models.donors import TREES
from causalgcrl.models.dynamics import Draw, FittedModel
from causalgcrl.models.part import Blocks
from causalgcrl.models.progress import Progress

if TYPE_CHECKING:
    import networkx as nx

STEPS = 100_000
FEWEST, MOST = 600, 6000
"""About `STEPS` steps are simulated, in this many episodes."""
MAX_RESCALING = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class _Branch:
    """One draw of a step, in the episodes that were running."""

    inputs: Floats
    """What its value depends on."""
    outcomes: Floats
    """The success and the return if the episode stopped here."""
    known: Bools
    """Which of those two are final."""
    donors: Ints


@dataclass(eq=False)
class Trial(Simulator[Ints]):
    """One batch of episodes in a model: the simulator and the policy that `rollout` runs.

    Parameters
    ----------
    model : FittedModel
        The model of the log.
    policy : callable or None
        Acts wherever there is a choice. None is the model's own behaviour policy.
    goals : ndarray or None
        The goals to ask for, if the log has no target.
    seed : int
        Under one seed, every policy meets the same starts.
    straying : Straying, optional
        Is shown the policy's decisions.
    traced : bool
        Whether to measure the influence of the log's episodes.
    """

    model: FittedModel
    policy: Act | None
    goals: Floats | None
    seed: int
    straying: Straying | None = None
    traced: bool = True
    trace: list[tuple[Ints, _Branch, _Branch]] = field(default_factory=list)

    def run(self, n: int | None = None) -> tuple[Measure, Measure]:
        """The success and the return of `n` simulated episodes."""
        model, self.rng = self.model, np.random.default_rng(self.seed + 1)
        self.horizon, self.action_names = model.horizon, model.action_names
        n = n or int(np.clip(STEPS // model.horizon, FEWEST, MOST))
        starts = rollout(self, n, self, seed=self.seed).hidden
        outcomes = np.column_stack([self.progress.met, self.progress.earned])
        models = max(len(part.models) for part in model.parts) if model.parts else 1
        if not self.traced:
            none = np.zeros((2, model.data.n_episodes))
            return tuple(Measure(float(y.mean()), none, y) for y in outcomes.T)  # type: ignore[return-value]
        differences, first = self._differences(outcomes)
        measures = []
        for k, outcome in enumerate(outcomes.T):
            influence, terms = self._influence(outcome, differences[:, k], first[:, k], starts)
            exposure = ((terms, len(differences) / n), (first[:, k] - first[:, k].mean(), 1.0))
            measures.append(
                Measure(float(outcome.mean()), influence, outcome, models, exposure=exposure)
            )
        return measures[0], measures[1]

    def start(self, n: int, rng: Rng) -> tuple[Floats, Ints]:
        states, self.rows = self.model.start(n, rng)
        self.progress = Progress.start(self.model, self.rows, self.goals, rng)
        self.first = np.hstack([self.model.features.states(states), self.progress.features(states)])
        return states, self.rows

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        model, progress = self.model, self.progress
        if progress.ended.all():
            return history.actions[:, -1]
        if self.policy is None:
            return model.behavior(history, self.rows, self.rng)[0]
        actions, free = self.policy(history, progress.asked, remaining or 1), ~progress.settled
        if model.forced.any():
            logged, forced = model.behavior(history, self.rows, self.rng)
            actions, free = np.where(forced[:, None], logged, actions), free & ~forced
        if self.straying:
            self.straying.watch(history, actions, free)
        return actions

    def step(self, history: History, hidden: Ints, actions: Floats, rng: Rng) -> Transition:
        running = np.flatnonzero(~self.progress.ended)
        if not len(running):
            return Transition(history.states[:, -1], np.zeros(len(history)))
        blocks = self.model.features.current_blocks(history)
        draws = self.model.draw(history, blocks, hidden, actions, rng, 1 + self.traced)
        if self.traced:
            one, other = (self._branch(history, blocks, actions, draw, running) for draw in draws)
            self.trace.append((running, one, other))
        self.progress = self.progress.after(draws[0])
        return Transition(draws[0].states, draws[0].rewards, draws[0].ended)

    def behave(self, history: History, hidden: Ints, rng: Rng) -> tuple[Floats, None]:
        return self.model.behave(history, hidden, rng)

    def graph(self) -> nx.DiGraph[str]:
        return self.model.graph()

    def _branch(
        self, history: History, blocks: Blocks, actions: Floats, draw: Draw, running: Ints
    ) -> _Branch:
        model, after = self.model, self.progress.after(draw)
        left = np.full((len(actions), 1), model.horizon - history.step - 1.0)
        state = model.features.states(draw.states)
        columns = [state, after.features(draw.states), left, 1 / (1 + left)]
        if model.next_state and len(model.next_state.part.names) > 1:
            columns.append(state - blocks["state"])
            columns += [blocks[name] for name in model.next_state.part.names[1:]]
            columns.append(model.action_features(actions))
        return _Branch(
            np.hstack(columns, dtype=np.float32)[running],
            np.column_stack([after.met, after.earned])[running],
            (np.column_stack([after.settled, after.ended]) | (left == 0))[running],
            np.column_stack(draw.donors)[running],
        )

    def _differences(self, outcomes: Floats) -> tuple[Floats, Floats]:
        """How much better each step's first draw was than its second, and each start's value."""
        episode = np.concatenate([running for running, _, _ in self.trace])
        taken, other = ([step[side] for step in self.trace] for side in (1, 2))
        inputs, rival = (np.concatenate([b.inputs for b in side]) for side in (taken, other))
        width = self.model.features.states.width
        value = _value_function(inputs, outcomes[episode], episode % 5 == 0, width, self.rng)
        values = [
            np.where(
                np.concatenate([b.known for b in side]),
                np.concatenate([b.outcomes for b in side]),
                value(x),
            )
            for side, x in ((taken, inputs), (other, rival))
        ]
        held = np.arange(len(outcomes)) % 5 == 0
        first = _value_function(self.first, outcomes, held, width, self.rng, 100)(self.first)
        return values[0] - values[1], first

    def _influence(
        self, outcome: Floats, differences: Floats, first: Floats, starts: Ints
    ) -> tuple[Floats, Floats]:
        """Each logged episode's credit from either half of the batch, and a sample of the terms."""
        n, data = len(outcome), self.model.data
        # Exact values would account for all of the outcome's variance. Fitted ones fall short.
        explained = differences @ differences / 2 + 1e-12
        differences = (
            differences
            * np.clip(np.sum((outcome - first) ** 2) / explained, 1, MAX_RESCALING**2) ** 0.5
        )
        half = np.arange(n) // TREES % 2 * data.n_episodes
        credit = np.bincount(half + data.episode[starts], first - first.mean(), 2 * data.n_episodes)
        ends = np.cumsum([len(running) for running, _, _ in self.trace])
        cells, amounts = [], []
        for (running, *branches), change in zip(
            self.trace, np.split(differences, ends[:-1]), strict=True
        ):
            for branch, sign in zip(branches, (0.5, -0.5), strict=True):
                cells.append((half[running, None] + data.episode[branch.donors]).ravel())
                amounts.append((sign * change).repeat(branch.donors.shape[1]))
        credit += np.bincount(np.concatenate(cells), np.concatenate(amounts), len(credit))
        terms = self.rng.choice(differences, MAX_TERMS // 2)
        return credit.reshape(2, -1) * 2 / n, np.append(terms, -terms)


def _value_function(
    inputs: Floats, outcomes: Floats, held: Bools, width: int, rng: Rng, updates: int = 400
) -> Callable[[Floats], Floats]:
    """A network, and where the states in the first `width` inputs recur, their mean errors too."""
    mean, spread = outcomes.mean(axis=0), outcomes.std(axis=0) + 1e-12
    network = Network(inputs, np.zeros(2), rng, (48, 48))
    network.fit(inputs, (outcomes - mean) / spread, squared, rng, held=held, updates=updates)
    if not recur(inputs[:, :width]):
        return lambda x: mean + spread * network(x)
    index, errors = StateIndex(inputs[:, :width]), outcomes - mean - spread * network(inputs)
    cell = index(inputs[:, :width])
    totals = np.column_stack([np.bincount(cell, column, len(index)) for column in errors.T])
    offsets = totals / (np.bincount(cell, minlength=len(index))[:, None] + 10)
    return lambda x: mean + spread * network(x) + offsets[index(x[:, :width])]
