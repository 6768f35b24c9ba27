"""Fitted Q iteration (Ernst, Geurts and Wehenkel 2005), backwards over a finite horizon."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.goal import Goal, returns
from causalgcrl.data.relabelling import expected_goals
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.states import StateIndex
from causalgcrl.learners.catalog import fit_learner
from causalgcrl.models.followup import followed, steps
from causalgcrl.policies.staged import Situations, StagedPolicy, sampling_weights


@dataclass(eq=False, kw_only=True)
class FQI(StagedPolicy):
    """Takes the action with the best chance of success or, without a goal, the highest return.

    Its scores are Q values, from a regressor for each stage and action; -inf marks an action that
    is ruled out, or that the stage barely shows. Where there was no choice, a state is worth its
    logged action's value. An episode that was cut short is worth its last state's value.

    Parameters
    ----------
    learner : str or estimator
        A name in `causalgcrl.learners.LEARNERS`, or any scikit-learn regressor. `auto` is a table
        of means where states recur, and boosting elsewhere.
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
        The most Bellman backups in a stage. One of k steps needs k.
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

    lowest = -np.inf

    def _fit(self, data: Trajectories) -> None:
        goal = self._aim(data)
        if goal.kind == "any":
            raise InputError(
                f"{data.source} has no rewards, and FQI needs those or a goal. "
                "Name their column, or give a target."
            )
        data, horizon = followed(data, self.horizon)
        rewards, ends = _rewards(data, goal, horizon)
        codes = self.schema_.action_codes(data.actions)
        known = np.isfinite(rewards) & (ends | data.linked)
        rows = np.flatnonzero(known & (codes >= 0))
        if not len(rows):
            raise InputError(f"{data.source} has no step with an action, a reward and an outcome.")
        inputs = self._learn_inputs(data, goal)
        width = inputs.shape[1] if self.index_ is None else len(self.index_)
        parts = self._divide(data.step[rows], codes[rows], width)
        weight = sampling_weights(data, np.arange(len(data)))
        stage, allowed = self._stage(data.step), self.support_.allowed_in(data)
        forced = data.acted & ~(np.True_ if data.eligible is None else data.eligible)
        waited = known & ~data.acted & steps(data)
        needed = np.roll(data.linked & ~ends, 1)
        values = np.zeros(len(data) + 1)
        self.models_: list[dict[int, Any]] = [{} for _ in parts]
        for k in reversed(range(len(parts))):
            train, here = rows[parts[k]], np.flatnonzero((stage == k) & needed)
            length = np.ptp(data.step[(stage == k) & steps(data)]) + 1
            for _ in range(min(length, self.sweeps)):
                targets = rewards + self.discount * np.where(ends, 0, values[1:])
                self.models_[k] = self._regress(data, inputs, targets, codes, train, weight)
                if not len(here):
                    break
                q = self._stage_scores(k, inputs[here])
                best = np.where(allowed[here], q, -np.inf).max(axis=1)
                logged = q[np.arange(len(here)), codes[here]]
                value = np.where(forced[here] & np.isfinite(logged), logged, best)
                value = np.where(np.isfinite(value), value, targets[train].min())
                values[here] = np.where(waited[here], targets[here], value)

    def _learn_inputs(self, data: Trajectories, goal: Goal) -> Floats:
        """Decide what the regressors see, and give it for every row."""
        goals = goal.targets(data) if self._varies else None
        if goals is not None and goal.strategy == "return":
            goals = goals - (returns(data)[data.episode, None] - expected_goals(data, "return"))
        elif goals is not None:
            goals = carried(goals, data.episode)
        whole = data.states if goals is None else np.hstack([data.states, goals.round(9)])
        counts = not self.history and self._countable(whole)
        self.index_ = StateIndex(whole) if counts else None
        if goals is not None and not counts:
            self.goal_encoder_ = Encoder(goals, goal.names, data.categories)
        return self._inputs(self._read(data, counts), goals)

    def _inputs(self, seen: Situations, goals: Floats | None) -> Floats:
        """A number for each state and goal, or else features, the goal and how far off it is."""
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

    def _regress(
        self,
        data: Trajectories,
        inputs: Floats,
        targets: Floats,
        codes: Ints,
        rows: Ints,
        weight: Floats | None,
    ) -> dict[int, Any]:
        """A model of the targets for each action that the rows show."""
        learner, models = "boosting" if self.learner == "auto" else self.learner, {}
        for code in np.unique(codes[rows]).tolist():
            took = rows[codes[rows] == code]
            X, y, share = inputs[took], targets[took], None if weight is None else weight[took]
            if self.index_ is None:
                groups = data.episode[took]
                models[code] = fit_learner(learner, "Regressor", X, y, groups, self.seed, share)
            else:
                models[code] = StateMeans(X, y, share, len(self.index_), targets[rows].min())
        return models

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
        inputs, stage = self._inputs(seen, goals if self._varies else None), self._stage(seen.step)
        scores = np.empty((len(inputs), len(self._table)))
        for k in np.unique(stage):
            scores[stage == k] = self._stage_scores(k, inputs[stage == k])
        return scores

    def _stage_scores(self, stage: int, inputs: Floats) -> Floats:
        q = np.full((len(inputs), len(self._table)), -np.inf)
        for code, model in self.models_[stage].items():
            q[:, code] = model.predict(inputs)
        return q


class StateMeans:
    """The mean target in each state. One imagined row at the `worst` keeps luck from winning."""

    def __init__(
        self, inputs: Floats, targets: Floats, weight: Floats | None, states: int, worst: float
    ) -> None:
        state = inputs[:, 0].astype(int)
        totals = np.bincount(state, targets if weight is None else targets * weight, states)
        self.means = (totals + worst) / (np.bincount(state, weight, states) + 1)

    def predict(self, inputs: Floats) -> Floats:
        return np.asarray(self.means[inputs[:, 0].astype(int)])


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
