"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), backwards over a finite horizon."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal, returns
from causalgcrl.data.labels import with_labels
from causalgcrl.data.relabelling import expected_goals
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.states import StateIndex
from causalgcrl.learners.catalog import fit_learner
from causalgcrl.models.followup import followed, steps
from causalgcrl.models.preparing import deconfounding
from causalgcrl.policies.backups import Backups, DuelingValues, Stage, counted_values
from causalgcrl.policies.staged import MAX_ENTRIES, Situations, StagedPolicy, sampling_weights

MAX_RETURNS = 128
"""A table tells at most this many returns still to come apart."""


@dataclass(eq=False, kw_only=True)
class FQI(StagedPolicy):
    """Takes the action with the best chance of success or, without a goal, the highest return.

    Its scores are Q values; -inf marks an action that is ruled out, or that the stage barely shows.
    Where there was no choice, a state is worth its logged action's value. An episode that was cut
    short is worth its last state's value.

    Parameters
    ----------
    learner : str or estimator
        A name in `causalgcrl.learners.LEARNERS`, or any scikit-learn regressor, for each stage and
        action. `auto` is a table where states recur. Elsewhere it is boosting, unless the horizon
        is longer than `sweeps` and early endings alone decide the return. Then small networks
        make one step of improvement on the behaviour policy.
    relabel : {"final", "future", "episode", "random", "return"}
        What success is: ending at the goal under `final`, earning it under `return`, and otherwise
        reaching it after any step.
    target : sequence or str, optional
        The goal. By default each episode's logged goal, and otherwise the highest mean return.
    tolerance, radius : float, optional
        How near counts, as in `Goal.of`.
    horizon : int, optional
        The steps allowed; by default the longest episode's.
    step, history : bool
        Whether the learner sees the step, and a summary of the episode so far.
    discount : float
        What a reward one step later is worth.
    sweeps : int
        The most regressions for an action in a stage. One of k steps needs k.
    propensities : bool
        Whether to weight steps by the logged propensities, which undoes a confounder that they
        reveal.
    stages : int
        The most runs of steps that get a model of their own. A small log gets fewer.
    actions : array-like, optional
        The actions to choose among, one a row. By default the log's.
    seed : int
        Seeds the learner.
    """

    horizon: int | None = None
    discount: float = 1.0
    sweeps: int = 30
    propensities: bool = True

    lowest = -np.inf
    levels_: Floats | None = field(default=None, init=False, repr=False)
    dueling_: DuelingValues | None = field(default=None, init=False, repr=False)

    def _fit(self, data: Trajectories) -> None:
        goal = self._aim(data)
        if goal.kind == "any":
            raise InputError(
                f"{data.source} has no rewards, and FQI needs those or a goal. "
                "Name their column, or give a target."
            )
        data, horizon = followed(data, self.horizon)
        rng = np.random.default_rng(self.seed)
        backups = self._backups(data, goal, horizon, rng)
        rows = np.flatnonzero(backups.known & (backups.codes >= 0))
        if not len(rows):
            raise InputError(f"{data.source} has no step with an action, a reward and an outcome.")
        self.levels_, self.dueling_ = None, None
        self.models_: list[dict[int, Any]] = []
        race = self.learner == "auto" and horizon > self.sweeps and _race(data, backups, horizon)
        # On a route the step goes with the distance covered, and would hide what progress is worth.
        inputs = self._learn_inputs(data, goal, step=self.step and not race)
        if race and self.index_ is None:
            self.dueling_ = DuelingValues(data, backups, inputs, rng)
            return
        width = inputs.shape[1] if self.index_ is None else len(self.index_)
        parts = self._divide(data.step[rows], backups.codes[rows], width)
        stage = self._stage(data.step)
        stages: list[Stage] = []
        for k, part in enumerate(parts):
            length = int(np.ptp(data.step[(stage == k) & steps(data)])) + 1
            stages.append((np.flatnonzero(stage == k), rows[part], length))
        if self.index_ is None:
            self._iterate(data, backups, inputs, stages)
        else:
            self._count(data, backups, inputs[:, 0].astype(int), stages)

    def _backups(self, data: Trajectories, goal: Goal, horizon: int, rng: Rng) -> Backups:
        rewards, ends = _rewards(data, goal, horizon)
        codes, ones = self.schema_.action_codes(data.actions), np.ones(len(data))
        known = np.isfinite(rewards) & (ends | data.linked)
        waited = known & ~data.acted & steps(data)
        chosen = np.True_ if data.eligible is None else data.eligible
        sampling = sampling_weights(data, np.arange(len(data)))
        balancing = deconfounding(data, rng) if self.propensities else ones
        return Backups(
            rewards=rewards,
            ends=ends,
            known=waited | (known & (codes >= 0)),
            codes=codes,
            forced=waited | ((codes >= 0) & ~chosen),
            allowed=self.support_.allowed_in(data),
            sampling=ones if sampling is None else sampling,
            deconfounding=balancing / balancing.mean(),
            discount=self.discount,
        )

    def _iterate(
        self, data: Trajectories, backups: Backups, inputs: Floats, stages: list[Stage]
    ) -> None:
        """Fit a regressor for each action, from the last stage back."""
        learner = "boosting" if self.learner == "auto" else self.learner
        codes, weights = backups.codes, backups.weights
        weighted, needed = np.ptp(weights) > 0, np.roll(data.linked & ~backups.ends, 1)
        values = np.zeros(len(data) + 1)
        self.models_ = [{} for _ in stages]
        for k, (rows, train, length) in reversed(list(enumerate(stages))):
            here = rows[needed[rows]]
            for _ in range(min(length, self.sweeps)):
                targets = backups.rewards + self.discount * np.where(backups.ends, 0, values[1:])
                for code in np.unique(codes[train]).tolist():
                    took = train[codes[train] == code]
                    given = inputs[took], targets[took], data.episode[took], self.seed
                    share = weights[took] if weighted else None
                    self.models_[k][code] = fit_learner(learner, "Regressor", *given, share)
                if not len(here):
                    break
                q = self._stage_scores(k, inputs[here])
                best = np.where(backups.allowed[here], q, -np.inf).max(axis=1)
                logged = np.where(codes[here] < 0, targets[here], q[range(len(q)), codes[here]])
                value = np.where(backups.forced[here] & np.isfinite(logged), logged, best)
                values[here] = np.where(np.isfinite(value), value, targets[train].min())

    def _count(
        self, data: Trajectories, backups: Backups, state: Ints, stages: list[Stage]
    ) -> None:
        """Fill a table for each stage. It counts the steps without a choice too, however few."""
        if self.levels_ is not None:
            assert data.rewards is not None
            backups = replace(backups, rewards=np.nan_to_num(data.rewards, posinf=0, neginf=0))
        forced = backups.known & backups.forced
        stages = [(rows, np.union1d(train, rows[forced[rows]]), n) for rows, train, n in stages]
        for q in counted_values(backups, state, stages, self.levels_):
            shown = np.flatnonzero(np.isfinite(q[0, :, 0])).tolist()
            self.models_.append({code: StateMeans(q[:, code]) for code in shown})

    def _learn_inputs(self, data: Trajectories, goal: Goal, *, step: bool) -> Floats:
        """Decide what the regressors see, and give it for every row."""
        goals = goal.targets(data) if self._varies else None
        earning = goal.strategy == "return"
        if goals is not None and earning:
            goals = goals - (returns(data)[data.episode, None] - expected_goals(data, "return"))
        elif goals is not None:
            goals = carried(goals, data.episode)
        whole = data.states
        if goals is not None and not earning:
            whole = np.hstack([whole, goals.round(9)])
        counts = not self.history and self._countable(whole)
        self.index_ = StateIndex(whole) if counts else None
        if goals is not None and self.index_ is None:
            self.goal_encoder_ = Encoder(goals, goal.names, with_labels(data).categories)
        elif goals is not None and self.index_ is not None and earning:
            assert data.rewards is not None
            outcomes = min(len(data), len(self.index_) * len(np.unique(data.rewards)))
            size = max(outcomes, self.stages * len(self.index_) * len(self._table))
            most = np.clip(MAX_ENTRIES // size, 2, MAX_RETURNS)
            self.levels_ = _levels(goals[steps(data)], int(most))
        return self._inputs(self._read(data, counts, step=step), goals)

    def _inputs(self, seen: Situations, goals: Floats | None) -> Floats:
        """A place in the table, or else features, the goal and how far off it is."""
        if self.index_ is not None and self.levels_ is not None:
            assert goals is not None
            level = np.searchsorted(self.levels_[:-1], goals[:, 0].round(9))
            return np.column_stack([self.index_(seen.states), level]).astype(float)
        if self.index_ is not None:
            whole = seen.states if goals is None else np.hstack([seen.states, goals.round(9)])
            return self.index_(whole)[:, None].astype(float)
        if goals is None:
            return seen.features
        assert self.goal_ is not None
        blocks, names = [seen.features, self.goal_encoder_(goals)], self.schema_.state_names
        if set(self.goal_.names) <= set(names):
            now = seen.states[:, [names.index(name) for name in self.goal_.names]]
            blocks.append(blocks[1] - self.goal_encoder_(now))
        return np.hstack(blocks)

    @property
    def _varies(self) -> bool:
        """Whether the goal differs between rows, so that it is an input."""
        goal = self.goal_
        assert goal is not None
        return goal.kind == "logged" or (goal.kind == "target" and goal.strategy == "return")

    def _goals(self, goal: ArrayLike | None, n: int) -> Floats | None:
        assert self.goal_ is not None
        if self.goal_.kind == "mean_return":
            return None
        goals = super()._goals(goal, n)
        if not self._varies and goals is not None and not self.goal_.reached(goals).all():
            raise InputError(
                f"This FQI was fitted for {self.goal_.text}. Fit another for a different goal."
            )
        return goals

    def _scores(self, seen: Situations, goals: Floats | None) -> Floats:
        inputs = self._inputs(seen, goals if self._varies else None)
        if self.dueling_ is not None:
            return self.dueling_(inputs)
        scores, stage = np.empty((len(inputs), len(self._table))), self._stage(seen.step)
        for k in np.unique(stage):
            scores[stage == k] = self._stage_scores(k, inputs[stage == k])
        return scores

    def _stage_scores(self, stage: int, inputs: Floats) -> Floats:
        q = np.full((len(inputs), len(self._table)), -np.inf)
        for code, model in self.models_[stage].items():
            q[:, code] = model.predict(inputs)
        return q


@dataclass(eq=False)
class StateMeans:
    """One action's value in each state, and at each level of the return still to come."""

    means: Floats

    def predict(self, inputs: Floats) -> Floats:
        return np.asarray(self.means[tuple(inputs.astype(int).T)]).ravel()


def _race(data: Trajectories, backups: Backups, horizon: int) -> bool:
    """Whether all steps pay alike, so that early endings decide the return, and not the last."""
    rewards, ends = backups.rewards[backups.known], backups.ends[backups.known]
    early = ends & (data.step[backups.known] + 1 < horizon)
    unusual = rewards != rewards[ends.argmin()]
    return bool(early.any() and ends[unusual].all() and 2 * early[unusual].sum() >= unusual.sum())


def _levels(to_come: Floats, most: int) -> Floats:
    """The distinct returns still to come or, if those are too many, some of their quantiles."""
    if len(levels := np.unique(to_come.round(9))) <= most:
        return levels
    return np.unique(np.quantile(to_come.round(9), np.linspace(0, 1, most), method="lower"))


def _rewards(data: Trajectories, goal: Goal, horizon: int) -> tuple[Floats, Bools]:
    """Each row's reward towards the goal, or NaN if unknown, and whether nothing later counts."""
    assert data.terminal is not None
    ends = data.terminal | (data.step + 1 >= horizon)
    if goal.kind == "mean_return":
        assert data.rewards is not None
        return np.where(data.acted, data.rewards, np.nan_to_num(data.rewards)), ends
    if goal.strategy == "return":
        return (ends & goal.successes(data)[data.episode]).astype(float), ends
    targets, following = goal.targets(data), np.roll(data.achieved, -1, axis=0)
    assert targets is not None
    observed = data.linked & np.isfinite(following + targets).all(axis=1)
    hit = observed & goal.reached(following, targets)
    if goal.strategy != "final":
        ends = ends | hit
    return np.where(ends & ~observed & ~data.terminal, np.nan, ends & hit), ends
