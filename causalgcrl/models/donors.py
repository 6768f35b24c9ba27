"""Similar logged steps, which lend a simulated step its noise (a hot deck; Andridge and Little
2010)."""

from copy import copy

import numpy as np
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.features.states import StateIndex

TREES = 6
SHARP_LEAVES = 200
MAX_GROWN = 40_000
"""Trees are grown on at most this many rows. Their leaves then hold all the rows."""


class Pools:
    """Weighted draws among the rows that share a cell."""

    def __init__(self, cells: Ints, weights: Floats, count: int) -> None:
        self.order = np.argsort(cells, kind="stable").astype(np.int32)
        self.running = np.cumsum(weights[self.order])
        self.sizes = np.bincount(cells, minlength=count)
        self.mass = np.bincount(cells, weights, count)
        self.ends = np.cumsum(self.sizes)
        self.equal = bool(np.ptp(weights) == 0)

    def draw(self, cells: Ints, uniform: Floats) -> Ints:
        """A row of each cell, and any row for an empty cell."""
        ends, sizes = self.ends[cells], self.sizes[cells]
        if self.equal:
            return np.asarray(self.order[ends - 1 - (uniform * sizes).astype(int)])
        place = np.searchsorted(self.running, self.running[ends - 1] - uniform * self.mass[cells])
        return np.asarray(self.order[place.clip(ends - sizes, ends - 1)])


class Forest:
    """Rows are similar if they share a leaf of a randomised tree (Geurts et al. 2006).

    Parameters
    ----------
    inputs, targets : ndarray
        The trees split the inputs so that each leaf's targets are alike.
    weights : ndarray
        Each row's chance of being drawn, up to a factor.
    train : boolean ndarray
        The rows that shape the trees, and that alone are lent until `admit_all` is called.
    leaf : int
        The fewest rows in a leaf.
    sharp : bool
        Whether to seek the best splits, which suits targets that jump at a threshold.
    """

    def __init__(
        self,
        inputs: Floats,
        targets: Floats,
        weights: Floats,
        train: Bools,
        rng: Rng,
        *,
        leaf: int,
        sharp: bool = False,
    ) -> None:
        self.inputs, self.weights = inputs, weights
        rows = np.flatnonzero(train)
        self.trees = []
        for _ in range(TREES // 2 if sharp else TREES):
            part = rng.permutation(rows)[: MAX_GROWN // 2 if sharp else MAX_GROWN]
            kind = DecisionTreeRegressor if sharp else ExtraTreeRegressor
            tree = kind(
                min_samples_leaf=leaf,
                max_features=min(inputs.shape[1], 16),
                max_leaf_nodes=SHARP_LEAVES if sharp else None,
                random_state=int(rng.integers(2**31)),
            )
            self.trees.append(tree.fit(inputs[part], targets[part], check_input=False).tree_)
        self._fill(rows)

    def admit_all(self) -> None:
        """Lend every row from now on."""
        self._fill(np.arange(len(self.inputs)))

    def favouring(self, factors: Floats) -> "Forest":
        """The same trees, with each row's weight multiplied by a factor."""
        other = copy(self)
        other.weights = self.weights * factors
        other.admit_all()
        return other

    def draw(self, inputs: Floats, rng: Rng) -> Ints:
        """A similar row for each input, from a tree at random."""
        donors, count = np.empty(len(inputs), dtype=int), len(self.trees)
        uniform = rng.random(len(inputs))
        for offset, k in enumerate(rng.permutation(count)):
            part = slice(offset, None, count)
            donors[part] = self.pools[k].draw(self.trees[k].apply(inputs[part]), uniform[part])
        return self.rows[donors]

    def _fill(self, rows: Ints) -> None:
        self.rows, inputs, weights = rows, self.inputs[rows], self.weights[rows]
        self.pools = [Pools(tree.apply(inputs), weights, tree.node_count) for tree in self.trees]


class Counts:
    """Rows are similar if their inputs are the same: the maximum-likelihood finite MDP.

    A pair of state and action that was never logged borrows from the state's other actions, and a
    new state from `fallback`. With a `concentration` α, so does a share α / (n + α) of the draws
    for a pair logged n times, as under a Dirichlet prior.
    """

    def __init__(
        self, inputs: Floats, width: int, weights: Floats, train: Bools, fallback: Forest
    ) -> None:
        self.inputs, self.width, self.weights, self.fallback = inputs, width, weights, fallback
        self.indices = StateIndex(inputs), StateIndex(inputs[:, :width])
        self.concentration = 0.0
        self._fill(np.flatnonzero(train))

    def admit_all(self) -> None:
        """Lend every row from now on."""
        self._fill(np.arange(len(self.inputs)))
        self.fallback.admit_all()

    def draw(self, inputs: Floats, rng: Rng) -> Ints:
        """A similar row for each input."""
        pair, state = self._cells(inputs)
        (pairs, states), (uniform, trust) = self.pools, rng.random((2, len(inputs)))
        seen = pairs.sizes[pair]
        exact = trust * (seen + self.concentration) < seen
        donors = self.rows[np.where(exact, pairs.draw(pair, uniform), states.draw(state, uniform))]
        if (new := states.sizes[state] == 0).any():
            donors[new] = self.fallback.draw(inputs[new], rng)
        return np.asarray(donors)

    def likeliest_concentration(self, outcomes: Floats) -> float:
        """The α that best predicts each row's outcome from the other rows."""
        pair, state = self._cells(self.inputs)

        def others(*keys: Floats | Ints) -> Ints:
            cells = np.column_stack(keys).astype(float)
            cell = StateIndex(cells)(cells)
            return np.asarray(np.bincount(cell)[cell] - 1)

        prior = (others(state, outcomes) + 1e-3) / (others(state) + 1)
        same, visits = others(pair, outcomes), others(pair)
        grid = np.geomspace(1e-3, 100, 16)
        return float(max(grid, key=lambda a: np.log((same + a * prior) / (visits + a)).sum()))

    def _cells(self, inputs: Floats) -> tuple[Ints, Ints]:
        return self.indices[0](inputs), self.indices[1](inputs[:, : self.width])

    def _fill(self, rows: Ints) -> None:
        self.rows = rows
        cells = zip(self._cells(self.inputs[rows]), self.indices, strict=True)
        self.pools = [Pools(cell, self.weights[rows], len(index)) for cell, index in cells]
