"""State columns that were not known when the action was taken."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from causalgcrl.arrays import Floats, Ints
from causalgcrl.auditing.evidence import MIN_DECISIONS, Evidence, encoded
from causalgcrl.auditing.resampling import ratio
from causalgcrl.data.goal import returns
from causalgcrl.data.relabelling import expected_goals
from causalgcrl.data.trajectories import Trajectories

MAX_ROWS = 10_000
SURE = 15
"""An F statistic above this is not chance."""
MEMORY = re.compile(r"(?<![a-z])(prev|previous|last|lag|past|prior|before)(?![a-z])", re.I)


class Leaks(NamedTuple):
    """What each leaking column gives away, and doubts that the log cannot settle."""

    found: dict[str, str]
    doubts: list[str]


def leaks(log: Evidence) -> Leaks:
    """Look for the future in the state."""
    data = replace(log.data, states=np.where(np.isinf(log.data.states), np.nan, log.data.states))
    names = data.state_names
    rows = np.sort(log.rng().permutation(data.transitions)[:MAX_ROWS])
    if len(rows) < MIN_DECISIONS:
        return Leaks({}, [])
    found = dict([*_settled_ends(data), *_returns_to_come(data, rows)])
    doubts = dict(_foretold_ends(data))
    states = encoded(data.states[np.append(rows, rows + 1)], names, data.categories)
    now, following = np.split(np.nan_to_num(states.values), 2)
    before, beside = (np.nan_to_num(log.row_actions.values[r]) for r in (rows, rows + 1))
    for name, what in _copies(data, rows):
        # x[t] = y[t + 1] also holds if y is a memory of x. Then an action moves the next x,
        # whereas a leaked x has been moved by its own row's action.
        column = following[:, np.equal(states.names, name)]
        moved = _gain(column, before, now, beside)[1]
        leaked = _gain(column, beside, now, before)[1]
        if moved > max(SURE, leaked / 20) or MEMORY.search(what):
            continue
        if leaked > SURE:
            found[name] = what
        else:
            doubts[name] = f"copies {what}"
    remarks = [f"{name} {doubts[name]}." for name in sorted(doubts.keys() - found.keys())]
    acted = data.acted[rows + 1]
    if acted.sum() >= MIN_DECISIONS and _late(
        *(x[acted] for x in (now, following, before, beside))
    ):
        remarks.append(
            "Each action goes with the change into its own row's state, and not with the change "
            "out of it. The state may have been logged after the action."
        )
    return Leaks(found, remarks)


def _gain(y: Floats, extra: Floats, *others: Floats) -> tuple[float, float]:
    """What `extra` adds to a linear fit of y on `others`: the adjusted partial R², and F."""

    def fit(*blocks: Floats) -> tuple[float, int]:
        x = np.column_stack([np.ones(len(y)), *blocks])
        weights, _, rank, _ = np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-10)
        return float(((y - x @ weights) ** 2).sum()) + 1e-6 * len(y), max(len(y) - int(rank), 1)

    (without, more), (full, fewer) = fit(*others), fit(extra, *others)
    statistic = (without - full) / max(more - fewer, 1) / (full / fewer)
    return 1 - (full / fewer) / (without / more), statistic


def _late(now: Floats, following: Floats, action: Floats, next_action: Floats) -> bool:
    """Whether actions show in the change that led to their row, and hardly in the one after."""
    # It must take both states to tell the action, or it merely follows one of them.
    backwards, sureness = min(
        _gain(next_action, now, following, action), _gain(next_action, following, now, action)
    )
    forwards, _ = _gain(action, following, now, next_action)
    return backwards > 0.02 and sureness > SURE and forwards < backwards / 4


def _copies(data: Trajectories, rows: Ints) -> Iterator[tuple[str, str]]:
    """State columns that tell a later value, in any units, far better than its own past does."""
    before = rows - (data.step[rows] > 0)
    later = [data.states[rows + 1], data.actions[rows + 1]]
    earlier = [data.states[rows], data.actions[rows]]
    titles = [f"the next {name}" for name in data.state_names + data.action_names]
    if data.rewards is not None:
        later.append(data.rewards[rows, None])
        earlier.append(data.rewards[before, None])
        titles.append("the reward")
    future, past = (encoded(np.hstack(x), titles) for x in (later, earlier))
    states = encoded(data.states[rows], data.state_names)
    naive = _unexplained(past.values, future.values).diagonal()
    varied = (np.abs(future.values) > 1e-6).sum(axis=0) >= 10
    copies = (_unexplained(states.values, future.values) < 0.05 * naive) & varied & (naive > 1e-4)
    yield from ((states.names[i], future.names[j]) for i, j in np.argwhere(copies))


def _unexplained(x: Floats, y: Floats) -> Floats:
    """1 − r² for each column of x with each of y, over the rows where both are known."""
    in_x, in_y = np.isfinite(x).astype(float), np.isfinite(y).astype(float)
    x, y = np.nan_to_num(x).astype(float), np.nan_to_num(y).astype(float)
    count, sum_x, sum_y = in_x.T @ in_y, x.T @ in_y, in_x.T @ y
    covariance = count * (x.T @ y) - sum_x * sum_y
    spreads = (count * ((x**2).T @ in_y) - sum_x**2) * (count * (in_x.T @ y**2) - sum_y**2)
    return np.where(count >= MIN_DECISIONS, 1 - ratio(covariance**2, spreads), 1)


def _returns_to_come(data: Trajectories, rows: Ints) -> Iterator[tuple[str, str]]:
    if data.rewards is None:
        return
    to_come, step = expected_goals(data, "return")[rows, 0], data.step[rows]
    # If the step alone gives the return to come, a column that equals it is only a clock.
    usual = ratio(np.bincount(step, to_come), np.bincount(step))[step]
    telling = (to_come != 0) & (to_come != data.rewards[rows]) & ~np.isclose(to_come, usual)
    if telling.sum() >= 10:
        same = np.isclose(data.states[rows[telling]], to_come[telling, None], rtol=1e-3)
        for j in np.flatnonzero(same.mean(axis=0) > 0.95):
            yield data.state_names[j], "the return to come"


def _traits(data: Trajectories, time: Floats | None = None) -> Iterator[tuple[str, Floats]]:
    """Columns that stay the same through every episode or, given the time, that count it down."""
    first, rows = data.bounds[:-1], np.flatnonzero(np.diff(data.episode) == 0)
    # A state that an episode shows only once says nothing by being constant.
    if (np.diff(data.bounds) > 1).mean() <= 0.5:
        return
    for name, column in zip(data.state_names, data.states.T, strict=True):
        pace = 0.0
        if time is not None:
            paces = ratio(np.diff(column)[rows], np.diff(time)[rows])
            pace = min(float(np.nansum(paces) / max(np.isfinite(paces).sum(), 1)), 0)
            column = column - pace * time
        low, high = np.fmin.reduceat(column, first), np.fmax.reduceat(column, first)
        if np.nanmax(high - low, initial=0) <= -1e-3 * pace:
            yield name, low


def _settled_ends(data: Trajectories) -> Iterator[tuple[str, str]]:
    """Columns that never change within an episode, and that order or split the episodes' ends."""
    first, last = data.bounds[:-1], data.bounds[1:] - 1
    ends = {"the episode's length": (last - first).astype(float)}
    for name, column in zip(data.state_names, data.states.T, strict=True):
        if np.mean(column[first] != column[last]) > 0.5:
            ends[f"the final {name}"] = column[last]
    if data.rewards is not None:
        ends["the episode's return"] = returns(data)
    for name, trait in _traits(data):
        yield from ((name, what) for what, end in ends.items() if _monotone(trait, end))


