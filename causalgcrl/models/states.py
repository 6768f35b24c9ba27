"""The next state."""

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.encoder import Encoder
from causalgcrl.models.donors import Counts
from causalgcrl.models.means import ridge
from causalgcrl.models.part import Blocks, Part, Rows, shares

STICKY = 0.7
"""A label that stays the same in this share of steps changes only when its donor's does."""
LABEL_TARGETS = 8


class NextState:
    """Draws next states. Whole numbers stay whole, and hard limits hold.

    The change in the `drivers` comes from a `Part`. Other numbers follow a linear model with the
    same donor's residual, and labels follow that donor.
    """

    def __init__(
        self,
        data: Trajectories,
        fresh: Bools,
        rows: Rows,
        drivers: tuple[str, ...],
        rng: Rng,
    ) -> None:
        self.states, names = data.states, np.array(data.state_names)
        order = np.argsort(names)
        labelled, driving = (np.isin(names[order], list(x)) for x in (data.categories, drivers))
        self.core, self.rest = order[~labelled & driving], order[~labelled & ~driving]
        self.labels = order[labelled]
        now, following = self.states[rows.index], self.states[rows.index + 1]
        change = np.where(fresh[rows.index] & fresh[rows.index + 1], following - now, np.nan)
        self.sticky = (following == now)[:, self.labels].mean(axis=0) > STICKY
        moving = set(names[(following != now).any(axis=0)]) & set(drivers) & set(data.categories)
        kinds = Encoder(following, data.state_names, data.categories, LABEL_TARGETS, moving)
        targets = np.hstack([change[:, self.core], kinds(following)])
        targets = targets if targets.shape[1] else np.zeros((len(targets), 1))
        amounts = np.arange(targets.shape[1]) < len(self.core)
        self.part = Part(rows, targets, amounts, rng)
        self.whole = (self.states == self.states.round()).all(axis=0)
        self.limits = _limits(self.states)
        if len(self.rest):
            self.encoder = Encoder(now, data.state_names, only=set(names[self.rest]))
            design = self._design(now, self.part.inputs(rows.blocks, rows.actions))
            known = np.nan_to_num(change[:, self.rest])
            self.slopes = ridge(design, known)
            self.residuals = np.zeros((len(data), len(self.rest)), dtype=np.float32)
            self.residuals[rows.index] = known - design @ self.slopes

    def draw(
        self, now: Floats, blocks: Blocks, actions: Floats, rng: Rng, draws: int
    ) -> list[tuple[Floats, Ints]]:
        """Independent draws of the next states, each with its donors."""
        inputs, expected, results = self.part.inputs(blocks, actions), now.copy(), []
        if len(self.rest):
            expected[:, self.rest] += self._design(now, inputs) @ self.slopes
        kinds = [isinstance(model.donors, Counts) for model in self.part.models]
        copies = np.repeat(kinds, np.diff(shares(len(now), len(kinds))))[:, None]
        for change, donors in self.part.draw(inputs, rng, draws):
            following, lent = expected.copy(), self.states[donors + 1]
            shifted = now[:, self.core] + change[:, : len(self.core)]
            following[:, self.core] = np.where(copies, lent[:, self.core], shifted)
            if len(self.rest):
                following[:, self.rest] += self.residuals[donors]
            if len(self.labels):
                stays = self.sticky & (lent == self.states[donors])[:, self.labels] & ~copies
                following[:, self.labels] = np.where(
                    stays, now[:, self.labels], lent[:, self.labels]
                )
            following[:, self.whole] = following[:, self.whole].round()
            results.append((following.clip(*self.limits), donors))
        return results

    def _design(self, now: Floats, inputs: Floats) -> Floats:
        return np.hstack([np.ones((len(now), 1), np.float32), inputs, self.encoder(now)])


def _limits(states: Floats) -> tuple[Floats, Floats]:
    """An extreme that the log hits again and again is a wall, and so is a zero that it never
    crosses. Others may be passed by the range."""
    low, high = states.min(axis=0), states.max(axis=0)
    below, above = ((high - low) * ((states == end).sum(axis=0) < 3) for end in (low, high))
    below = np.where(low >= 0, np.minimum(below, low), below)
    above = np.where(high <= 0, np.minimum(above, -high), above)
    return low - below, high + above
