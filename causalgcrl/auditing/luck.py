"""Split what a hindsight goal reveals about a step into luck and skill.

With V the expected goal, luck is the variance of V(s′) given the state and the action, and skill
is the variance of its mean over the behaviour policy's actions.

Where states recur, repeats of one state and action give both. Elsewhere a model of the dynamics
takes out what is smooth, and near neighbours say how much of the rest is only that model's error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Floats, Ints
from causalgcrl.auditing.basis import standardised
from causalgcrl.auditing.evidence import MIN_DECISIONS, Evidence, cells_of, encoded
from causalgcrl.auditing.neighbours import relevant, systematic_share
from causalgcrl.auditing.regression import FOLDS, Regression
from causalgcrl.auditing.resampling import jackknife, ratio, sums
from causalgcrl.auditing.results import CannotTellError, Status
from causalgcrl.data.relabelling import expected_goals
from causalgcrl.intervals import Estimate

JUMP = 5
"""A step jumps if it moves the goal this many times as far as nine steps in ten do."""
MAX_SEARCHES = 6


@dataclass(frozen=True, eq=False)
class Parts:
    """What the goal reveals at the decisions `used`, which index `Evidence.rows`.

    `luck` and `skill` have three rows: the estimate, and the cases of least and of most luck.
    `variance` is the goal's own. `landings` has the next position as logged, and as drawn again.
    """

    used: Ints
    luck: Floats
    skill: Floats
    variance: float
    landings: tuple[Floats, Floats]

    def share(self, groups: Ints) -> Estimate:
        """luck / (luck + skill)."""
        total = self.luck + self.skill
        if total[1].mean() < 1e-12:
            raise CannotTellError(
                "Neither the actions nor chance move the goal measurably.",
                "Check that --goal names columns that the actions can change.",
            )
        groups = groups[self.used]
        totals = sums(groups, self.luck.T), sums(groups, total.T)
        spread = jackknife(groups, ratio, *totals)
        value, low, high = spread.value + spread.margin() * [0, -1, 1]
        # By the rule of three, luck that strikes this rarely could have been missed.
        return Estimate(value, min(low, value), max(high, value) + 3 / len(groups)).clip()


def counted(log: Evidence) -> Parts | None:
    """Compare repeats of one state and action, if most decisions have repeats."""
    goals, used = _goals(log)
    if log.cells is None:
        return None
    rows, linked = log.rows[used], log.data.linked[log.rows[used]]
    state, reward = log.cells[rows], _immediate(log, rows)
    following = np.where(linked, log.cells[rows + linked], -1)
    value = reward + _cell_means(goals - reward, cells_of(following))[0]
    for keys, needed in (((state, log.step[used]), 0.9), ((state,), 0.5)):
        pairs = cells_of(*keys, log.action.values[used])
        expected, count = _cell_means(value, pairs)
        if (again := count > 1).mean() >= needed:
            break
    else:
        return None
    value, count, pairs = value[again], count[again], pairs[again]
    luck = ((value - expected[again]) ** 2).sum(axis=1) * count / (count - 1)
    usual, visits = _cell_means(value, cells_of(*keys)[again])
    skill = ((value - usual) ** 2).sum(axis=1) * visits / (visits - 1) - luck
    landed = log.position.values[(rows + linked)[again]]
    shuffled = np.empty_like(landed)
    shuffled[np.argsort(pairs)] = landed[np.lexsort((log.rng().random(len(pairs)), pairs))]
    variance = float(goals.var(axis=0).sum())
    return Parts(
        used[again], np.tile(luck, (3, 1)), np.tile(skill, (3, 1)), variance, (landed, shuffled)
    )


def modelled(log: Evidence, dynamics: Regression) -> Parts:
    """Push the logged outcome, the predicted one and that of another action through one V."""
    goals, used = _goals(log)
    groups, rows, width = log.groups[used], log.rows[used], len(log.position.names)
    predicted, logged = dynamics.fitted[used], log.outcome.values[used]
    noise = np.nan_to_num(logged - predicted)
    inputs = np.hstack([log.context[used], _other_actions(log)[used]], dtype=np.float32)
    reward, goes_on = _immediate(log, rows), log.data.linked[rows, None]

    def seen(outcome: Floats) -> Floats:
        return np.hstack([outcome[:, :width], log.clock[used, :2]], dtype=np.float32)

    later = np.where(goes_on, goals - reward, np.nan)
    model = Regression(seen(predicted + noise), later, groups, focus=2)
    unit = ratio(reward.std(axis=0), np.nan_to_num(logged[:, width:]).std(axis=0))

    def value(outcome: Floats) -> Floats:
        earned = outcome[:, width:] * unit if log.goal.strategy == "return" else 0
        return np.asarray(earned + goes_on * model.predict(seen(outcome), groups), dtype=float)

    expected = value(predicted)
    error = value(predicted + noise) - expected
    change = expected - value(dynamics.predict(inputs, groups))
    # The last term removes the skill that the model's own noise would invent.
    skill = np.tile((change**2 / 2 + 2 * error * change).sum(axis=1), (3, 1))
    skill *= skill.sum() > 0
    luck = _noise(log, used, expected, error)
    luck[1] = max(luck[1], _random_jumps(log, rows, noise) * (error**2).sum(axis=1), key=np.sum)
    skill[1] += (error**2).sum(axis=1) - luck[1]
    landings = (predicted + noise)[:, :width], (predicted + log.rng().permutation(noise))[:, :width]
    return Parts(used, luck, skill, float(goals.var(axis=0).sum()), landings)


def _noise(log: Evidence, used: Ints, expected: Floats, error: Floats) -> Floats:
    """The part of each squared error that neighbours do not share: estimate, least and most.

    Each goal column has neighbours in the inputs that bear on it. Those of least error share some.
    """
    inputs, groups = np.hstack([log.state.values[used], log.action.values[used]]), log.groups[used]
    order, luck = np.argsort(-(error**2).sum(axis=0), kind="stable"), np.zeros((3, len(used)))
    for columns in np.split(order, np.arange(1, min(len(order), MAX_SEARCHES))):
        errors = error[:, columns]
        points = relevant(inputs, expected[:, columns] + errors, errors)
        value, low, high = systematic_share(points, errors, groups, groups % FOLDS, log.rng())
        luck += np.outer([1 - value, 1 - high, 1 - low], (errors**2).sum(axis=1))
    return luck


def _random_jumps(log: Evidence, rows: Ints, residuals: Floats) -> Floats:
    """For each of `rows` that jumps, the least share of such steps' residuals that is chance.

    Whether a step jumps may hang on a boundary too fine to see, as where an angle wraps round.
    Where it lands does not. So all the log's jumps are compared with each other, with no model.
    """
    data, steps = log.data, log.data.transitions
    if log.goal.strategy == "return":
        columns, moves = np.array([-1]), log.reward.values[steps]
    else:
        columns = np.flatnonzero(np.isin(log.position.names, data.goal_names))
        moves = np.diff(log.position.values[:, columns], axis=0)[steps]
    length = np.linalg.norm(moves := np.nan_to_num(moves), axis=1)
    jumps = length > JUMP * np.quantile(length if len(steps) else 0, 0.9)
    if not (jumped := np.isin(rows, steps[jumps])).any():
        return np.zeros(len(rows))
    starts = np.nan_to_num(np.hstack([log.position.values, log.row_actions.values])[steps])
    moves, groups = moves[jumps] - moves[jumps].mean(axis=0), log.row_groups[steps[jumps]]
    shared = systematic_share(standardised(starts)[jumps], moves, groups, 0 * groups, log.rng())
    chance = (1 - shared.high) * (moves**2).mean()
    return np.asarray(
        jumped * ratio(chance, (residuals[jumped][:, columns] ** 2).mean()).clip(max=1)
    )


def _goals(log: Evidence) -> tuple[Floats, Ints]:
    """The mean goal that each decision could be given, for the decisions that have one."""
    data, strategy = log.data, log.goal.strategy
    if strategy == "return":
        goals, known = expected_goals(data, "return"), np.isfinite(log.reward.values[:, 0])
    else:
        features = encoded(data.achieved, data.goal_names, data.categories).values
        # The part of an `episode` goal that lies in the past carries neither luck nor skill.
        goals = expected_goals(data, "future" if strategy == "episode" else strategy, features)
        known = data.linked & np.roll(np.isfinite(features).all(axis=1), -1)
    used = np.flatnonzero(known[log.rows])
    if len(used) < MIN_DECISIONS <= len(log.groups):
        raise CannotTellError(
            f"Only {len(used)} decisions are followed by a state whose whole goal is known.",
            "Name fewer columns with --goal, add --next-state, or use --relabel return.",
            Status.INCONCLUSIVE if len(used) else Status.NOT_APPLICABLE,
        )
    return goals[log.rows[used]], used


def _immediate(log: Evidence, rows: Ints) -> Floats:
    """The part of the goal that is the step's own reward."""
    if log.goal.strategy == "return" and log.data.rewards is not None:
        return log.data.rewards[rows, None]
    return np.zeros((len(rows), 1))


def _cell_means(values: Floats, cells: Ints) -> tuple[Floats, Ints]:
    counts = np.bincount(cells)
    return sums(cells, values, len(counts))[cells] / counts[cells, None], counts[cells]


def _other_actions(log: Evidence) -> Floats:
    """A second draw from the behaviour policy at each decision."""
    rng = log.rng().spawn(1)[0]
    if not log.discrete:
        return np.asarray(log.propensity + rng.permutation(log.action.values - log.propensity))
    chances = log.propensity.clip(0, 1).cumsum(axis=1)
    if chances.shape[1] > 1:
        chances = ratio(chances, chances[:, -1:])
    return np.diff(rng.random((len(chances), 1)) < chances, axis=1, prepend=False).astype(float)
