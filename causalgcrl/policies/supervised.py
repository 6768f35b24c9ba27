"""Goal-conditioned supervised learning, and the same with its biases repaired."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.goal import Goal, returns
from causalgcrl.data.propensities import SMALLEST_PROPENSITY, taken_propensity
from causalgcrl.data.relabelling import Relabelled, relabel
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.features.encoder import Encoder
from causalgcrl.learners.catalog import fit_learner
from causalgcrl.policies.censoring import uncensored
from causalgcrl.policies.counts import HindsightCounts, noise_share
from causalgcrl.policies.staged import MAX_LEVELS, Situations, StagedPolicy, sampling_weights
from causalgcrl.policies.tried import Tried

MAX_PRODUCTS = 32
MIN_SUCCESSES = 10
"""With fewer successes for each action, a stage extrapolates from the nearest misses instead."""


@dataclass(eq=False, kw_only=True)
class GCRLSL(StagedPolicy):
    """Takes the action that the log makes likeliest given the state and the goal (equation 13).

    Its scores are P(a | s, g), fitted to hindsight goals at the rows where there was a choice.
    An episode that was cut short draws its goals from the most similar one that went on.
    `step`, `history` and `divide` each switch on one of the repairs that `Debiased` makes.

    Parameters
    ----------
    learner : str or estimator
        A name in `causalgcrl.learners.LEARNERS`, or any scikit-learn classifier. `auto` counts
        where states and goals recur, and is elsewhere a GLM with products of state and goal.
    relabel : {"final", "future", "episode", "random", "return"}
        How goals are drawn. Under `return`, a goal is the return still to come; without one or
        a target, it is the highest that the log shows from each step.
    target : sequence or str, optional
        The goal that `act` takes by default. All that counts as reaching it is pooled.
    tolerance, radius : float, optional
        How near counts, as in `Goal.of`.
    step, history : bool
        Whether the learner sees the step, and a summary of the episode so far.
    divide : bool
        Whether to divide out the behaviour policy.
    propensities : bool
        If so, whether to use the logged propensities where there are any.
    support : float
        If so, leave out actions whose chance is under this share of the likeliest one's.
    sampled : bool
        Whether to draw each action in proportion to its score, and not take the highest.
    copies : int
        How many goals to draw for each row.
    stages : int
        The most runs of steps that get a model of their own. A small log gets fewer.
    actions : array-like, optional
        The actions to choose among, one a row. By default the log's.
    seed : int
        Seeds the goals, the learner and sampled actions.
    """

    copies: int = 1
    step: bool = False
    divide: bool = False
    propensities: bool = True
    support: float = 0.02
    sampled: bool = False
    caution_: float = field(default=0.0, init=False, repr=False)
    tried_: Tried | None = field(default=None, init=False, repr=False)

    lowest = 0.0

    def _fit(self, data: Trajectories) -> None:
        goal = self._aim(data)
        counted = [data.states] if self.relabel == "return" else [data.states, data.achieved]
        counts = self._countable(*counted)
        self.tried_ = None
        if counts and self.divide:
            self.tried_ = Tried(data, self.schema_, returns=self.relabel == "return")
        data = uncensored(data, goal, self.seed)
        codes = self.schema_.action_codes(data.actions)
        chosen = data.decisions[codes[data.decisions] >= 0]
        self.rng_ = np.random.default_rng(self.seed)
        drawn = relabel(data, self.relabel, rows=chosen, copies=self.copies, seed=self.rng_)
        if not len(drawn.rows):
            raise InputError(
                f"{data.source} has no chosen action with a {self.relabel!r} goal to learn from. "
                "Check the action, goal and eligible columns, and that outcomes were logged."
            )
        seen = self._read(data, counts, step=self.step)
        inverse = self._inverse_propensities(data, chosen)
        self.table_: HindsightCounts | None = None
        if counts:
            sees = {"step": self.step, "history": self.history}
            self.table_ = HindsightCounts(data, self.schema_, goal, seen, drawn, inverse, **sees)
        else:
            self._fit_classifiers(data, goal, seen.features, drawn, inverse)

    def _inverse_propensities(self, data: Trajectories, chosen: Ints) -> Floats | None:
        """Each row's 1 / p, if it divides by those. The odd row that lacks p gets the median."""
        logged = taken_propensity(data) if self.divide and self.propensities else None
        if logged is None or np.isnan(logged[chosen]).mean() > 0.01:
            return None
        filled = np.where(np.isnan(logged), np.nanmedian(logged), logged)
        return np.asarray(1 / np.maximum(filled, SMALLEST_PROPENSITY))

    def _fit_classifiers(
        self,
        data: Trajectories,
        goal: Goal,
        features: Floats,
        drawn: Relabelled,
        inverse: Floats | None,
    ) -> None:
        rows, step = drawn.rows, data.step[drawn.rows]
        codes, weight = self.schema_.action_codes(data.actions[rows]), sampling_weights(data, rows)
        if self.relabel == "return":
            self.best_ = np.full(step.max() + 1, drawn.goals.min())
            np.maximum.at(self.best_, step, drawn.goals[:, 0])
        goals, met = self._asked(data, goal, drawn)
        self.goal_encoder_ = Encoder(goals, goal.names, data.categories, MAX_LEVELS)
        self.hindsight_, self.behavior_, self.balance_, self.pooled_ = [], [], [], []
        imbalance, freedom, relevance, goal_freedom = 0.0, 0, 0.0, 0
        for part in self._divide(step, codes, features.shape[1] + self.goal_encoder_.width):
            own, taken = features[rows[part]], (codes[part], data.episode[rows[part]])
            share = None if weight is None else weight[part]
            if self.divide:
                self.behavior_.append(ActionModel(self, own, *taken, share))
            if inverse is not None:
                fitted = self.behavior_[-1].chance(own, codes[part])
                share = fitted * inverse[rows[part]] * (1 if share is None else share)
                share /= share.mean()
                self.balance_.append(balance := ActionModel(self, own, *taken, share))
                gains = np.log(balance.chance(own, codes[part]) / fitted)
                imbalance += _likelihood_ratio(gains, share) / self.copies
                freedom += (own.shape[1] + 1) * (len(balance.shown) - 1)
            self.pooled_.append(bool(met[part].sum() >= MIN_SUCCESSES * len(self._table)))
            inputs = self._with_goals(own, goals[part], met[part] if self.pooled_[-1] else None)
            self.hindsight_.append(ActionModel(self, inputs, *taken, share))
            if self.divide and self.learner == "auto":
                blind = (self.balance_ or self.behavior_)[-1].chance(own, codes[part])
                gains = np.log(self.hindsight_[-1].chance(inputs, codes[part]) / blind)
                relevance += _likelihood_ratio(gains, share) / self.copies
                goal_freedom += (inputs.shape[1] - own.shape[1]) * (len(self._table) - 1)
        self.noise_ = noise_share(imbalance, freedom)
        doubt = noise_share(relevance, goal_freedom)
        self.caution_ = (min(doubt, self.noise_) if self.balance_ else doubt) ** 2

    def _asked(self, data: Trajectories, goal: Goal, drawn: Relabelled) -> tuple[Floats, Bools]:
        """For each outcome, a goal that it counts as reaching, and whether that is the target.

        So a classifier that is given a goal conditions on the whole region around it.
        """
        goals, (count, width) = drawn.goals, drawn.goals.shape
        if goal.target is not None:
            asked = goal.target[None]
            if self.relabel == "return":
                asked = asked - (returns(data)[data.episode[drawn.rows], None] - goals)
            met = goal.reached(goals, asked)
            return np.where(met[:, None], asked, goals), met
        if goal.tolerance is not None and (self.tolerance or self.radius):
            # The first coordinates of a point on a larger sphere are uniform in the ball.
            sphere = self.rng_.normal(size=(count, width + 2))
            ball = sphere[:, :width] / np.linalg.norm(sphere, axis=1, keepdims=True)
            numeric = [name not in data.categories for name in goal.names]
            goals = goals + ball * np.sqrt(width) * goal.tolerance * numeric
        return goals, np.zeros(count, dtype=bool)

    def _with_goals(self, features: Floats, goals: Floats, met: Bools | None) -> Floats:
        """For the default learner, products with the state let an action's effect depend on it."""
        assert self.features_ is not None
        goals, states = self.goal_encoder_(goals), features[:, : self.features_.states.width]
        if met is not None:
            goals = np.column_stack([goals, met])
        if self.learner != "auto" or states.shape[1] * goals.shape[1] > MAX_PRODUCTS:
            return np.hstack([features, goals])
        products = (states[:, :, None] * goals[:, None]).reshape(len(goals), -1)
        return np.hstack([features, goals, products])

    def _goals(self, goal: ArrayLike | None, n: int) -> Floats | None:
        goals = super()._goals(goal, n)
        return self.schema_.goals(None, n) if goals is None and self.relabel != "return" else goals

    def _scores(self, seen: Situations, goals: Floats | None) -> Floats:
        if self.table_ is not None:
            scores = self.table_.scores(seen, goals, self.support if self.divide else None)
            if self.tried_ is None:
                return scores
            useful = self.tried_.among(seen.states)
            return np.where((scores * useful).any(axis=1, keepdims=True), scores, 1e-12) * useful
        assert self.goal_ is not None
        if goals is None:
            goals = self.best_[np.minimum(seen.step, len(self.best_) - 1), None]
        met = np.ones(len(goals), dtype=bool)
        if self.goal_.target is not None and self.relabel != "return":
            met = self.goal_.reached(goals)
            goals = np.where(met[:, None], self.goal_.target, goals)
        scores, stage = np.empty((len(goals), len(self._table))), self._stage(seen.step)
        for k in np.unique(stage):
            here = stage == k
            scores[here] = self._stage_scores(k, seen.features[here], goals[here], met[here])
        return scores

    def _stage_scores(self, stage: int, features: Floats, goals: Floats, met: Bools) -> Floats:
        inputs = self._with_goals(features, goals, met if self.pooled_[stage] else None)
        hindsight = self.hindsight_[stage](inputs)
        if not self.divide:
            return hindsight
        model = self.behavior_[stage]
        propensity = model(features)
        shown = propensity >= self.support * propensity.max(axis=1, keepdims=True)
        # The small term leaves the shown actions ahead where all have no chance of the goal.
        scores = hindsight + 1e-12 * propensity
        divisor = propensity + model.floor
        if self.balance_:
            divisor *= ((self.balance_[stage](features) + model.floor) / divisor) ** self.noise_
        return np.where(shown, scores / divisor ** (1 - self.caution_), 0)

    def _choose(self, scores: Floats) -> Ints:
        if not self.sampled:
            return super()._choose(scores)
        cumulative = (scores / scores.max(axis=1, keepdims=True)).cumsum(axis=1)
        drawn = self.rng_.random((len(scores), 1)) * cumulative[:, -1:]
        return np.asarray((cumulative <= drawn).sum(axis=1))


