"""The one index of recurring states, and the one rule for whether states recur."""

import numpy as np

from causalgcrl.arrays import Floats, Ints


class StateIndex:
    """Numbers the distinct rows of an array. One more number stands for all that were never seen.

    A missing value is a value of its own. Only a hash of each distinct row is kept.

    Parameters
    ----------
    states : ndarray of shape (rows, columns)
        The rows to number.
    """

    def __init__(self, states: Floats) -> None:
        self.keys = np.unique(_hashes(states))

    def __len__(self) -> int:
        return len(self.keys) + 1

    def __call__(self, states: Floats) -> Ints:
        """Each row's number, which is `len(self) - 1` if it is new."""
        hashes = _hashes(states)
        index = np.searchsorted(self.keys, hashes)
        found = np.append(self.keys, np.uint64(0))[index] == hashes
        return np.where(found, index, len(self.keys))


def recur(states: Floats) -> bool:
    """Whether states are discrete: nine rows in ten recur, and the usual one four times or more.

    Parameters
    ----------
    states : ndarray of shape (rows, columns)
        The states, in any units.
    """
    visits = np.unique(_hashes(states), return_counts=True)[1]
    return bool((visits == 1).sum() <= len(states) / 10 and len(visits) <= len(states) / 4)


def _hashes(states: Floats) -> Ints:
    """Single precision lets a state that passed through a file match the one that did not.

    The sum is over SplitMix64 (Steele, Lea and Flood 2014) of each value, salted by its column.
    """
    values = np.where(np.isfinite(states), states, np.inf)
    if values.dtype != np.float32:
        values = np.where(values == np.round(values), values, values.astype(np.float32))
    bits = (values.astype(float) + 0.0).view(np.uint64)
    bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return np.asarray(bits.sum(axis=1))
