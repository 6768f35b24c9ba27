"""What the checks share: the log's decisions as numbers, and models that are fitted only once."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.auditing.basis import standardised
from causalgcrl.auditing.regression import Regression, add_cell_means
from causalgcrl.auditing.resampling import MAX_GROUPS, enough, ratio, sums
from causalgcrl.auditing.results import CannotTellError, Chart, Status, Where
from causalgcrl.data.goal import Goal
from causalgcrl.data.propensities import taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.population import Population
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.history import Features
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.crossfit import assign_folds

MIN_DECISIONS, MAX_DECISIONS = 40, 200_000
"""The checks that fit models take a random sample of the decisions of a longer log."""
MIN_TAKEN = 20
MAX_RECALLED = 32
STRETCH = 4
"""Values stay linear this much farther out than for a policy: a bend would pass for dynamics."""


class Columns(NamedTuple):
    """Numbers on a common scale, NaN where unknown, with the log's name for each column."""

    values: Floats
    names: tuple[str, ...]


def encoded(values: Floats, names: Sequence[str], labelled: Collection[str] = ()) -> Columns:
    """Columns through the one `Encoder`, with their gaps kept."""
    encoder = Encoder(values, names, labelled)
    encoder.scale = encoder.scale * STRETCH
    numbers = encoder(values)
    numbers[:, : len(encoder.numeric)] *= STRETCH
    numbers[~np.isfinite(values)[:, encoder.columns]] = np.nan
    return Columns(numbers, tuple(names[j] for j in encoder.columns))


def cells_of(*columns: Floats | Ints) -> Ints:
    """A number for each distinct row."""
    rows = np.column_stack(columns).astype(float)
    return StateIndex(rows)(rows)


