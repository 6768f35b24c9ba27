"""Run a policy in the model of a log, and trace the result back to the episodes that lent it.

Each step is drawn twice. A value function, fitted to the simulated episodes, says how much better
one draw was than the other, and that difference is credited to their donors. Summed by episode,
the credits are the influence function of the estimate, with no refitting.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.rollouts import rollout
from causalgcrl.envs.simulator import Transition
from causalgcrl.evaluation.actors import Act
from causalgcrl.evaluation.measure import MAX_TERMS, Measure
from causalgcrl.evaluation.straying import Straying
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.network import Network, squared
from causalgcrl.models.donors import TREES
from causalgcrl.models.dynamics import NOBODY, Draw, Latent
from causalgcrl.models.progress import Tracked
from causalgcrl.models.search import Blocks

STEPS = 100_000
FEWEST, MOST = 600, 6000
"""About `STEPS` steps are simulated, in this many episodes."""
MAX_RESCALING = 2.0


class _Branch(NamedTuple):
    """One draw of some steps."""

    episode: Ints
    inputs: Floats
    """What its value depends on."""
    outcomes: Floats
    """The success and the return if the episode stopped here."""
    known: Bools
    """Which of those two are final."""
    donors: Ints


@dataclass(eq=False)
class Trial(Tracked):
    """One batch of episodes in a model: the simulator and the policy that `rollout` runs.

    Parameters
    ----------
    model, goals
        As for `Tracked`.
    policy : callable or None
        Acts wherever there is a choice. None is the model's own behaviour policy.
    seed : int
        Under one seed, every policy meets the same starts.
    straying : Straying, optional
        Is shown the policy's decisions.
    traced : bool
        Whether to measure the influence of the log's episodes.
    """

    policy: Act | None
    seed: int
    straying: Straying | None = None
    traced: bool = True
    trace: list[list[_Branch]] = field(default_factory=list)

    def run(self, n: int | None = None) -> list[Measure]:
        """The success and the return of `n` simulated episodes."""
        model, self.rng = self.model, np.random.default_rng(self.seed + 1)
        n = n or int(np.clip(STEPS // model.horizon, FEWEST, MOST))
        starts = rollout(self, n, self, seed=self.seed).hidden.rows
        outcomes = np.column_stack([self.progress.met, self.progress.earned])
        models = max(len(part.models) for part in model.parts) if model.parts else 1
        if not self.traced:
            none = np.zeros((2, model.data.n_episodes))
            return [Measure(float(y.mean()), none, y) for y in outcomes.T]
        branches = [
            _Branch(*map(np.concatenate, zip(*steps, strict=True)))
            for steps in zip(*self.trace, strict=True)
        ]
        taken, width, held = branches[0], model.features.states.width, np.arange(n) % 5 == 0
        value = _value_function(
            taken.inputs, outcomes[taken.episode], held[taken.episode], width, self.rng
        )
        values = np.array([np.where(b.known, b.outcomes, value(b.inputs)) for b in branches])
        first = _value_function(self.first, outcomes, held, width, self.rng, 240)(self.first)
        measures = []
        for k, outcome in enumerate(outcomes.T):
            gaps = values[0, :, k] - values[1:, :, k]
            # Exact values would account for all of the outcome's variance. Fitted ones fall short.
            shortfall = np.sum((outcome - first[:, k]) ** 2) / (gaps[0] @ gaps[0] / 2 + 1e-12)
            gaps *= np.clip(shortfall**0.5, 1, MAX_RESCALING)
            start = first[:, k] - first[:, k].mean()
            terms = self.rng.choice(gaps[0], MAX_TERMS // 2)
            exposure = (np.append(terms, -terms), len(taken.episode) / n), (start, 1.0)
            influence = self._influence(branches, gaps, starts, start)
            measures.append(Measure(outcome.mean(), influence, outcome, models, exposure=exposure))
        return measures

    def start(self, n: int, rng: Rng) -> tuple[Floats, Latent]:
        states, _ = super().start(n, rng)
        self.first = np.hstack([self.model.features.states(states), self.progress.features(states)])
        return states, self.hidden

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        model, progress = self.model, self.progress
        if progress.ended.all():
            return history.actions[:, -1]
        if self.policy is None:
            return model.behavior(history, self.hidden, self.rng)[0]
        actions = self.policy(history, progress.asked, remaining or 1)
        actions, free = self.unless_forced(history, actions, self.rng)
        if self.straying:
            self.straying.watch(history, actions, free & ~progress.settled)
        return actions

    def step(self, history: History, hidden: Latent, actions: Floats, rng: Rng) -> Transition:
        running = np.flatnonzero(~self.progress.ended)
        if not len(running):
            return Transition(history.states[:, -1], np.zeros(len(history)))
        blocks = self.model.blocks(history)
        draws = self.model.draw(history, blocks, hidden, actions, rng, rivals=self.traced)
        if self.traced:
            self.trace.append([self._branch(history, blocks, actions, d, running) for d in draws])
        self.progress = self.progress.after(draws[0])
        return draws[0]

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
        columns += [memory for part, memory in draw.memories.items() if part.remembers]
        return _Branch(
            running,
            np.hstack(columns, dtype=np.float32)[running],
            np.column_stack([after.met, after.earned])[running],
            (np.column_stack([after.settled, after.ended]) | (left == 0))[running],
            draw.donors[running].astype(np.int32),
        )

    def _influence(
        self, branches: list[_Branch], gaps: Floats, starts: Ints, start: Floats
    ) -> Floats:
        """Each logged episode's credit, from either half of the batch."""
        n, episode, count = len(starts), self.model.data.episode, self.model.data.n_episodes
        half, taken = np.arange(n) // TREES % 2 * count, branches[0]
        credit = np.bincount(half + episode[starts], start, 2 * count)
        # The second draw judges the next state's donor, and the third judges the other donors.
        for rival, gap, columns in zip(branches[1:], gaps, ([0], range(1, 6)), strict=False):
            for j in columns:
                lent = (taken.donors[:, j] != NOBODY) & (rival.donors[:, j] != NOBODY)
                for branch, sign in (taken, 0.5), (rival, -0.5):
                    cells = half[taken.episode[lent]] + episode[branch.donors[lent, j]]
                    credit += np.bincount(cells, sign * gap[lent], 2 * count)
        return credit.reshape(2, -1) * 2 / n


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
