"""A log's Bellman backups, and the two ways in which `FQI` solves them without a regressor."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.states import StateIndex
from causalgcrl.learners.network import Network, squared
from causalgcrl.models.preparing import held_out

MEMBERS = 5
MAX_UPDATES, FEWEST_SWEEPS = 100_000_000, 30
"""A stage's table looks ahead only as many steps as this many updated values allow."""

Stage = tuple[Ints, Ints, int]
"""A stage's rows, those of them to learn from, and its number of steps."""


@dataclass(frozen=True, eq=False)
class Backups:
    """What each row of a log contributes to Bellman's equation. Its next state is the next row.

    Parameters
    ----------
    rewards : ndarray
        Its reward.
    ends : ndarray
        Whether nothing later counts.
    known : ndarray
        Whether it is a step with a reward, and either a next state or an end.
    codes : ndarray
        Its action, or -1 if it has none.
    forced : ndarray
        Whether it is a step without a choice.
    allowed : ndarray of shape (rows, actions)
        The actions that the log does not rule out there.
    sampling, deconfounding : ndarray
        Its episode's weight, and the weight that undoes a hidden cause of its action.
    discount : float
        What a reward one step later is worth.
    """

    rewards: Floats
    ends: Bools
    known: Bools
    codes: Ints
    forced: Bools
    allowed: Bools
    sampling: Floats
    deconfounding: Floats
    discount: float

    @property
    def weights(self) -> Floats:
        """Each row's weight in a regression."""
        return self.sampling * self.deconfounding


