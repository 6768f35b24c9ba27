"""Flags in the state that report on its numbers, as `landed` does on a height and a speed.

A network that draws the whole next state at once blurs such a flag's thresholds. So it is drawn
again after the numbers, as a reward is, unless that surely predicts the logged flags worse.
"""

import numpy as np

from causalgcrl.arrays import Bools, Floats, Rng
from causalgcrl.models.conditional import DRAWS, Sample, brier
from causalgcrl.models.mixture import FEW_AMOUNTS
from causalgcrl.models.part import Part
from causalgcrl.models.search import EVIDENCE, Rows, evidence, inputs
from causalgcrl.models.states import NextState

UNEXPLAINED = 0.5
"""The next numbers decide a flag if they leave under this share of its held-out Brier score."""


class Reports:
    """Finds the flags that the next state's numbers decide.

    Parameters
    ----------
    next_state : NextState
        The model that draws all columns at once.
    rows : Rows
        The steps that it was fitted to.

    Attributes
    ----------
    columns : ndarray
        Those flags' places in the state.
    part : Part or None
        Draws them from what is `given`, if there are any.
    """

    def __init__(self, next_state: NextState, rows: Rows, rng: Rng) -> None:
        now, following = (next_state.states[rows.index + k] for k in (0, 1))
        modelled = np.append(next_state.core, next_state.labels[next_state.modelled])
        moving = [j for j in modelled if (now[:, j] != following[:, j]).any()]
        self.columns = np.array(
            [j for j in moving if len(np.unique(following[:, j])) <= FEW_AMOUNTS], dtype=int
        )
        self.numbers, self.part = np.setdiff1d(next_state.smooth, self.columns), None
        self.columns = self.columns[self._decided(next_state, rows, rng)]
        if len(self.columns):
            flags, amounts = following[:, self.columns], np.zeros(len(self.columns), bool)
            given = self.given(now, following)
            self.part = Part(rows, flags, amounts, rng, given=given, thresholds=True)

    def given(self, now: Floats, following: Floats) -> Floats:
        """The next numbers, and their changes."""
        return np.hstack([following[:, self.numbers], (following - now)[:, self.numbers]])

    def _decided(self, next_state: NextState, rows: Rows, rng: Rng) -> Bools:
        """The flags that trees can read from the logged numbers, and from the model's too."""
        found = np.zeros(len(self.columns), dtype=bool)
        if not len(self.columns) or not len(self.numbers):
            return found
        rows, draws = next_state.replay(rows, rng, DRAWS)
        held = ~rows.train
        now, following = (next_state.states[rows.index + k] for k in (0, 1))
        logged, *simulated = (
            inputs(["state"], rows.blocks, rows.actions, self.given(now, states))
            for states in (following, *draws)
        )
        for k, j in enumerate(self.columns):
            flag = following[:, [j]]
            fitted = flag, np.zeros(1, bool), rows.weights, rows.train, True
            trees = Sample(("state",), logged, rows.actions, *fitted).copied(rng, sharp=True)
            together = brier(np.array([states[:, [j]] for states in draws]), flag) * rows.weights
            told = brier(np.array([x for x, _ in trees.draw(logged, rng, DRAWS)]), flag)
            if told[held] @ rows.weights[held] < UNEXPLAINED * together[held].sum():
                after = brier(np.array([trees.draw(x, rng)[0][0] for x in simulated]), flag)
                found[k] = evidence(together - after * rows.weights, rows.episode) > -EVIDENCE
        return found
