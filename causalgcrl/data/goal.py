"""What counts as success: the strategy, the target, and how near is near enough."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.relabelling import Strategy
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, brief, suggest

RADIUS = 0.25
"""By default, a goal is reached within this many standard deviations."""
MAX_EXACT_LEVELS = 20
"""By default, a goal column of whole numbers with no more levels than this must be matched."""

Target = float | str | Sequence[float | str] | Floats


@dataclass(frozen=True, eq=False)
class Goal:
    """The question that the audit, the evaluator and the learners all answer. Build it with `of`.

    Parameters
    ----------
    strategy : str
        How hindsight goals are drawn. Success is ending at the target under `final`, earning it
        under `return`, and otherwise reaching it after any step.
    kind : str
        `target`, one target for all; `logged`, each episode's desired goal; `mean_return`, no
        target but the rewards; or `any`, whichever goal is given when the policy acts.
    names : tuple of str
        The goal's columns, or `("return",)`.
    target : ndarray or None
        The one target, with labels as codes.
    tolerance : ndarray or None
        The miss allowed in each column, or None under `return`.
    text : str
        Success in words.
    """

    strategy: Strategy
    kind: Literal["target", "logged", "mean_return", "any"]
    names: tuple[str, ...]
    target: Floats | None
    tolerance: Floats | None
    text: str

    @classmethod
    def of(
        cls,
        data: Trajectories,
        relabel: Strategy = "future",
        target: Target | None = None,
        *,
        tolerance: float | None = None,
        radius: float | None = None,
    ) -> Goal:
        """The goal that the user's options describe on a log. A target is never invented.

        Parameters
        ----------
        data : Trajectories
            The log.
        relabel : {"future", "final", "episode", "random", "return"}
            The strategy.
        target : sequence or str, optional
            A value for each goal column, as the log spelled it; under `return`, the least return
            that counts. By default each episode's logged goal, else the mean return, else any.
        tolerance : float, optional
            How near counts, in the goal columns' own units, as a root mean square over them.
        radius : float, optional
            The same in standard deviations: by default 0.25, or the task's own if the log's reward
            is paid for nearness alone. Whole numbers with up to 20 levels must then match.
        """
        _check(data, relabel, tolerance, radius)
        names = ("return",) if relabel == "return" else data.goal_names
        value = None if target is None else _parsed(data, target, names)
        if relabel == "return":
            if value is None:
                return cls(relabel, "mean_return", names, None, None, "the mean return")
            text = f"earning a return of at least {value[0]:g}"
            return cls(relabel, "target", names, value, None, text)
        allowed, exact = _tolerances(data, tolerance, radius or RADIUS)
        goal = cls(relabel, "target", names, value, allowed, "")
        if value is None and data.desired is not None:
            goal = replace(goal, kind="logged")
            if tolerance is None:
                goal = replace(goal, tolerance=allowed * goal._stretch(data))
        elif value is None and data.rewards is not None:
            return replace(goal, kind="mean_return", text="the mean return")
        elif value is None:
            goal = replace(goal, kind="any")
        return replace(goal, text=goal._worded(data, exact))

    def distance(self, achieved: Floats, targets: Floats | None = None) -> Floats:
        """The root mean square of the columns' misses, each in units of its tolerance."""
        targets = self.target if targets is None else targets
        assert self.tolerance is not None and targets is not None
        misses = (achieved - targets) / self.tolerance
        return np.asarray(np.sqrt((misses**2).mean(axis=-1)))

    def reached(self, achieved: Floats, targets: Floats | None = None) -> Bools:
        """Whether achieved goals, or under `return` returns, meet the target or `targets`.

        Columns are on the last axis.
        """
        if self.tolerance is not None:
            return self.distance(achieved, targets) <= 1 + 1e-9
        least = self.target if targets is None else targets
        assert least is not None
        return np.asarray((achieved >= least - 1e-9)[..., 0])

    def targets(self, data: Trajectories) -> Floats | None:
        """What each row of a log was aiming for, or None if there is no target."""
        if self.target is not None:
            return np.broadcast_to(self.target, (len(data), len(self.names)))
        return data.desired if self.kind == "logged" else None

    def successes(self, data: Trajectories, targets: Floats | None = None) -> Bools:
        """Whether each episode succeeded in its logged part. `targets` has one for each row."""
        targets = self.targets(data) if targets is None else targets
        assert targets is not None
        if self.strategy == "return":
            return self.reached(returns(data)[:, None], targets[data.bounds[:-1]])
        hits = self.reached(data.achieved, targets) & (data.step > 0)
        if self.strategy == "final":
            return hits[final_rows(data)]
        return np.bincount(data.episode, hits) > 0

    def _stretch(self, data: Trajectories) -> float:
        """How much wider the task's own radius is, if its reward is paid for nearness alone."""
        rows = data.transitions
        if data.rewards is None or len(np.unique(data.rewards[rows])) != 2:
            return 1.0
        misses = self.distance(data.achieved, data.desired)[rows + 1]
        paid = data.rewards[rows] == data.rewards[rows].max()
        widest = float(np.max(misses[paid], initial=0))
        for_nearness = 1 < widest < 1e3 and np.mean(misses[~paid] < widest) < 0.01
        return widest * 1.001 if for_nearness else 1.0

    def _worded(self, data: Trajectories, exact: Bools) -> str:
        assert self.tolerance is not None
        parts = []
        for j, name in enumerate(self.names):
            if self.target is None:
                shown = "its logged target" if self.kind == "logged" else "a goal from the log"
            elif name in data.categories:
                shown = data.categories[name][int(self.target[j])]
            else:
                shown = f"{self.target[j]:.4g}"
            parts.append(f"{name} = {shown}" + ("" if exact[j] else f" ± {self.tolerance[j]:.2g}"))
        return f"{'ending at' if self.strategy == 'final' else 'reaching'} {brief(parts)}"


