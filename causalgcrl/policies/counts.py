"""GCRL-SL and its repair by counting, for logs whose states and goals recur."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from causalgcrl.arrays import Floats, Ints, Numbers
from causalgcrl.data.goal import Goal
from causalgcrl.data.relabelling import Relabelled, expected_goals, relabel
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.states import StateIndex
from causalgcrl.policies.staged import FEWEST, MAX_ENTRIES, Situations, sampling_weights

PHASES = 4
CAUTION = 0.5
"""How many of a state's relative standard errors are added to P(a | s) before dividing by it."""
EVIDENCE = 3.0
"""By how many standard errors the log must show that a context matters."""
NEARLY_ALL = 1 - 1e-6
"""How much is taken from estimates that are all noise. The rest breaks ties."""
DRAWS = 2_000_000
RETURNS = 256
"""Returns with more distinct values than this are pooled by quantile."""


class Tally:
    """For groups of rows, the sums that give any goal's hits and their variance by episode.

    With n the weight of an episode's rows in a group and h that of those with a given outcome,
    they are the sums over episodes of n, n², h, h n and h².
    """

    def __init__(
        self, group: Ints, episode: Ints, outcome: Ints, weight: Floats, shape: tuple[int, int]
    ) -> None:
        meeting, keys = pd.factorize(episode * shape[0] + group)
        size, owner = np.bincount(meeting, weight), keys % shape[0]
        self.size = np.bincount(owner, size, shape[0])
        self.size_squared = np.bincount(owner, size**2, shape[0])
        own = csr_array((weight, (meeting, outcome)), (len(keys), shape[1])).tocoo()
        terms = own.data, own.data * size[own.row], own.data**2
        self.sums, self.products, self.squares = (
            csr_array((term, (owner[own.row], own.col)), shape) for term in terms
        )

    def residuals(self, hit: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """Each group's sum of hits less `mean`, and the sum over episodes of its square."""
        squares = self.squares @ hit**2 - 2 * mean * (self.products @ hit)
        squares = np.maximum(squares + mean**2 * self.size_squared, 0)
        return self.sums @ hit - mean * self.size, squares


class HindsightCounts:
    """For any goal, how often each state and action led to it. It holds sums, and no rows.

    A state's contexts are the quarter of the log's steps that it falls in, and the last action.

    Parameters
    ----------
    data : Trajectories
        The log.
    schema : Schema
        Its table of actions.
    goal : Goal
        Which outcomes count as reaching a goal.
    seen : Situations
        Every row of the log.
    drawn : Relabelled
        The rows to count, with their outcomes.
    inverse : ndarray or None
        Each row's inverse propensity, if those are to be used.
    step, history : bool
        Whether to use each context.
    """

    def __init__(
        self,
        data: Trajectories,
        schema: Schema,
        goal: Goal,
        seen: Situations,
        drawn: Relabelled,
        inverse: Floats | None,
        *,
        step: bool,
        history: bool,
    ) -> None:
        assert schema.action_table is not None
        rows, outcome, weight, self.outcomes = _outcomes(data, goal, drawn)
        distinct = np.unique(drawn.rows)
        self.goal, self.actions, self.history = goal, len(schema.action_table), history
        self.states = StateIndex(data.states[distinct])
        quarters = np.quantile(data.step[distinct], np.arange(1, PHASES) / PHASES)
        self.phases = quarters if step else None
        cells, codes = [c[rows] for c in self._cells(seen)], schema.action_codes(data.actions)[rows]
        pairs = [cell * self.actions + codes for cell in cells]
        size = len(self.states) * self.actions

        if (sampling := sampling_weights(data, rows)) is not None:
            weight = weight * sampling
        self.visits: Numbers = np.bincount(pairs[0], weight, size).reshape(-1, self.actions)
        self.expected: Numbers = self.visits
        if inverse is not None:
            weight = weight * inverse[rows]
            propensity = self.visits.ravel() / _positive(np.bincount(pairs[0], weight, size))
            weight *= propensity[pairs[0]]
            self.expected = _unselected(self.visits, propensity.reshape(self.visits.shape))
        # In a state that the log never showed, only the actions' overall shares are known.
        self.visits[-1] = self.visits.sum(axis=0)

        def tally(group: Ints, count: int) -> Tally:
            return Tally(group, data.episode[rows], outcome, weight, (count, len(self.outcomes)))

        widths = [1] + [PHASES] * step + [self.actions + 1] * history
        self.by_state = tally(cells[0], len(self.states))
        self.by_pair = [tally(pair, size * k) for pair, k in zip(pairs, widths, strict=True)]

    def scores(self, seen: Situations, goals: Floats | None, support: float | None) -> Floats:
        """P(a | s, g) or, given a `support`, a cautious P(g | s, a). The commoner action wins ties.

        Parameters
        ----------
        seen : Situations
            Where to score.
        goals : ndarray or None
            A goal for each, or None for the highest return.
        support : float, optional
            Leave out actions that are taken under this share as often as the commonest.
        """
        cells = self._cells(seen)
        total = np.zeros((len(seen.step), self.actions))
        for here, goal in _by_goal(goals, len(total)):
            for table, cell in zip(self._tables(goal, support is not None), cells, strict=True):
                total[here] += table[cell[here]]
        visits = self.visits[cells[0]]
        most = _positive(visits.max(axis=1, keepdims=True))
        scores = total - np.minimum(total.min(axis=1, keepdims=True), 0) + 1e-12 * visits / most
        if support is None:
            return np.asarray(scores / _positive(scores.sum(axis=1, keepdims=True)))
        enough = np.maximum(support * most, np.minimum(FEWEST, most))
        return np.where(visits >= enough - 1e-6, scores, 0)

    @cached_property
    def _cache(self) -> dict[tuple[bytes, bool], list[Floats]]:
        return {}

    def _tables(self, goal: Floats | None, divide: bool) -> list[Floats]:
        """What the state, and each of its contexts, adds to each action's score."""
        if goal is None:
            hit = (self.outcomes[:, 0] - self.outcomes.min()) / (np.ptp(self.outcomes) or 1)
        else:
            if self.goal.strategy == "return":
                goal = np.minimum(goal, self.outcomes.max())
            hit = self.goal.reached(self.outcomes, goal).astype(float)
        if (key := (hit.tobytes(), divide)) not in self._cache:
            if len(self._cache) * len(self.by_pair[-1].size) > MAX_ENTRIES:
                self._cache.clear()
            self._cache[key] = self._chances(hit) if divide else self._counts(hit)
        return self._cache[key]

    def _counts(self, hit: Floats) -> list[Floats]:
        """The hits of each action. Those of the state alone decide where a context has none."""
        alone, *contexts = ((tally.sums @ hit).reshape(-1, self.actions) for tally in self.by_pair)
        return [alone, *(1e3 * context for context in contexts)]

    def _chances(self, hit: Floats) -> list[Floats]:
        """P(g | s) P(a | s, g) / (P(a | s) + λ), and what each context adds to it.

        λ is the relative error of P(g | s). So where few episodes reached the goal this ranks
        actions as GCRL-SL does, and as they grow many it becomes P(g | s, a).
        """
        totals = (self.by_pair[0].sums @ hit).reshape(-1, self.actions)
        hits, visits = totals.sum(axis=1), self.visits.sum(axis=1)
        variance = self.by_state.residuals(hit, hits / _positive(visits))[1]
        extra = CAUTION * np.sqrt(variance) / _positive(hits) * visits
        shrunken = _towards_behavior(totals, self.visits, self.by_state.sums @ hit**2)
        tables = [shrunken / np.maximum(self.expected + extra[:, None], 1)]
        means = (totals / _positive(self.visits))[:, None]
        for tally in self.by_pair[1:]:
            size = tally.size.reshape(len(means), -1, self.actions)
            excess = (tally.sums @ hit).reshape(size.shape) - means * size
            shift = excess.sum(axis=2, keepdims=True) / _positive(size.sum(axis=2, keepdims=True))
            effect = _shrunken_effects(tally, hit, (means + shift).ravel())
            tables.append(effect.reshape(-1, self.actions))
        return tables

    def _cells(self, seen: Situations) -> list[Ints]:
        """Each row's state, alone and in each context."""
        state = self.states(seen.states)
        cells = [state]
        if self.phases is not None:
            cells.append(state * PHASES + np.searchsorted(self.phases, seen.step))
        if self.history:
            cells.append(state * (self.actions + 1) + seen.last + 1)
        return cells


def noise_share(statistic: float, freedom: float) -> float:
    """The share of some estimates that is noise, by the positive-part James-Stein rule.

    It stops short of 1, so that where nothing else tells actions apart, those estimates do.

    Parameters
    ----------
    statistic, freedom : float
        The chi-squared statistic for their all being zero, and its degrees of freedom.
    """
    return min(freedom / max(statistic, 1e-12), 0.99)


def _unselected(visits: Numbers, propensity: Floats) -> Floats:
    """The visits that logged propensities imply had no episode been dropped, shrunk to `visits`."""
    implied = visits.sum(axis=1, keepdims=True) * propensity
    ample = implied >= FEWEST  # A rare action is here only because it happened to be taken.
    pearson = ((visits - implied) ** 2 / _positive(implied))[ample].sum()
    freedom = float((1 - propensity[ample]).clip(0).sum())
    clear = pearson > freedom + EVIDENCE * np.sqrt(2 * freedom)
    noise = noise_share(pearson, freedom) if clear else NEARLY_ALL
    return np.asarray(implied + noise * (visits - implied))


def _towards_behavior(totals: Floats, visits: Numbers, squares: Floats) -> Floats:
    """The hits of each state and action, denoised if commoner actions clearly do better.

    Over a long episode, some poor action is bound to have been lucky. This is the model of Fay and
    Herriot (1979): an action's effect, in its state's standard deviations, is shrunk towards a line
    in its propensity. `squares` holds each state's sum of squared hits.
    """
    size = _positive(visits.sum(axis=1, keepdims=True))
    mean, propensity = totals.sum(axis=1, keepdims=True) / size, visits / size
    spread = np.sqrt(np.maximum(squares[:, None] / size - mean**2, 0))
    weight = visits * (spread > 1e-6)
    effects = (totals / _positive(visits) - mean) / _positive(spread)
    centered = propensity - (propensity**2).sum(axis=1, keepdims=True)
    information = _positive((weight * centered**2).sum())
    slope = (weight * centered * effects).sum() / information
    if slope * np.sqrt(information) < EVIDENCE:
        return totals
    residuals = effects - slope * centered
    excess = (weight * residuals**2 - (weight > 0) * (1 - propensity)).sum()
    between = max(excess / (weight * (1 - propensity)).sum(), 0)
    effects -= residuals * np.minimum(1 / (1 + between * visits), NEARLY_ALL)
    return np.asarray(visits * np.maximum(mean + spread * effects, 0))


def _shrunken_effects(tally: Tally, hit: Floats, mean: Floats) -> Floats:
    """Empirical Bayes means of the groups' residuals: all 0 unless they clearly differ.

    The variance of their true means is the mean product of two residuals that share a group but
    not an episode.
    """
    sums, squares = tally.residuals(hit, mean)
    pairs = tally.size**2 - tally.size_squared
    noise = (squares**2 * pairs / _positive(tally.size**2)).sum()
    products = (sums**2 - squares).sum() - EVIDENCE * np.sqrt(2 * max(noise, 0))
    between = products / max(pairs.sum(), 1)
    if between <= 1e-15:
        return np.zeros(len(sums))
    return np.asarray(sums / (tally.size + squares.sum() / tally.size.sum() / between + 1))


def _outcomes(
    data: Trajectories, goal: Goal, drawn: Relabelled
) -> tuple[Ints, Ints, Floats, Floats]:
    """Rows, the number of a goal for each and its chance of being drawn, and the distinct goals.

    The chances are exact where that is affordable. Otherwise more goals are drawn.
    """
    rows = drawn.rows
    if goal.strategy == "return":
        number, levels = _return_levels(drawn.goals[:, 0].round(9))
        return rows, number, 1 / np.bincount(rows)[rows], levels
    number = StateIndex(data.achieved)(data.achieved)
    levels = data.achieved[np.unique(number, return_index=True)[1]]
    if goal.strategy != "final" and len(data) * len(levels) <= MAX_ENTRIES:
        rows, indicators = np.unique(rows), number[:, None] == np.arange(len(levels))
        chances = expected_goals(data, goal.strategy, indicators.astype(float))[rows]
        place, outcome = np.nonzero(chances)
        return rows[place], outcome, chances[place, outcome], levels
    if goal.strategy != "final":
        drawn = relabel(data, goal.strategy, rows=rows, copies=max(DRAWS // len(rows), 1))
    return drawn.rows, number[drawn.goal_rows], 1 / np.bincount(drawn.rows)[drawn.rows], levels


def _return_levels(earned: Floats) -> tuple[Ints, Floats]:
    levels = np.unique(earned)
    if len(levels) > RETURNS:
        levels = np.unique(np.quantile(earned, np.arange(RETURNS) / RETURNS, method="lower"))
    number = np.searchsorted(levels, earned, side="right") - 1
    means = levels + np.bincount(number, earned - levels[number]) / np.bincount(number)
    return number, means[:, None]


def _by_goal(goals: Floats | None, n: int) -> list[tuple[Ints, Floats | None]]:
    """The rows that share each goal."""
    if goals is None or (goals == goals[0]).all():
        return [(np.arange(n), None if goals is None else goals[0])]
    groups = pd.DataFrame(goals).groupby(list(range(goals.shape[1]))).indices.values()
    return [(here, goals[here[0]]) for here in groups]


def _positive(divisor: Numbers) -> Floats:
    return np.maximum(divisor, 1e-12)