def _foretold_ends(data: Trajectories) -> Iterator[tuple[str, str]]:
    """Columns that rank the episodes by duration too well for a prognosis, or that cap it.

    No episode outlasts a time of last contact, and many come close to it, whatever its units.
    """
    time = data.step.astype(float) if data.time is None else data.time
    time = time - time[data.bounds[data.episode]]
    for name, column in _traits(data, time):
        known = np.isfinite(column)
        trait, duration = column[known], time[data.bounds[1:] - 1][known]
        if name not in data.categories and _varied(trait, duration):
            agreement, used = spearmanr(trait, duration).statistic, ratio(duration, trait)
            caps = agreement > 0.5 and np.mean(used > 0.9 * used.max()) > 0.1
            if caps or abs(agreement) > 0.8:
                yield name, f"foretells when the episode ends (rank correlation {agreement:.2f})"


def _varied(*columns: Floats) -> bool:
    """Whether there are 30 episodes, and in each column ten apart from its commonest value."""
    return all(
        len(x) >= 30 and len(x) - np.unique(x, return_counts=True)[1].max() >= 10 for x in columns
    )


def _monotone(trait: Floats, end: Floats) -> bool:
    """Whether one is a monotone function of the other, over enough varied episodes."""
    known = np.isfinite(trait + end)
    trait, end = trait[known], end[known]
    if not _varied(trait, end):
        return False
    levels = max(len(np.unique(trait)), len(np.unique(end)))
    function = len(np.unique(np.column_stack([trait, end]), axis=0)) == levels
    return function and any((np.diff(x[np.lexsort((x, trait))]) >= 0).all() for x in (end, -end))
