"""What every policy shares: reading its log, checking what it is given, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Numbers
from causalgcrl.data.goal import Goal
from causalgcrl.data.history import History
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.files import PathLike
from causalgcrl.policies.saving import save_policy
from causalgcrl.policies.support import Support


class Policy(ABC):
    """A rule that is learned from a log, and takes and gives values as that log spelled them.

    A subclass writes `_fit` and `_act`, which see only numbers and codes.

    Attributes
    ----------
    schema_ : Schema
        The log's columns, labels and actions.
    support_ : Support
        The actions that the log rules out.
    goal_ : Goal or None
        What it aims for. Without one, `act` needs a value for each of the log's goal columns.
    """

    schema_: Schema
    support_: Support
    goal_: Goal | None = None

    def fit(self, data: Any, **columns: Any) -> Self:
        """Learn from a log, and return the policy.

        Parameters
        ----------
        data : Trajectories, path, DataFrame or mapping
            Anything that `read_trajectories` takes.
        **columns
            Its options, such as `state`, `action` and `categorical`.
        """
        with self._fitting(data, columns) as log:
            self._fit(log)
        return self

    def act(
        self,
        history: History,
        goal: ArrayLike | None = None,
        remaining: int | None = None,
        mask: ArrayLike | None = None,
    ) -> Numbers:
        """Each episode's next action. None is one that the log rules out in its situation.

        Parameters
        ----------
        history : History
            The episodes so far.
        goal : array-like, optional
            One for all, or one for each episode; by default the policy's own target. Under
            `relabel="return"` it is the return still to come.
        remaining : int, optional
            How many actions are left, this one included.
        mask : array-like of bool, optional
            Which of `actions_` may be taken: one row for all, or one for each episode. Where it
            leaves only actions that the log rules out, the mask wins.

        Returns
        -------
        ndarray of shape (episodes, action columns)
        """
        past, goals = self._checked(history, goal, remaining)
        chosen = self.act_encoded(past, goals, remaining, self._mask(mask, len(past)))
        return self.schema_.decode(chosen, self.schema_.action_names)

    def out_of_reach(
        self, history: History, goal: ArrayLike | None = None, remaining: int | None = None
    ) -> Bools:
        """The episodes whose goal the policy can tell that it will miss. Only `Planner` can.

        Parameters
        ----------
        history, goal, remaining
            As in `act`.
        """
        return self._out_of_reach(*self._checked(history, goal, remaining), remaining)

    def act_encoded(
        self,
        history: History,
        goals: Floats | None = None,
        remaining: int | None = None,
        mask: Bools | None = None,
    ) -> Floats:
        """The same as `act` with labels as codes and nothing checked, for simulations.

        Parameters
        ----------
        history : History
            The episodes so far, in the columns and codes of `schema_`.
        goals : ndarray of shape (episodes, goal columns), optional
            Each episode's goal, if the policy has any.
        remaining : int, optional
            How many actions are left, this one included.
        mask : ndarray of shape (episodes, actions), optional
            The discrete actions that may be taken.
        """
        if self.schema_.action_table is None:
            return self.support_.project(self._act(history, goals, remaining, None))
        allowed = self.support_.allowed(history)
        if mask is not None:
            both = allowed & mask
            allowed = np.where(both.any(axis=1, keepdims=True), both, mask)
        return self._act(history, goals, remaining, allowed)

    @property
    def actions_(self) -> Numbers:
        """The discrete actions, one a row, in the order of a mask's columns."""
        self._need_fit()
        if self.schema_.action_table is None:
            raise InputError("This policy's actions are continuous, so they have no table or mask.")
        return self.schema_.decode(self.schema_.action_table, self.schema_.action_names)

    def save(self, path: PathLike) -> None:
        """Write a safetensors file, which `load_policy` reads. A failure leaves the old one.

        Parameters
        ----------
        path : path-like
            The file to write.
        """
        self._need_fit()
        save_policy(self, path)

    @abstractmethod
    def _fit(self, data: Trajectories) -> None:
        """Learn from a log. `schema_` and `support_` are set already."""

    @abstractmethod
    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        """Encoded actions. If they are discrete, each is among its row of `allowed`."""

    def _out_of_reach(self, history: History, goals: Floats | None, remaining: int | None) -> Bools:
        return np.zeros(len(history), dtype=bool)

    def _checked(
        self, history: History, goal: ArrayLike | None, remaining: int | None
    ) -> tuple[History, Floats | None]:
        """A user's histories and goals, encoded."""
        self._need_fit()
        if remaining is not None and not (isinstance(remaining, Integral) and remaining >= 1):
            raise InputError(f"remaining is {remaining!r}. Count the actions left, from 1 up.")
        past = self.schema_.history(history)
        return past, self._goals(goal, len(past))

    @contextmanager
    def _fitting(self, data: Any, columns: dict[str, Any]) -> Iterator[Trajectories]:
        """Read a log, and keep its schema and support. A fit that fails leaves it unfitted."""
        log = read_trajectories(data, **columns)
        if not log.acted.any():
            raise InputError(f"{log.source} has no step with an action to learn from.")
        self.schema_ = self._schema(log)
        try:
            self.support_ = Support(log, self.schema_)
            yield log
        except BaseException:
            del self.schema_
            raise

    def _schema(self, data: Trajectories) -> Schema:
        return Schema.of(data)

    def _goals(self, goal: ArrayLike | None, n: int) -> Floats | None:
        """A checked and encoded goal for each episode, or None for the highest mean return."""
        aim = self.goal_
        if aim is not None and goal is None:
            if aim.target is not None:
                return np.broadcast_to(aim.target, (n, len(aim.target)))
            if aim.kind == "mean_return":
                return None
        return self.schema_.goals(goal, n, None if aim is None else aim.names)

    def _mask(self, mask: ArrayLike | None, n: int) -> Bools | None:
        if mask is None:
            return None
        given, count = np.atleast_2d(mask), len(self.actions_)
        if given.shape not in ((1, count), (n, count)) or not np.isin(given, (0, 1)).all():
            raise InputError(
                f"Give a mask with True or False for each of the {count} actions in `actions_`: "
                f"one row for all, or one for each of the {n} histories."
            )
        if not (some := given.any(axis=1)).all():
            raise InputError(f"Row {some.argmin()} of the mask allows no action. Allow one.")
        return np.broadcast_to(given.astype(bool), (n, count))

    def _need_fit(self) -> None:
        if not hasattr(self, "schema_"):
            raise InputError(f"This {type(self).__name__} has not been fitted. Call fit first.")