def counted_values(
    backups: Backups, state: Ints, stages: list[Stage], levels: Floats | None
) -> list[Floats]:
    """Each stage's Q[state, action, level], by dynamic programming on the counted transitions.

    One imagined step with the stage's worst outcome keeps a few lucky tries from winning. An action
    that a stage does not show is worth -inf.

    Parameters
    ----------
    backups : Backups
        The steps.
    state : ndarray
        Each row's state. The table has room for one more, which the log never showed.
    stages : list of tuple
        The stages, in order.
    levels : ndarray, optional
        Returns still to come, in ascending order. If given, Q is the chance of earning each, and
        every logged step informs every level. Otherwise there is one level: the mean return.
    """
    # Waiting is one more action, and a row without a choice allows only its own.
    shape = state.max() + 2, backups.allowed.shape[1] + 1, 1 if levels is None else len(levels)
    action = backups.codes % shape[1]
    usable = np.pad(backups.allowed, [(0, 0), (0, 1)])
    usable[backups.forced] = np.eye(shape[1], dtype=bool)[action[backups.forced]]
    # Rows of one stage that share a state and their usable actions share a value.
    node, members, count = np.zeros(len(state) + 1, dtype=int), [], 0
    for rows, _, _ in stages:
        kind, first = _distinct(np.column_stack([state[rows], np.packbits(usable[rows], axis=1)]))
        node[rows] = count + kind
        members.append(rows[first])
        count += len(first)
    values, tables, weights = np.zeros((count, shape[2] + 1)), [], backups.weights
    for (_, rows, length), nodes in zip(stages[::-1], members[::-1], strict=True):
        outcome, first = _distinct(
            np.column_stack([node[rows + 1], backups.rewards[rows], backups.ends[rows]])
        )
        pair, size = state[rows] * shape[1] + action[rows], shape[0] * shape[1]
        counts = csr_array((weights[rows], (pair, outcome)), (size, len(first)))
        tries, unshown = counts.sum(axis=1)[:, None], np.setdiff1d(range(shape[1]), action[rows])
        paid, place, share = _outcomes(backups, rows[first], levels)
        place += node[rows[first] + 1, None] * values.shape[1]
        onward = backups.discount * ~backups.ends[rows[first], None]
        affordable = max(MAX_UPDATES // (place.size + size * shape[2]), FEWEST_SWEEPS)
        for _ in range(min(length, affordable)):
            below, above = values.take(place), values.take(place + 1)
            targets = paid + onward * (below + share * (above - below))
            q = ((counts @ targets + targets.min()) / (tries + 1)).reshape(shape)
            q[:, unshown] = -np.inf
            best = q[state[nodes]].max(axis=1, where=usable[nodes, :, None], initial=targets.min())
            if np.allclose(values[node[nodes], :-1], best, rtol=1e-9, atol=0):
                break
            values[node[nodes], :-1] = best
        tables.append(q[:, :-1])
    return tables[::-1]


def _distinct(table: Floats) -> tuple[Ints, Ints]:
    """Each row's number among the distinct rows, and the first row with each number."""
    kind = StateIndex(table)(table)
    return kind, np.unique(kind, return_index=True)[1]


def _outcomes(backups: Backups, rows: Ints, levels: Floats | None) -> tuple[Floats, Ints, Floats]:
    """By step and level: the pay, the level below what is then to come, and the way to the next.

    More than the highest level is out of reach, and is given the place after it.
    """
    rewards = backups.rewards[rows, None]
    if levels is None:
        return rewards, np.zeros(rewards.shape, dtype=int), np.zeros(rewards.shape)
    to_come = (levels - rewards).round(9)
    position = np.interp(to_come, levels, np.arange(len(levels)), right=len(levels))
    place = np.minimum(position.astype(int), len(levels) - 1)
    return 1.0 * (backups.ends[rows, None] & (to_come <= 0)), place, position - place


class DuelingValues:
    """The behaviour policy's Q, as a state's value plus an action's advantage (Wang et al. 2016).

    On a long way to a single payment, one action changes little. The errors of separate regressions
    swamp its effect, and the best values are nearly the same everywhere, so a policy that follows
    them dithers. One step of improvement (Brandfonbrener et al. 2021) has neither fault. Values are
    fitted to returns, and advantages to their temporal differences, by a few pairs of networks.

    Parameters
    ----------
    data : Trajectories
        The log.
    backups : Backups
        Its steps.
    inputs : ndarray
        What the networks see of each row.
    rng : numpy.random.Generator
        Seeds the networks, and the held-out episodes that stop their fits.
    """

    def __init__(self, data: Trajectories, backups: Backups, inputs: Floats, rng: Rng) -> None:
        rows = np.flatnonzero(backups.known)
        taken = backups.codes[rows, None] == np.arange(backups.allowed.shape[1])
        self.shown = taken.any(axis=0)
        self.terms: list[tuple[float, Network]] = []
        onward = backups.discount * (backups.known & ~backups.ends)

        def fitted(targets: Floats, weights: Floats, held: Bools) -> Floats:
            scale, seen = float(np.nanstd(targets)) or 1.0, inputs[rows]
            mass = ~np.isnan(targets) * weights[rows, None]
            means = np.nansum(mass * targets, axis=0) / np.maximum(mass.sum(axis=0), 1e-12)
            network = Network(seen, means / scale, rng, (32, 32))
            network.fit(seen, targets / scale, squared, rng, held=held, weights=weights[rows])
            self.terms.append((scale, network))
            return np.asarray(scale * network(inputs), dtype=float)

        values: Floats = np.zeros(len(data))
        for _ in range(MEMBERS):
            held = held_out(data, rng)[rows]
            # An episode that was cut short is worth what the last member made of its last state.
            returns = _traced(data.step, np.where(backups.known, backups.rewards, values), onward)
            values = fitted(returns[rows, None], backups.sampling, held)[:, 0]
            differences = (backups.rewards + onward * np.roll(values, -1) - values)[rows, None]
            fitted(np.where(taken, differences, np.nan), backups.weights, held)

    def __call__(self, inputs: Floats) -> Floats:
        """Q, of shape (rows, actions). It is -inf for an action that the log never shows."""
        total = sum(scale * network(inputs).astype(float) for scale, network in self.terms)
        return np.where(self.shown, 2 * total / len(self.terms), -np.inf)


def _traced(step: Ints, terms: Floats, decay: Floats) -> Floats:
    """Each row's term, plus its `decay` times the same sum from the next row."""
    sums = np.append(terms, 0)
    for rows in np.split(np.argsort(step), np.cumsum(np.bincount(step))[:-1])[::-1]:
        sums[rows] += decay[rows] * sums[rows + 1]
    return sums[:-1]
