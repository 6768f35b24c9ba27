"""The next state."""

import numpy as np
from scipy.special import entr

from causalgcrl.arrays import Bools, Floats, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.encoder import Encoder
from causalgcrl.models.donors import Counts
from causalgcrl.models.identities import Identities
from causalgcrl.models.linear import MAX_FITTED, ridge, typical_size
from causalgcrl.models.part import Drawn, Part, shares
from causalgcrl.models.search import Blocks, Rows, inputs
from causalgcrl.models.walls import Walls

STICKY = 0.7
"""If a label stays the same in this share of steps, then staying is one of its outcomes."""
STAYS = -1


class NextState:
    """Draws next states. Whole numbers stay whole, and hard limits hold.

    The change in the `drivers` comes from a `Part`, or their next value if that varies less. Other
    numbers follow a linear model with the same donor's residual, and other labels copy its move.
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
        self.redrawn = np.array(
            [_entropy(following[:, j]) < _entropy(change[:, j]) for j in self.core], bool
        )
        drawn = change[:, self.core] + now[:, self.core] * self.redrawn
        same = (following == now)[:, self.labels]
        self.moves = np.zeros((len(data), len(self.labels)))
        sticky = same.mean(axis=0) > STICKY
        self.moves[rows.index] = np.where(same & sticky, STAYS, following[:, self.labels])
        self.modelled = driving[labelled] & ~same.all(axis=0)
        targets = np.hstack([drawn, self.moves[rows.index][:, self.modelled]])
        targets = targets if targets.shape[1] else np.zeros((len(targets), 1))
        amounts = np.arange(targets.shape[1]) < len(self.core)
        self.part = Part(rows, targets, amounts, rng, recurrent=True)
        self.whole = (self.states == self.states.round()).all(axis=0)
        self.moving = self.core[(~self.whole & (following != now).any(axis=0))[self.core]]
        self.identities = Identities(self.states[fresh[:, self.moving].all(axis=1)][:, self.moving])
        self.walls = Walls(self.states)
        if len(self.rest):
            self.encoder = Encoder(now, data.state_names, only=set(names[self.rest]))
            design = self._design(now, rows.blocks, rows.actions)
            known = np.nan_to_num(change[:, self.rest])
            self.slopes = ridge(design, known)
            self.residuals = np.zeros((len(data), len(self.rest)), dtype=np.float32)
            self.residuals[rows.index] = known - design @ self.slopes
        self.smooth = self.core[:0]
        """The columns that a network draws as numbers."""
        if mixture := self.part.models[0].mixture:
            self.smooth = self.core[mixture.smooth[: len(self.core)]]
        counted = fresh & np.isin(range(len(names)), self.smooth)
        if (counted & (self.states == self.walls.limits[:, None])).any():
            some, (drawn,) = self.replay(rows, rng.spawn(1)[0], 1)
            logged = np.where(counted, self.states, np.nan)[some.index + 1]
            self.walls.calibrate(drawn, logged, widest=typical_size(change))

    def replay(self, rows: Rows, rng: Rng, draws: int) -> tuple[Rows, list[Floats]]:
        """Some of the rows that it was fitted to, and independent draws of their next states."""
        keep = np.arange(len(rows.index)) % (len(rows.index) // MAX_FITTED + 1) == 0
        some, memory = rows.where(keep), self.part.memories(keep)
        drawn = self.draw(self.states[some.index], some.blocks, some.actions, memory, rng, draws)
        return some, [one.values for one in drawn]

    def draw(
        self, now: Floats, blocks: Blocks, actions: Floats, memory: Floats, rng: Rng, draws: int
    ) -> list[Drawn]:
        """Independent draws of the next states."""
        expected, results = now.copy(), []
        if len(self.rest):
            expected[:, self.rest] += self._design(now, blocks, actions) @ self.slopes
        kinds = [isinstance(model.donors, Counts) for model in self.part.models]
        copies = np.repeat(kinds, np.diff(shares(len(now), len(kinds))))[:, None]
        for drawn in self.part.draw(blocks, actions, rng, memory=memory, draws=draws):
            following, lent = expected.copy(), self.states[drawn.donors + 1]
            change, codes = np.hsplit(drawn.values, [len(self.core)])
            following[:, self.core] = np.where(
                copies, lent[:, self.core], now[:, self.core] * ~self.redrawn + change
            )
            if len(self.rest):
                following[:, self.rest] += self.residuals[drawn.donors]
            if len(self.labels):
                moves = self.moves[drawn.donors]
                moves[:, self.modelled] = codes[:, : self.modelled.sum()]
                moves = np.where(moves == STAYS, now[:, self.labels], moves)
                following[:, self.labels] = np.where(copies, lent[:, self.labels], moves)
            following[:, self.moving] = self.identities(following[:, self.moving])
            following[:, self.whole] = following[:, self.whole].round()
            results.append(drawn._replace(values=self.walls(following)))
        return results

    def _design(self, now: Floats, blocks: Blocks, actions: Floats) -> Floats:
        known = inputs(self.part.names, blocks, actions)
        return np.hstack([np.ones((len(now), 1), np.float32), known, self.encoder(now)])


def _entropy(column: Floats) -> float:
    """That of a column of whole numbers. Any other's is infinite."""
    known = column[np.isfinite(column)]
    if (known % 1).any():
        return np.inf
    return float(entr(np.unique(known, return_counts=True)[1] / len(known)).sum())
