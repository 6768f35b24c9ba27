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
from causalgcrl.models.means import MAX_FITTED, Mean, linear, neural, spread, typical_size

Blocks = Mapping[str, Floats]
FEWEST = 100
"""With fewer rows than this, donors are all that is fitted."""
MAX_RIVALS = 3
MAX_RECENT = 100
GAIN, SLACK = 0.01, 0.05
"""The whole past must cut the network's held-out error by the first share, unless part of it is
known to matter. Blocks that a linear test found may raise that error by the second."""
SETTLED = 0.05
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
        given: Floats | None = None,
        thresholds: bool = False,
    ) -> None:
        self.index, self.names, self.amounts, self.targets = rows.index, ["state"], amounts, targets
        self.models = self._fitted(rows, targets, given, thresholds, rng)
        for model in self.models:
            model.donors.admit_all()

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

    def _fitted(
        self, rows: Rows, targets: Floats, given: Floats | None, thresholds: bool, rng: Rng
    ) -> list[Conditional]:
        counted = recur(self.inputs(rows.blocks, rows.actions, given))
        if thresholds and not counted:
            self.names.append("step")
        sample = self._sample(rows, targets, given)
        if len(targets) < FEWEST or not np.nanstd(targets, axis=0).any():
            return [sample.fit("donors", None, rng)]
        sharp = [sample.fit("trees", None, rng)] if thresholds else []
        if sharp and not counted and _settles(sharp[0], sample, rng):
            return sharp
        line, network = self._means(sample, rows, rng)
        for offered in {"step"}, set(rows.blocks) - {"step"}, None:
            if offered is None:  # The past may act in ways that no linear hint shows.
                remembers = bool(set(self.names) - {"state", "step"})
                extra = self._recent(rows, counted and thresholds, remembers)
                needed = 0 if remembers else -GAIN
            else:
                extra, needed = (
                    self._needed(rows, sample, network, offered - set(self.names)),
                    SLACK,
                )
            if extra:
                self.names += extra
                wider = self._sample(rows, targets, given)
                means = self._means(wider, rows, rng)
                if (_errors(wider, means[1]) - _errors(sample, network)).sum() > needed:
                    del self.names[-len(extra) :]
                    continue
                sample, (line, network) = wider, means
                sharp = [sample.fit("trees", None, rng) for _ in sharp]
        rivals = [sample.fit("donors", None, rng), *sharp]
        if counted and recur(sample.inputs):
            width = sample.inputs.shape[1] - rows.actions.shape[1]
            rivals.append(_counts(rivals[0], sample, width if given is None else given.shape[1]))
        if not (np.nan_to_num(targets) % 1).any():
            rivals.append(sample.matched(network, rng))
        if self.amounts.any():
            errors = targets - network(sample.inputs)
            smooth = self.amounts & (np.nan_to_num(targets) % 1 != 0).any(axis=0)
            scale = (
                spread(sample.inputs, errors, sample.train, smooth, rng) if smooth.any() else None
            )
            rivals.append(sample.fit("linear", self._masked(line), rng, scale))
            rivals.append(sample.fit("network", self._masked(network), rng, scale))
        rivals = sample.closest(rivals, rng)
        # Donors alone flatten a slope within each leaf, so they serve only where nothing else does.
        rivals = [one for one in rivals if one.name != "donors"] or rivals
        for one in rivals:
            # Only counts never invent a state, so they stand unless a rival is surely better.
            if isinstance(one.donors, Counts):
                plain = copy(one.donors)
                plain.concentration = 0
                return [one.lent_by("plain counts", plain), one]
        if rivals[0].name == "matched" and len(rivals) == 1:
            other = neural(sample.inputs, sample.targets, sample.weights, sample.train, line, rng)
            rivals.append(sample.matched(other, rng))
        if rivals[0].name in ("trees", "matched"):
            return rivals[:MAX_RIVALS]
        # Finer leaves catch what a mean misses, such as a wall, but add noise if it misses nothing.
        best = rivals[0]
        mean = best.mean
        if len(rivals) == 1 and best.name == "network":
            other = neural(sample.inputs, sample.targets, sample.weights, sample.train, line, rng)
            mean = self._masked(other)
        fine = sample.fit(best.name, mean, rng, best.scale, fine=True)
        if best in sample.closest([best, fine], rng):
            return [*rivals[: MAX_RIVALS - 1], fine]
        return [fine, sample.fit(best.name, best.mean, rng, best.scale, fine=True)]

    def _recent(self, rows: Rows, skip: bool, remembers: bool) -> list[str]:
        """The other blocks, if few: all once the past matters, and else to three steps back."""
        names = [n for n in rows.blocks if n not in self.names and (remembers or n[-1] not in "45")]
        width = sum(rows.blocks[name].shape[1] for name in names)
        return [] if skip or width > MAX_RECENT or not rows.blocks["step"].any() else names

    def _sample(self, rows: Rows, targets: Floats, given: Floats | None) -> Sample:
        inputs = self.inputs(rows.blocks, rows.actions, given)
        # Donors should have taken much the same action, whether or not the residuals show why.
        alike = 2 * rows.actions / np.sqrt(rows.actions.var(axis=0).sum() + 1e-9)
        discrete = not (np.nan_to_num(targets) % 1).any() and recur(inputs)
        return Sample(inputs, targets, alike, rows.weights, rows.train, discrete)

    def _means(self, sample: Sample, rows: Rows, rng: Rng) -> tuple[Mean, Mean]:
        fitted = sample.inputs, sample.targets, sample.weights, sample.train
        line = linear(*fitted, rows.actions.shape[1])
        return line, neural(*fitted, line, rng)

    def _masked(self, mean: Mean) -> Mean:
        return lambda inputs: mean(inputs) * self.amounts

    def _needed(self, rows: Rows, sample: Sample, mean: Mean, offered: set[str]) -> list[str]:
        """Those of the `offered` blocks that predict what a mean leaves unexplained."""
        varies = np.nanstd(sample.targets, axis=0) > 0
        errors = (sample.targets - mean(sample.inputs))[:, varies]
        # Errors far smaller than the targets themselves are not worth explaining.
        least = typical_size(sample.targets[:, varies]) / 10
        residuals = np.nan_to_num(errors / np.maximum(typical_size(errors), least)).clip(-4, 4)
        if recur(sample.inputs):
            cell = StateIndex(sample.inputs)(sample.inputs)
            seen = np.bincount(cell, sample.train)
            for column in residuals.T:
                means = np.bincount(cell, column * sample.train) / seen.clip(1)
                column[:] = np.where(seen[cell] > 0, column - means[cell], 0)
        some = slice(None, None, len(errors) // MAX_FITTED + 1)
        return needed_blocks(
            {name: block[some] for name, block in rows.blocks.items() if name in offered},
            sample.inputs[some],
            rows.actions[some],
            residuals[some],
            rows.train[some],
            rows.episode[some],
        )


def shares(n: int, models: int) -> Ints:
    """Where a batch of n is cut among some models."""
    return np.arange(models + 1) * n // models


def _errors(sample: Sample, mean: Mean) -> Floats:
    """The log of each column's mean absolute error on the held-out rows."""
    targets = sample.targets[~sample.train]
    errors = np.abs(np.nan_to_num(targets - mean(sample.inputs[~sample.train]))).mean(axis=0)
    return np.asarray(np.log(errors + typical_size(targets) / 5))


def _settles(model: Conditional, sample: Sample, rng: Rng) -> bool:
    held = ~sample.train
    if not held.any():
        return not np.nanstd(sample.targets, axis=0).any()
    ((drawn, _),) = model.draw(sample.inputs[held], rng)
    misses = np.nanmean((drawn - sample.targets[held]) ** 2, axis=0) / 2
    return bool((misses <= SETTLED * np.nanvar(sample.targets, axis=0)).all())


def _counts(plain: Conditional, sample: Sample, width: int) -> Conditional:
    assert isinstance(plain.donors, Forest)
    counts = Counts(sample.inputs, width, sample.weights, sample.train, plain.donors)
    counts.concentration = counts.likeliest_concentration(sample.targets)
    return plain.lent_by("counts", counts)
