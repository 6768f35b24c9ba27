"""The hard limits of the state's columns, such as a floor or an empty tank."""

import numpy as np

from causalgcrl.arrays import Floats

FEWEST_HITS = 3


class Walls:
    """Keeps states within limits, and lets them reach a wall as often as logged ones do.

    An extreme that the log hits again and again is a wall, and so is a zero that it never crosses.
    Others may be passed by the range.

    Parameters
    ----------
    states : ndarray of shape (rows, columns)
        The logged states.
    """

    def __init__(self, states: Floats) -> None:
        low, high = states.min(axis=0), states.max(axis=0)
        below, above = (
            (high - low) * ((states == end).sum(axis=0) < FEWEST_HITS) for end in (low, high)
        )
        below = np.where(low >= 0, np.minimum(below, low), below)
        above = np.where(high <= 0, np.minimum(above, -high), above)
        self.limits = np.array([low - below, high + above])
        self.margins = np.zeros_like(self.limits)

    def __call__(self, states: Floats) -> Floats:
        """The states, with those past a wall or within its margin moved to it."""
        for wall, margin in zip(self.limits, self.margins, strict=True):
            states = np.where(np.abs(states - wall) < margin, wall, states)
        return np.asarray(states.clip(*self.limits))

    def calibrate(self, drawn: Floats, logged: Floats, widest: Floats) -> None:
        """Set the margins so that a model's draws for logged steps hit each wall as often as those.

        A smooth model scatters about a wall the steps that stop exactly at it, so about half of
        them would fall just short. `logged` has NaN where a step is not to count, and no
        column's margin exceeds its `widest`.
        """
        for wall, margin in zip(self.limits, self.margins, strict=True):
            hits = (logged == wall).sum(axis=0)
            for j in np.flatnonzero(hits >= FEWEST_HITS):
                distances = np.abs(drawn[np.isfinite(logged[:, j]), j] - wall[j])
                margin[j] = min(np.sort(distances)[hits[j] - 1], widest[j])