def returns(data: Trajectories) -> Floats:
    """Each episode's total logged reward."""
    assert data.rewards is not None
    return np.add.reduceat(np.where(np.isfinite(data.rewards), data.rewards, 0), data.bounds[:-1])


def final_rows(data: Trajectories) -> Ints:
    """Each episode's last row with a known goal, or its first row."""
    known = np.isfinite(data.achieved).all(axis=1) | (data.step == 0)
    return np.maximum.reduceat(np.arange(len(data)) * known, data.bounds[:-1])


def _check(data: Trajectories, relabel: str, tolerance: float | None, radius: float | None) -> None:
    if relabel not in get_args(Strategy):
        raise InputError(f"There is no {relabel!r}. {suggest(relabel, get_args(Strategy))}")
    if relabel == "return" and data.rewards is None:
        raise InputError(f"{data.source} has no rewards to relabel by. Name them with --reward.")
    if tolerance is not None and radius is not None:
        raise InputError("Give the tolerance or the radius, not both.")
    if radius is not None and not 0 < radius < np.inf:
        raise InputError(f"The radius is {radius}. Give a positive number of standard deviations.")
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise InputError(f"The tolerance is {tolerance}. Give a distance in the goal's own units.")


def _parsed(data: Trajectories, target: Target, names: tuple[str, ...]) -> Floats:
    parts = target.split(",") if isinstance(target, str) else np.ravel(np.array(target, object))
    if len(parts) != len(names):
        raise InputError(
            f"The target has {len(parts)} values, but the goal has {len(names)} columns: "
            f"{', '.join(names)}. Give one value for each, or choose columns with --goal."
        )
    value = Schema.of(data).encode(np.array([parts], object), names, strict=True)[0]
    if not np.isfinite(value).all():
        raise InputError(f"The target {brief(parts)} for {brief(names)} is not a finite number.")
    return np.asarray(value)


def _tolerances(data: Trajectories, tolerance: float | None, radius: float) -> tuple[Floats, Bools]:
    """The miss allowed in each goal column, and which must be matched."""
    allowed, exact = [], []
    # One column that is off by a whole unit then fails, however many others are right.
    nearest = 0.5 / np.sqrt(len(data.goal_names))
    for name, column in zip(data.goal_names, data.achieved.T, strict=True):
        known = column[np.isfinite(column)]
        levels = np.unique(known)
        whole = len(levels) <= MAX_EXACT_LEVELS and np.array_equal(levels, levels.round())
        exact.append(name in data.categories or (tolerance is None and whole))
        if exact[-1]:
            allowed.append(nearest)
        else:
            allowed.append(max(radius * _spread(known) if tolerance is None else tolerance, 1e-9))
    return np.array(allowed), np.array(exact)


def _spread(values: Floats) -> float:
    """The standard deviation, once values far beyond the middle 98% are pulled in."""
    low, high = np.quantile(values, [0.01, 0.99])
    reach = high - low or np.inf
    return float(values.clip(low - reach, high + reach).std())