@dataclass(eq=False, kw_only=True)
class Debiased(GCRLSL):
    """Takes the action that makes the goal likeliest (equation 11), by supervised learning alone.

    By Bayes' rule, P(g | h, a) is proportional to P(a | h, g) / P(a | h), where h is the step and
    the history. Two classifiers give that ratio. It is the action's effect on the goal as long as
    h holds all that drove the behaviour policy, and no episodes were dropped for their outcome.

    A ratio is noisy where its denominator is small. So the denominator gains 1 / rows, which
    settles near ties for the commoner action and fades as the log grows; `support` sets a floor.
    Where the goal tells little about any one action, as in long episodes, the ratio is mostly
    noise. The default learner then divides out only part of the denominator.

    Where the log has propensities, each row is also weighted by its fitted chance over its logged
    one: the stabilised weights of Robins, Hernán and Brumback (2000). The ratio then holds whatever
    drove the behaviour policy, and in a log of successes alone. Only selection and noise make the
    weighted actions depart from the fitted chances; the James-Stein rule divides out the noise.

    Parameters
    ----------
    learner : str or estimator
        As in `GCRLSL`.
    **settings
        Those of `GCRLSL`, with `step`, `history` and `divide` on.
    """

    step: bool = True
    history: bool = True
    divide: bool = True


