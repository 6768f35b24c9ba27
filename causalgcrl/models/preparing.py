"""A log as the model sees it: with the goal among the states, no gaps, and a weight on each row."""

from dataclasses import replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Rng
from causalgcrl.data.propensities import SMALLEST_PROPENSITY, taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.encoder import borrow, carried
from causalgcrl.features.history import Features
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.crossfit import assign_folds
from causalgcrl.learners.network import Network, squared

MAX_ROWS, MAX_CELLS = 250_000, 4_000_000


def completed(data: Trajectories, rng: Rng) -> tuple[Trajectories, Bools]:
    """The log with its goal columns among the states and no gaps, and which values are fresh.

    A gap takes the episode's last known value, or before the first, another row's. In a column
    that is mostly missing, such as a laboratory test, the last known value is the state.
    """
    extra = [j for j, name in enumerate(data.goal_names) if name not in data.state_names]
    states = np.hstack([data.states, data.achieved[:, extra]]) if extra else data.states
    fresh = np.isfinite(states)
    if not fresh.all():
        states = carried(states, data.episode).copy()
        borrow(states, rng)
        fresh |= fresh.mean(axis=0) < 0.5
    names = data.state_names + tuple(data.goal_names[j] for j in extra)
    return replace(data, states=states, state_names=names), fresh


def held_out(data: Trajectories, rng: Rng, one_in: int = 4) -> Bools:
    """The rows of some of the episodes."""
    folds = assign_folds(np.arange(data.n_episodes), one_in, int(rng.integers(2**31)))
    return np.asarray(folds[data.episode] == 1)


def deconfounding(data: Trajectories, rng: Rng) -> Floats:
    """Each row's weight: the part of 1 / propensity that its state and action cannot predict.

    If the behaviour policy saw something that the log omits, its logged propensities vary with
    it. These weights make it independent of the action again. Otherwise they are all about 1.
    """
    weights, propensity = np.ones(len(data)), taken_propensity(data)
    if propensity is None or len(rows := np.flatnonzero(np.isfinite(propensity))) < 50:
        return weights
    features = Features(data, step=True)
    inputs = np.hstack([features.of_log(data, rows), features.action(data.actions[rows])])
    surprisal = -np.log(np.maximum(propensity[rows], SMALLEST_PROPENSITY))[:, None]
    pairs = np.hstack([data.states[rows], data.actions[rows]])
    if recur(pairs):  # A table of propensities has no shape for a network to learn.
        cell = StateIndex(pairs)(pairs)
        surprisal -= (np.bincount(cell, surprisal[:, 0]) / np.bincount(cell))[cell, None]
    network = Network(inputs, surprisal.mean(axis=0), rng, (32, 32))
    network.fit(inputs, surprisal, squared, rng, held=held_out(data, rng)[rows], rate=0.02)
    weights[rows] = np.exp(surprisal - network(inputs))[:, 0]
    return weights


def modelled_episodes(data: Trajectories, rng: Rng) -> Bools:
    """All of a log's episodes or, if it is large, a sample that is enough to fit a model."""
    rows = min(MAX_ROWS, MAX_CELLS / len(data.state_names))
    return np.asarray(
        rng.permutation(data.n_episodes) < max(data.n_episodes * rows / len(data), 20)
    )
