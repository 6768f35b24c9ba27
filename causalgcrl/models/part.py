"""One part of a step, such as the next state or the reward: its inputs and its rival models."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.models.conditional import Conditional, Sample
from causalgcrl.models.donors import Counts, Forest
from causalgcrl.models.inputs import needed_blocks
from causalgcrl.models.means import MAX_FITTED, Mean, linear, neural, typical_size

Blocks = Mapping[str, Floats]
FEWEST = 100
"""With fewer rows than this, donors are all that is fitted."""
SETTLED = 0.1
"""Sharp trees that leave under this share of the variance end the search for a model."""


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """The rows of a log that a part is fitted to, with what is known before each step."""

    index: Ints
    blocks: Blocks
    actions: Floats
    weights: Floats
    train: Bools
    episode: Ints

    def where(self, keep: Bools) -> "Rows":
        """Some of the rows."""
        blocks = {name: block[keep] for name, block in self.blocks.items()}
        train = self.train[keep] if self.train[keep].any() else np.ones(keep.sum(), dtype=bool)
        others = self.actions[keep], self.weights[keep], train, self.episode[keep]
        return Rows(self.index[keep], blocks, *others)


class Part:
    """Draws some targets given the state, the action and whatever else predicts them.

    The rivals are donors alone, a linear model, a network, and counts where inputs recur. The step
    and each piece of history are added only where they predict held-out rows better.

    Parameters
    ----------
    rows : Rows
        What is known before each step.
    targets : ndarray
        What is drawn.
    amounts : boolean ndarray
        The targets that a mean may shift. The others are copied from the donor.
    given : ndarray, optional
        Further inputs, such as the next state.
    leaf : int
        The fewest donors in a leaf.
    thresholds : bool
        Whether the targets may be a sharp function of the inputs, as rewards often are.
    """

    def __init__(
        self,
        rows: Rows,
        targets: Floats,
        amounts: Bools,
        rng: Rng,
        *,
        leaf: int,
        given: Floats | None = None,
        thresholds: bool = False,
    ) -> None:
        self.index, self.names, self.residuals = rows.index, ["state"], None
        self.leaf, self.amounts = leaf, amounts
        counted = recur(self.inputs(rows.blocks, rows.actions, given))
        if thresholds and not counted:
            self.names.append("step")
        sample = self._sample(rows, targets, given)
        small = len(targets) < FEWEST or not np.nanstd(targets, axis=0).any()
        if small or (thresholds and not counted):
            sharp = sample.fit("trees", None, rng, sharp=thresholds)
            if small or _settles(sharp, sample, rng):
                self.models = sample.closest([sharp], rng)
                return
        line, network = self._means(sample, rows, rng)
        if extra := self._needed(rows, sample, network, counted):
            self.names += extra
            sample = self._sample(rows, targets, given)
            line, network = self._means(sample, rows, rng)
        rivals = [sample.fit("donors", None, rng)]
        if counted and recur(sample.inputs):
            width = sample.inputs.shape[1] - rows.actions.shape[1]
            rivals.append(_counts(rivals[0], sample, width if given is None else given.shape[1]))
        if thresholds:
            rivals.append(sample.fit("trees", None, rng, sharp=True))
        if amounts.any():
            rivals.append(sample.fit("linear", self._masked(line), rng))
            rivals.append(sample.fit("network", self._masked(network), rng))
        self.models = sample.closest(rivals, rng)
        self._diversify(sample, line, rng)

    def inputs(self, blocks: Blocks, actions: Floats, given: Floats | None = None) -> Floats:
        """The features that the models take."""
        first = [] if given is None else [given]
        return np.hstack(
            [*first, *(blocks[name] for name in self.names), actions], dtype=np.float32
        )

    def draw(self, inputs: Floats, rng: Rng, draws: int = 1) -> list[tuple[Floats, Ints]]:
        """Independent draws: the values, and the log's rows that lent them.

        The batch is cut into runs by `shares`, and each model draws for one of them.
        """
        runs = np.split(inputs, shares(len(inputs), len(self.models))[1:-1])
        drawn = [model.draw(run, rng, draws) for model, run in zip(self.models, runs, strict=True)]
        joined = (
            [np.concatenate(x) for x in zip(*one, strict=True)] for one in zip(*drawn, strict=True)
        )
        return [(values, self.index[donors]) for values, donors in joined]

    def _sample(self, rows: Rows, targets: Floats, given: Floats | None) -> Sample:
        inputs = self.inputs(rows.blocks, rows.actions, given)
        # Donors should have taken much the same action, whether or not the residuals show why.
        alike = 2 * rows.actions / np.sqrt(rows.actions.var(axis=0).sum() + 1e-9)
        return Sample(inputs, targets, alike, rows.weights, rows.train, self.leaf)

    def _means(self, sample: Sample, rows: Rows, rng: Rng) -> tuple[Mean, Mean]:
        fitted = sample.inputs, sample.targets, sample.weights, sample.train
        line = linear(*fitted, rows.actions.shape[1])
        return line, neural(*fitted, line, rng)

    def _masked(self, mean: Mean) -> Mean:
        return lambda inputs: mean(inputs) * self.amounts

    def _needed(self, rows: Rows, sample: Sample, mean: Mean, counted: bool) -> list[str]:
        residuals = (sample.targets - mean(sample.inputs)) / typical_size(sample.targets)
        if counted:
            cell = StateIndex(sample.inputs)(sample.inputs)
            seen = np.bincount(cell, sample.train)
            for column in residuals.T:
                totals = np.bincount(cell, np.nan_to_num(column) * sample.train)
                column[:] = np.where(seen[cell] > 0, column - (totals / seen.clip(1))[cell], 0)
        self.residuals = residuals
        some = slice(None, None, len(residuals) // MAX_FITTED + 1)
        blocks = {name: block[some] for name, block in rows.blocks.items()}
        blocks["state"] = sample.inputs[some, : sample.inputs.shape[1] - rows.actions.shape[1]]
        found = needed_blocks(
            blocks, rows.actions[some], residuals[some], rows.train[some], rows.episode[some]
        )
        return [name for name in found if name not in self.names]

    def _diversify(self, sample: Sample, line: Mean, rng: Rng) -> None:
        """Add a second opinion of the best kind, so that disagreement shows the model's doubt."""
        best = self.models[0]
        if isinstance(best.donors, Counts):
            plain = copy(best.donors)
            plain.concentration = 0
            self.models.append(best.lent_by("plain counts", plain))
        elif len(self.models) == 1 and best.name == "network":
            other = neural(sample.inputs, sample.targets, sample.weights, sample.train, line, rng)
            self.models += sample.closest([sample.fit("network", self._masked(other), rng)], rng)


def shares(n: int, models: int) -> Ints:
    """Where a batch of n is cut among some models."""
    return np.arange(models + 1) * n // models


def _settles(model: Conditional, sample: Sample, rng: Rng) -> bool:
    held = ~sample.train
    if not held.any():
        return True
    ((drawn, _),) = model.draw(sample.inputs[held], rng)
    misses = np.nanmean((drawn - sample.targets[held]) ** 2, axis=0) / 2
    return bool((misses <= SETTLED * np.nanvar(sample.targets, axis=0)).all())


def _counts(plain: Conditional, sample: Sample, width: int) -> Conditional:
    assert isinstance(plain.donors, Forest)
    counts = Counts(sample.inputs, width, sample.weights, sample.train, plain.donors)
    counts.concentration = counts.likeliest_concentration(sample.targets)
    return plain.lent_by("counts", counts)
