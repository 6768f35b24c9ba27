"""Any simulator as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from causalgcrl.arrays import Floats
from causalgcrl.data.history import History
from causalgcrl.envs.simulator import Simulator
from causalgcrl.errors import InputError


class GymnasiumEnv(gymnasium.Env[Floats, Any]):
    """One episode at a time. The horizon truncates it, and a simulator's own ending terminates it.

    `history` holds the episode so far, which is what this package's policies act on.

    Parameters
    ----------
    simulator : Simulator
        The dynamics.
    """

    history: History

    def __init__(self, simulator: Simulator[Any]) -> None:
        self.simulator = simulator
        self.observation_space = Box(-np.inf, np.inf, (len(simulator.state_names),), np.float64)
        doses = Box(0, 1, (len(simulator.action_names),))
        self.action_space = Discrete(simulator.n_actions) if simulator.n_actions else doses
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        first, self._hidden = self.simulator.start(1, self.np_random)
        self.history = History(first[:, None], np.empty((1, 0, len(self.simulator.action_names))))
        self._running = True
        return first[0].astype(float), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is running. Call `reset` first.")
        actions, past = np.asarray(action, dtype=float).reshape(1, -1), self.history
        count = self.simulator.n_actions
        allowed = np.isin(actions, range(count)) if count else (actions >= 0) & (actions <= 1)
        if actions.size != past.actions.shape[2] or not allowed.all():
            raise InputError(f"The action {action} is not in {self.action_space}.")
        following = self.simulator.step(past, self._hidden, actions, self.np_random)
        self.history = History(
            np.hstack([past.states, following.states[:, None]]),
            np.hstack([past.actions, actions[:, None]]),
        )
        terminated = following.ended is not None and bool(following.ended[0])
        truncated = self.history.step == self.simulator.horizon
        self._running = not (terminated or truncated)
        state, reward = following.states[0].astype(float), float(following.rewards[0])
        return state, reward, terminated, truncated, {}
