"""Weights that undo the dropping of episodes for their outcome.

In the whole population, any function of the history and the action, less its mean under the logged
propensities, has mean zero. Dropping failures breaks that, and the weight on the failures that
restores it gives back the population (Rotnitzky and Robins 1997).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.propensities import SMALLEST_PROPENSITY, taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.evaluation.measure import Measure
from causalgcrl.evaluation.nuisance import action_values, propensities
from causalgcrl.features.history import Features
from causalgcrl.models.preparing import deconfounding

EVIDENCE = 3.0
"""A score counts as off zero at this many standard errors; one of many, at one more."""
SLIGHT = 0.035
"""The least mean departure from the propensities, in a decision, that voids an estimate."""
MAX_ROWS = 100_000
NO_FAILURES = "The log has no failures."


@dataclass(frozen=True, slots=True, eq=False)
class Selection:
    """What is known of how a log's episodes were kept.

    Parameters
    ----------
    weights : ndarray
        Each episode's weight in the population.
    assumption : str
        What the weights take on trust.
    problem : str
        Why no weights recover the population, if none do.
    failed, moments : ndarray, optional
        If the weight on failures was solved for: which they are, and the terms set to sum to 0.
    """

    weights: Floats
    assumption: str
    problem: str = ""
    failed: Bools | None = None
    moments: Floats | None = None

    def of(self, episodes: Bools) -> Selection:
        """The same for some of the episodes."""
        arrays = {k: getattr(self, k) for k in ("weights", "failed", "moments")}
        return replace(self, **{k: v[episodes] for k, v in arrays.items() if v is not None})

    def adjusted(self, measure: Measure) -> Measure:
        """A measure whose influence includes that on the weight of the failures."""
        if self.failed is None or self.moments is None or not self.failed.any():
            return measure
        terms = self.weights * self.moments
        slope = measure.influence[:, self.failed].sum(axis=1, keepdims=True)
        return replace(
            measure, influence=measure.influence - slope * terms / terms[self.failed].sum()
        )


def find_selection(
    data: Trajectories,
    outcomes: Floats,
    binary: bool,
    population_success: float | None,
    groups: Ints,
    rng: Rng,
) -> Selection:
    """Test a log for selection where its propensities allow, and undo it where that is possible.

    `outcomes` are the episodes' successes if `binary`, and otherwise their returns.
    """
    known = np.ones(data.n_episodes) if data.weight is None else data.weight[data.bounds[:-1]]
    whole = "Episodes were kept " + (
        "whatever their outcome" if data.weight is None else "by weight"
    )
    failed, told = outcomes == 0, population_success is not None
    if population_success is not None and not (binary and 0 < population_success <= 1):
        raise InputError(
            f"The population's success is {population_success}. Give a share above 0 and at most "
            "1, with a target."
        )
    if binary and not failed.any() and population_success != 1:
        return Selection(known, "Only successes were kept, all alike.", NO_FAILURES)
    if told and (failed.all() or (population_success == 1 and failed.any())):
        raise InputError(f"{data.source} cannot come from a population with that success rate.")
    scores = _scores(data, outcomes, rng)
    found = Selection(known, whole + (" (untested)." if scores is None else " (tested)."))
    if population_success is not None and failed.any():
        found = _solved(known, failed, outcomes - population_success, "the rate given")
    elif scores is not None and binary:
        terms = known * scores[:, 0]
        opposed = terms[failed].sum() * terms[~failed].sum() < 0
        if opposed and abs(_z(terms, groups)) > _critical(EVIDENCE, groups):
            found = _solved(known, failed, scores[:, 0], "the logged propensities")
    if scores is not None and _contradicted(found, scores, groups, len(data.decisions)):
        return replace(found, problem=_UNEXPLAINED)
    return found


_UNEXPLAINED = (
    "The actions stray from their logged propensities, and dropping failures does not explain it. "
    "Episodes were selected in some other way, or the propensities are wrong."
)


def _solved(known: Floats, failed: Bools, moments: Floats, source: str) -> Selection:
    terms = known * moments
    factor = -terms[~failed].sum() / terms[failed].sum()
    assumption = (
        f"Episodes were kept for their success alone. By {source}, each logged failure stands for "
        f"{factor:.1f}."
    )
    return Selection(np.where(failed, factor, 1) * known, assumption, "", failed, moments)


def _contradicted(found: Selection, scores: Floats, groups: Ints, decisions: int) -> bool:
    """Whether the weighted scores are still off zero: a test of the weights' assumption."""
    for column in scores.T:
        mean = found.adjusted(Measure.mean_of(column, found.weights, column))
        large = abs(mean.value) * len(column) / decisions > SLIGHT
        if (
            large
            and abs(mean.value) > _critical(EVIDENCE + 1, groups) * mean.variance(groups) ** 0.5
        ):
            return True
    return False


def _scores(data: Trajectories, outcomes: Floats, rng: Rng) -> Floats | None:
    """For each episode, sums over its decisions that have mean zero in the population.

    The first scores each action by its fitted effect on the outcome, which is where selection
    shows most. The others score the commonest actions' indicators.
    """
    chance = None if data.action_table is None else taken_propensity(data)
    if chance is None or data.action_table is None:
        return None
    rows = np.flatnonzero(chance < 1)
    if len(rows) < max(40, np.isin(chance, 1).sum() / 50):
        return None
    rows = rows[data.episode[rows] <= data.episode[rows[:MAX_ROWS][-1]]]
    features, episode = Features(data, step=True, lags=1), data.episode[rows]
    inputs, taken = features.of_log(data, rows), features.action(data.actions[rows])
    logged = np.maximum(chance[rows, None], SMALLEST_PROPENSITY)
    if taken.shape[1] == 2:
        fitted = np.where(taken > 0, logged, 1 - logged)
    else:
        fitted = propensities(inputs, taken, episode, np.ones(len(rows)), rng)
    departures = fitted * (taken / logged - (fitted * taken).sum(axis=1, keepdims=True) / logged)
    weights = deconfounding(data, rng)[rows]
    values = action_values(inputs, taken, outcomes[episode], episode, weights, rng)
    best = (departures * values).sum(axis=1)
    common = np.argsort(-taken.sum(axis=0))[: min(taken.shape[1] - 1, 4)]
    columns = [0.5 * best / (best.std() or 1), *departures[:, common].T]
    return np.column_stack([np.bincount(episode, column, data.n_episodes) for column in columns])


def _critical(z: float, groups: Ints) -> float:
    """The value of Student's t that is as rare as a normal `z`."""
    return float(stdtrit(max(groups.max(), 1), ndtr(z)))


def _z(terms: Floats, groups: Ints) -> float:
    totals = np.bincount(groups, terms)
    return float(totals.sum() / (np.sqrt(len(totals)) * totals.std() + 1e-12))