class Evidence:
    """A log under audit, with one split into folds. Arrays have a row for each of `rows`.

    `population` holds the episodes' outcomes at the horizon. Only `attrition` needs it.
    """

    def __init__(
        self,
        data: Trajectories,
        goal: Goal,
        seed: int = 0,
        learner: Any = None,
        population: Population | None = None,
    ) -> None:
        self.data, self.goal, self.seed, self.learner = data, goal, seed, learner
        self.population = population
        self.rows = np.sort(self.rng().permutation(data.decisions)[:MAX_DECISIONS])
        self.step = data.step[self.rows]
        self.discrete = data.action_table is not None
        units = data.episode if data.cluster is None else data.cluster
        self.row_groups = assign_folds(units, MAX_GROUPS, seed)

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no check's answer depends on which others ran."""
        return np.random.default_rng(self.seed)

    @cached_property
    def groups(self) -> Ints:
        """The jackknife's groups."""
        groups: Ints = self.row_groups[self.rows]
        enough(len(np.unique(groups)))
        if len(groups) < MIN_DECISIONS:
            raise CannotTellError(
                f"The log has {len(groups)} decisions; this takes {MIN_DECISIONS}.",
                "Log more steps, and check --action and --eligible.",
            )
        return groups

    @cached_property
    def position(self) -> Columns:
        """For every row of the log, its state and any goal columns outside the state."""
        data = self.data
        extra = [j for j, name in enumerate(data.goal_names) if name not in data.state_names]
        names = data.state_names + tuple(data.goal_names[j] for j in extra)
        return encoded(np.hstack([data.states, data.achieved[:, extra]]), names, data.categories)

    @cached_property
    def state(self) -> Columns:
        """What the learner sees: gaps are filled from the past and flagged, then its aim."""
        data, names = self.data, np.array(self.position.names)
        seen = np.isin(names, data.state_names)
        values, names = self.position.values[:, seen], names[seen]
        gaps = np.isnan(values[self.rows])
        gappy = gaps.any(axis=0)
        blocks = [np.nan_to_num(carried(values, data.episode)[self.rows]), gaps[:, gappy]]
        titles = [*names, *(f"a gap in {name}" for name in names[gappy])]
        if data.desired is not None:
            aims = encoded(data.desired[self.rows], data.goal_names, data.categories)
            blocks.append(np.nan_to_num(aims.values))
            titles += [f"the desired {name}" for name in aims.names]
        return Columns(np.hstack(blocks, dtype=np.float32), tuple(map(str, titles)))

    @cached_property
    def cells(self) -> Ints | None:
        """For every row of the log, a number for its state, if states recur enough to count."""
        return cells_of(self.position.values) if recur(self.position.values) else None

    @cached_property
    def clock(self) -> Floats:
        """The step: as it is, on a log scale and, in short episodes, as indicators."""
        last = self.step.max(initial=0)
        indicators = self.step[:, None] == np.arange(last if last < 12 else 0)
        return np.column_stack([self.step, np.log1p(self.step), indicators]).astype(np.float32)

    @cached_property
    def context(self) -> Floats:
        """The state and the step."""
        return np.hstack([self.state.values, self.clock])

    @cached_property
    def row_actions(self) -> Columns:
        """For every row of the log, its action: scaled, or an indicator for each kind."""
        data = self.data
        if data.action_table is None:
            return encoded(data.actions, data.action_names, data.categories)
        kinds = data.action_codes[:, None] == np.arange(len(data.action_table))
        return Columns(kinds.astype(np.float32), tuple(map(self._describe, data.action_table)))

    def _describe(self, action: Floats) -> str:
        labels = self.data.categories
        return " & ".join(
            f"{name} = {labels[name][int(value)] if name in labels else format(value, 'g')}"
            for name, value in zip(self.data.action_names, action, strict=True)
        )

    @cached_property
    def action(self) -> Columns:
        """The action taken. Of two kinds, the second's indicator says it all."""
        first = int(self.discrete and len(self.row_actions.names) == 2)
        return Columns(self.row_actions.values[self.rows, first:], self.row_actions.names[first:])

    @cached_property
    def logged(self) -> Floats | None:
        """The logged probability of a discrete action taken, or NaN where it is not one."""
        logged = taken_propensity(self.data) if self.discrete else None
        return None if logged is None else logged[self.rows]

    @cached_property
    def reward(self) -> Columns:
        """For every row of the log, its reward; no column if the log has none."""
        if self.data.rewards is None:
            return Columns(np.empty((len(self.data), 0), np.float32), ())
        return encoded(self.data.rewards[:, None], ["reward"])

    @cached_property
    def outcome(self) -> Columns:
        """The next position, then the reward."""
        linked = self.data.linked[self.rows]
        following = np.where(linked[:, None], self.position.values[self.rows + linked], np.nan)
        values = np.hstack([following, self.reward.values[self.rows]])
        if not np.isfinite(values).any():
            raise CannotTellError(
                "No decision has a known next state or reward.",
                "Name them with --next-state or --reward.",
                Status.NOT_APPLICABLE,
            )
        return Columns(values, (*(f"next {x}" for x in self.position.names), *self.reward.names))

    @cached_property
    def past(self) -> Floats:
        """The summary of history, in which the last reward is one more column of the state."""
        data = self.data
        earned = np.nan_to_num(np.roll(self.reward.values, 1, axis=0)) * (data.step > 0)[:, None]
        names = data.state_names + ("the last reward",) * earned.shape[1]
        data = replace(data, states=np.hstack([data.states, earned]), state_names=names)
        blocks = Features(data, lags=2, means=True).blocks(data, self.rows)
        del blocks["state"]
        return np.hstack([earned[self.rows], *blocks.values()], dtype=np.float32)

    def recalled(self, *residuals: Floats) -> Floats:
        """The columns of history that best predict each of some residuals, whatever their place.

        With the action's and the outcome's, this is double selection (Belloni, Chernozhukov and
        Hansen 2014).
        """
        past, kept = standardised(self.past), np.zeros(self.past.shape[1], dtype=bool)
        for residual in residuals:
            strength = np.abs(past.T @ standardised(np.nan_to_num(residual))).max(axis=1)
            kept[np.argsort(-strength, kind="stable")[:MAX_RECALLED]] = True
        return past[:, kept]

    def regress(self, x: Floats, y: Floats, *, focus: int = 0) -> Regression:
        """A cross-fitted regression on this split, by the user's learner if there is one."""
        return Regression(x, y, self.groups, focus=focus, learner=self.learner)

    def _refined(self, model: Regression) -> Regression:
        return model.refined() if self.cells is None else model

    def counted(self, fitted: Floats, y: Floats, *keys: Floats | Ints) -> Floats:
        """Predictions that also use the means by state and `keys`, where states recur."""
        if self.cells is None:
            return fitted
        return add_cell_means(fitted, y, cells_of(self.cells[self.rows], *keys), self.groups)

    @cached_property
    def propensity(self) -> Floats:
        """The expected action, given the state and the step."""
        model = self._refined(self.regress(self.context, self.action.values))
        return self.counted(model.fitted, self.action.values)

    @cached_property
    def informed_propensity(self) -> Floats:
        """The expected action, given the history too."""
        residual = self.action.values - self.propensity
        last = np.nan_to_num(self.row_actions.values[self.rows - 1]) * (self.step > 0)[:, None]
        inputs = np.hstack([self.propensity, self.context, self.recalled(residual), last])
        fitted = self._refined(self.regress(inputs, residual, focus=last.shape[1])).fitted
        return self.propensity + self.counted(fitted, residual, last)

    @cached_property
    def free_actions(self) -> Ints:
        """The action columns that are taken often enough to have an effect measured."""
        variance = self.action.values.var(axis=0)
        free = np.flatnonzero(variance * len(self.groups) > MIN_TAKEN / 2)
        unforeseen = (self.action.values - self.informed_propensity).var(axis=0)
        if not len(free) or (unforeseen < 0.002 * variance)[free].any():
            raise CannotTellError(
                "An action hardly varies once the state and the history are known, so its effect "
                "cannot be measured.",
                "See the overlap check. Only a log with some exploration can answer this.",
            )
        return free

    @cached_property
    def smooth_dynamics(self) -> Regression:
        """The outcome, given the state, the step and the action, before any network."""
        inputs = np.hstack([self.context, self.action.values])
        return self.regress(inputs, self.outcome.values, focus=len(self.action.names))

    @cached_property
    def dynamics(self) -> Regression:
        """The outcome, given the state, the step and the action."""
        return self._refined(self.smooth_dynamics)

    def residual(self, model: Regression) -> Floats:
        """The outcome less a model's prediction, in standard deviations given the state."""
        outcome = self.outcome.values
        return (outcome - self.counted(model.fitted, outcome, self.action.values)) / self._scale

    @cached_property
    def _scale(self) -> Floats:
        """Each outcome's standard deviation given the state, but a tenth of its own at least."""
        outcome = self.outcome.values
        fitted = Regression(self.context, outcome, self.groups).fitted
        residual = outcome - self.counted(fitted, outcome)
        variance = ratio(np.nansum(residual**2, axis=0), np.isfinite(residual).sum(axis=0))
        # The indicators of one column share its scale, so that a rare label does not loom large.
        names = np.unique(self.outcome.names, return_inverse=True)[1]
        return np.asarray(np.sqrt(np.bincount(names, variance)[names]).clip(0.1), np.float32)

    def blame(self, scores: Floats | Bools, columns: tuple[str, ...] = ()) -> Where:
        """The steps and the episodes whose decisions have the highest total score."""

        def worst(labels: Ints) -> list[int]:
            totals = np.bincount(labels, np.nan_to_num(scores))
            return [int(i) for i in np.argsort(-totals, kind="stable")[:5] if totals[i] > 0]

        episodes = map(self.data.label, worst(self.data.episode[self.rows]))
        return Where(tuple(worst(self.step)), tuple(dict.fromkeys(columns)), tuple(episodes))

    def periods(self, most: int) -> tuple[Ints, list[str]]:
        """Runs of steps with similar numbers of decisions: each decision's run, and their names."""
        cuts = np.quantile(self.step, np.arange(most) / most, method="lower")
        starts = np.unique(self.step if self.step.max() < most else cuts)
        ends = np.append(starts[1:] - 1, self.step.max())
        names = [f"{a}" if a == b else f"{a}–{b}" for a, b in zip(starts, ends, strict=True)]
        return np.searchsorted(starts, self.step, side="right") - 1, names

    def by_step(self, title: str, top: Floats | Bools, bottom: Floats | None = None) -> Chart:
        """A chart of the mean of `top`, or of its share of `bottom`, over the steps."""
        period, names = self.periods(10)
        whole = np.ones(len(top)) if bottom is None else bottom
        heights = ratio(*(sums(period, np.nan_to_num(x), len(names)) for x in (top, whole)))
        return Chart(f"{title}, by step", dict(zip(names, heights.tolist(), strict=True)))

    def require_target(self) -> None:
        """Give up unless the episodes have something to reach."""
        if self.goal.targets(self.data) is None:
            raise CannotTellError(
                "No target was given.",
                "Name the desired goal with --target.",
                Status.NOT_APPLICABLE,
            )


def strongest(sizes: Floats, names: Sequence[str], most: int = 8) -> dict[str, float]:
    """The largest absolute size under each name, largest first."""
    ranked: dict[str, float] = {}
    for index in np.argsort(-np.abs(sizes), kind="stable"):
        ranked.setdefault(names[index], float(abs(sizes[index])))
    return dict(list(ranked.items())[:most])