def _likelihood_ratio(gains: Floats, weight: Floats | None) -> float:
    """The chi-squared statistic of rows' gains in log likelihood, over Kish's design effect."""
    if weight is None:
        return 2 * float(gains.sum())
    return 2 * float(weight @ gains / np.mean(weight**2) * weight.mean())


class ActionModel:
    """A classifier's probabilities, spread over the policy's whole table of actions."""

    def __init__(
        self, policy: GCRLSL, features: Floats, codes: Ints, groups: Ints, weight: Floats | None
    ) -> None:
        self.floor, self.width = 1 / len(codes), len(policy.actions_)
        self.shown = np.flatnonzero(np.bincount(codes, weight))
        self.model: Any = None
        if len(self.shown) > 1:
            labels = np.searchsorted(self.shown, codes)
            learner = "glm" if policy.learner == "auto" else policy.learner
            rows = features, labels, groups
            self.model = fit_learner(learner, "Classifier", *rows, policy.seed, weight)

    def __call__(self, features: Floats) -> Floats:
        chances = np.zeros((len(features), self.width))
        chances[:, self.shown] = 1 if self.model is None else self.model.predict_proba(features)
        return chances

    def chance(self, features: Floats, codes: Ints) -> Floats:
        """The probability of each row's own action, which is never quite 0."""
        return self(features)[np.arange(len(codes)), codes] + self.floor
