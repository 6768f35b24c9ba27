"""The one loop that runs a policy in a simulator."""

from dataclasses import dataclass
from typing import Any, Generic, Protocol

import numpy as np

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.simulator import Hidden, Simulator


class Actor(Protocol):
    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        """The next actions, (n, action columns), towards `goal`, (n, goal columns) or one for all.

        `remaining` counts the actions left, this one included.
        """


@dataclass(frozen=True, eq=False)
class Episodes(Generic[Hidden]):
    """A simulated batch. After its end, an episode keeps its last state and earns nothing.

    Parameters
    ----------
    env : Simulator
        What was run.
    history : History
        Every state and action.
    hidden
        Each episode's hidden traits.
    rewards, propensity : ndarray of shape (episodes, steps)
        Each step's reward and, under the behaviour policy, its action's probability.
    lengths : ndarray
        How many actions each episode took before it ended.
    """

    env: Simulator[Hidden]
    history: History
    hidden: Hidden
    rewards: Floats
    propensity: Floats
    lengths: Ints

    def log(self) -> Trajectories:
        """What a learner gets to see."""
        known: Any = self.propensity if np.isfinite(self.propensity).any() else None
        return Trajectories.from_arrays(
            self.history.states,
            self.history.actions,
            self.rewards,
            propensity=known,
            lengths=self.lengths,
            state_names=self.env.state_names,
            action_names=self.env.action_names,
            goal_names=self.env.goal_names,
        )


def rollout(
    env: Simulator[Hidden],
    start: int | tuple[History, Hidden],
    policy: Actor | None = None,
    *,
    goal: Floats | None = None,
    steps: int | None = None,
    seed: int | Rng = 0,
) -> Episodes[Hidden]:
    """Run `policy`, by default the behaviour policy, for `steps` or to the horizon.

    The dynamics have their own stream of noise, so under one seed every policy meets the same luck.

    Parameters
    ----------
    env : Simulator
        The dynamics.
    start : int or tuple
        A number of new episodes, or the history and hidden traits of those to resume.
    policy : optional
        Anything with `act`.
    goal : array-like, optional
        Passed to it at every step.
    steps : int, optional
        How many actions to take.
    seed : int or numpy.random.Generator
        Fixes the noise.
    """
    luck, choices = np.random.default_rng(seed).spawn(2)
    if isinstance(start, tuple):
        past, hidden = start
    else:
        first, hidden = env.start(start, luck)
        past = History(first[:, None], np.empty((start, 0, len(env.action_names))))
    end = env.horizon if steps is None else past.step + steps
    room = (0, 0), (0, end - past.step), (0, 0)
    states, actions = np.pad(past.states, room), np.pad(past.actions, room)
    rewards, propensity = np.zeros((len(past), end)), np.full((len(past), end), np.nan)
    lengths = np.full(len(past), end)
    for t in range(past.step, end):
        history = History(states[:, : t + 1], actions[:, :t])
        if policy is None:
            actions[:, t], chance = env.behave(history, hidden, choices)
            propensity[:, t] = np.nan if chance is None else chance
        else:
            actions[:, t] = policy.act(history, goal, end - t)
        following, running = env.step(history, hidden, actions[:, t], luck), t < lengths
        states[:, t + 1] = np.where(running[:, None], following.states, states[:, t])
        rewards[:, t] = np.where(running, following.rewards, 0)
        if following.ended is not None:
            lengths[running & following.ended] = t + 1
    return Episodes(env, History(states, actions), hidden, rewards, propensity, lengths)
