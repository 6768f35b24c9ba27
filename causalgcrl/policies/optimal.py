"""The ceiling on returns in CG1 and IG1."""

from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates
from scipy.special import ndtr

from causalgcrl.arrays import Floats
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.linear import LinearSimulator
from causalgcrl.envs.rollouts import rollout

TRAITS = 161
FINEST = 0.005


class Optimal:
    """The policy with the highest return, by dynamic programming on the true dynamics.

    It knows ε, which the first state reveals, and ignores goals and logs. Values lie on a grid of
    ε by states, where a step's noise is a Gaussian blur; the next reward's chance is exact.

    Parameters
    ----------
    env : CG1 or IG1
        The environment.
    success : bool
        Whether to count only the last reward, and so give the best chance of success.
    """

    def __init__(self, env: LinearSimulator, *, success: bool = False) -> None:
        self.env, self.success = env, success
        sample = rollout(env, 10_000)
        self._traits = np.unique(np.linspace(sample.hidden.min(), sample.hidden.max(), TRAITS))
        # The margin covers the states that other actions than the behaviour policy's can reach.
        seen, margin = sample.history.states[:, :, 0], 4 + env.sigma
        self._spacing = max(env.sigma / 20, FINEST)
        self._states = np.arange(seen.min() - margin, seen.max() + margin, self._spacing)
        epsilon, state = np.meshgrid(self._traits, self._states, indexing="ij")
        # For each step, the expected return after the next state, given that state's mean.
        self._later = np.zeros((env.horizon, *state.shape), dtype=np.float32)
        blur = max(env.sigma / self._spacing, 1e-3)
        for t in range(env.horizon - 1, 0, -1):
            value = self.values(t, state, epsilon).max(axis=0)
            self._later[t - 1] = gaussian_filter1d(value, blur, mode="nearest")

    def values(self, t: int, state: Floats, epsilon: Floats) -> Floats:
        """The best expected return after each action at step t; the first axis is the action."""
        env = self.env
        means = np.stack([env.mean(t, state, action, epsilon) for action in (0.0, 1.0)])
        row = np.interp(epsilon, self._traits, np.arange(len(self._traits)))
        place = np.broadcast_arrays(row, (means - self._states[0]) / self._spacing)
        later = map_coordinates(self._later[t], place, order=1, mode="nearest")
        if self.success and t < env.horizon - 1:
            return np.asarray(later)
        return np.asarray(ndtr((means - env.cutoff) / max(env.sigma, 1e-12)) + later)

    def fit(self, data: Trajectories) -> Self:
        """Ignore the log, since this policy knows the simulator."""
        return self

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        """Each episode's action with the highest expected return, whatever the goal."""
        states = history.states[:, :, 0]
        values = self.values(history.step, states[:, -1], self.env.epsilon(states[:, 0]))
        return np.asarray(values.argmax(axis=0), dtype=float)[:, None]
