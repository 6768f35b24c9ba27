"""The one wrapper that runs a policy in a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import ArrayLike

from causalgcrl.arrays import Numbers
from causalgcrl.data.history import History
from causalgcrl.data.readers.columns import numbered
from causalgcrl.errors import InputError, brief
from causalgcrl.policies.base import Policy


class Agent:
    """Gives a policy raw observations, keeps its history, and returns actions for `env.step`.

    A dictionary's entries are matched to the log's columns by name, and an array's by position.

    Parameters
    ----------
    policy : Policy
        A fitted policy.
    env : gymnasium.Env
        The environment. Only its action space and its time limit are read.
    goal : array-like, optional
        By default the observation's `desired_goal`, and otherwise the policy's own target. Under
        `relabel="return"`, the return to earn in each episode.
    horizon : int, optional
        The steps in an episode; by default the environment's time limit.

    Examples
    --------
    >>> agent = Agent(policy, env)  # doctest: +SKIP
    >>> observation, info = env.reset()  # doctest: +SKIP
    >>> observation, reward, *flags, info = env.step(agent.act(observation))  # doctest: +SKIP
    """

    def __init__(
        self,
        policy: Policy,
        env: Env[Any, Any],
        goal: ArrayLike | None = None,
        horizon: int | None = None,
    ) -> None:
        self.policy, self.env, self.goal = policy, env, goal
        self.horizon = horizon or (env.spec.max_episode_steps if env.spec else None)
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far. Call it whenever the environment is reset."""
        self._states: Numbers = np.empty((1, 0, 0))
        self._actions: Numbers = np.empty((1, 0, 0))
        self._step, self._earned = 0, 0.0

    def act(self, observation: Any, reward: float = 0.0, mask: ArrayLike | None = None) -> Any:
        """The next action.

        Parameters
        ----------
        observation
            What `env.reset` or `env.step` returned.
        reward : float
            The reward that came with it. Only a policy that aims for a return needs it.
        mask : array-like of bool, optional
            Which actions of a discrete space are allowed, such as Taxi's `info["action_mask"]`.
        """
        step, space = self._step, self.env.action_space
        self._states = _stored(self._states, step, self._state(observation))
        if not step:
            self._actions = np.zeros((1, 1, len(self.policy.schema_.action_names)))
        if mask is not None and isinstance(space, spaces.Discrete):
            mask = np.asarray(mask)[self.policy.actions_[:, 0].astype(int) - space.start]
        goal = self._goal(observation, self._earned + float(reward))
        history = History(self._states[:, : step + 1], self._actions[:, :step])
        remaining = self.horizon and max(self.horizon - step, 1)
        action = self.policy.act(history, goal, remaining, mask)[0]
        self._actions = _stored(self._actions, step, action)
        self._step, self._earned = step + 1, self._earned + float(reward)
        return _shaped(action, space)

    def play(self, seed: int | None = None) -> tuple[float, dict[str, Any]]:
        """Run one episode, and give its return and its last `info`.

        Parameters
        ----------
        seed : int, optional
            For `env.reset`.
        """
        self.reset()
        observation, info = self.env.reset(seed=seed)
        reward, over = 0.0, False
        while not over:
            action = self.act(observation, reward, info.get("action_mask"))
            observation, earned, terminated, truncated, info = self.env.step(action)
            reward, over = float(earned), terminated or truncated or self._step == self.horizon
        return self._earned + reward, info

    def _state(self, observation: Any) -> Numbers:
        """The observation's values for the policy's state columns."""
        names, given = self.policy.schema_.state_names, _columns(observation, "")
        if isinstance(observation, Mapping):
            keys = [_longest_ending(name, given) for name in names]
            if all(keys):
                return np.array([given[key] for key in keys], dtype=_dtype(given))
            given = _columns(observation.get("observation", observation), "")
        if len(given) != len(names):
            raise InputError(
                f"The observation has {len(given)} values, and the policy was fitted on "
                f"{len(names)}: {brief(names)}. Give the environment that wrote its log."
            )
        return np.array(list(given.values()), dtype=_dtype(given))

    def _goal(self, observation: Any, earned: float) -> ArrayLike | None:
        aim = self.policy.goal_
        if aim is not None and aim.strategy == "return":
            wanted = aim.target if self.goal is None else self.goal
            return None if wanted is None else np.asarray(wanted, dtype=float) - earned
        if self.goal is None and isinstance(observation, Mapping) and "desired_goal" in observation:
            return np.ravel(observation["desired_goal"])
        return self.goal


def _columns(value: Any, name: str) -> dict[str, Any]:
    """Every number in a nested observation, under the name that a reader gives its column."""
    if not isinstance(value, Mapping | tuple):
        flat = np.ravel(value).tolist()
        return dict(zip(numbered(name, len(flat)), flat, strict=True))
    parts = value.items() if isinstance(value, Mapping) else enumerate(value)
    return {k: v for key, part in parts for k, v in _columns(part, f"{name}.{key}").items()}


def _longest_ending(column: str, given: Mapping[str, Any]) -> str:
    """The entry that a column's name ends with, or the empty string."""
    name = f".{column}"
    return next((name[i:] for i, char in enumerate(name) if char == "." and name[i:] in given), "")


def _dtype(given: Mapping[str, Any]) -> type:
    return object if any(isinstance(value, str) for value in given.values()) else float


def _stored(store: Numbers, step: int, row: Numbers) -> Numbers:
    """A history with a row put at `step`. It doubles when full, so that a step's cost is flat."""
    if not step:
        return row[None, None].copy()
    if step == store.shape[1]:
        store = np.concatenate([store, store], axis=1)
    store[0, step] = row
    return store


def _shaped(values: Numbers, space: spaces.Space[Any]) -> Any:
    """A row of actions as a member of a space."""
    if space.shape is None or values.size != np.prod(space.shape):
        raise InputError(f"The policy gives {values.size} values, which do not fit {space}.")
    action = values.astype(space.dtype).reshape(space.shape)
    return action.item() if isinstance(space, spaces.Discrete) else action
