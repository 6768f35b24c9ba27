"""The search for the models of one part of a step, and for the inputs that they need.

The candidates are a network of the state, a network that remembers the past, sharp trees, and
counts where inputs recur. Those that predict held-out episodes about as well as the best stay.
"""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.models.conditional import Conditional, Sample
from causalgcrl.models.donors import Counts
from causalgcrl.models.inputs import PRESENT, needed_blocks
from causalgcrl.models.linear import MAX_FITTED
from causalgcrl.models.mixture import SETTLED, Mixture

Blocks = Mapping[str, Floats]
FEWEST = 100
"""With fewer rows than this, donors are all that is fitted."""
EVIDENCE = 2.0
"""The past matters if it raises the held-out likelihood by this many standard errors or, where a
linear test found it, does not lower it by as many."""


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


def inputs(
    names: Sequence[str],
    blocks: Blocks,
    actions: Floats,
    given: Floats | None = None,
    run: slice = slice(None),
) -> Floats:
    """The features that a model takes, for a run of the rows."""
    columns = [*([] if given is None else [given]), *(blocks[name] for name in names), actions]
    return np.hstack([block[run] for block in columns], dtype=np.float32)


@dataclass(eq=False)
class Search:
    """Fits the candidates for one `Part`, which describes the parameters."""

    rows: Rows
    targets: Floats
    amounts: Bools
    given: Floats | None
    thresholds: bool
    recurrent: bool
    rng: Rng

    def __post_init__(self) -> None:
        self.remembers, self.sample = False, self._sample("state")
        if self.thresholds and not recur(self.sample.inputs):
            self.sample = self._sample("state", "step")
        self.networks: list[tuple[Sample, Mixture]] = []
        if len(self.targets) < FEWEST or not np.nanstd(self.targets, axis=0).any():
            self.copies = [self.sample.copied(self.rng)]
            return
        self.copies = self._copies(self.sample)
        if self.copies and _settles(self.copies[0], self.rng):
            del self.copies[1:]
            return
        markov = self.sample.mixture(self.rng)
        if found := _needed(self.rows, self.sample, markov, PRESENT - set(self.sample.names)):
            self.sample = self._sample(*self.sample.names, *found)
            self.copies = self._copies(self.sample) or self.copies
            markov = self.sample.mixture(self.rng)
        self.networks.append((self.sample, markov))
        if self.rows.blocks["step"].any() and not markov.settled:
            self._try_the_past(markov)

    def copying(self) -> list[Conditional]:
        """The best model whose every draw is its donor's own targets."""
        plain = [sample.copied(self.rng) for sample, _ in self.networks[:1]]
        return self.sample.closest(plain + self.copies, self.rng)[:1]

    def rivals(self) -> list[Conditional]:
        """The models that stay, best first."""
        rng = self.rng
        networks = [on.transported(mixture, rng, local=False) for on, mixture in self.networks]
        kept = self.sample.closest(self.copies + networks, rng)
        # Only counts never invent a state, so they stand unless a rival is surely better.
        best = next((one for one in kept if isinstance(one.donors, Counts)), kept[0])
        if not best.mixture:
            self.remembers &= not PRESENT.issuperset(best.sample.names)
            return _with_plain_counts(best) if isinstance(best.donors, Counts) else [best]
        chosen = [(one.sample, one.mixture) for one in kept if one.mixture]
        if self.thresholds and best.mixture.settled:
            del chosen[1:]
        elif len(chosen) == 1:
            chosen.append((best.sample, self._sibling(best)))
        return [on.transported(mixture.refined(rng), rng) for on, mixture in chosen]

    def _try_the_past(self, markov: Mixture) -> None:
        rows, present = self.rows, self.sample
        found = _needed(rows, present, markov, set(rows.blocks) - PRESENT)
        if not found and not self.recurrent:
            return
        past = self._sample(*present.names, *found)
        mixture = past.mixture(self.rng, rows.episode if self.recurrent else None)
        self.networks.append((past, mixture))
        gains, held = (markov.losses - mixture.losses) * rows.weights, ~rows.train
        if evidence(gains[held], rows.episode[held]) > (-EVIDENCE if found else EVIDENCE):
            del self.networks[0]
            # Where states recur the test is against their exact means, and so is the surer guide.
            self.remembers = bool(found) or not recur(present.inputs)
            self.copies = (self._copies(past) if found else []) or self.copies

    def _sample(self, *names: str) -> Sample:
        rows = self.rows
        known = inputs(names, rows.blocks, rows.actions, self.given)
        discrete = not (np.nan_to_num(self.targets) % 1).any() and recur(known)
        fitted = self.targets, self.amounts, rows.weights, rows.train
        return Sample(names, known, rows.actions, *fitted, discrete)

    def _copies(self, on: Sample) -> list[Conditional]:
        before = on.inputs.shape[1] - on.actions.shape[1]
        width = before if self.given is None else self.given.shape[1]
        counts = [on.counted(width, self.rng)] if recur(on.inputs) else []
        return counts + ([on.copied(self.rng, sharp=True)] if self.thresholds else [])

    def _sibling(self, model: Conditional) -> Mixture:
        """The same kind of network, fitted with other episodes held out."""
        episode = self.rows.episode
        held = self.rows.train & (self.rng.random(episode.max() + 1) < 1 / 3)[episode]
        remembered = episode if model.name == "recurrent" else None
        return replace(model.sample, train=~held).mixture(self.rng, remembered)


def _with_plain_counts(model: Conditional) -> list[Conditional]:
    """Counts with no prior are the rival of those with one."""
    assert isinstance(model.donors, Counts)
    plain = copy(model.donors)
    plain.concentration = 0
    return [replace(model, name="plain counts", donors=plain), model]


def evidence(gains: Floats, episode: Ints) -> float:
    """By how many standard errors some rows' gains exceed 0, with episodes independent."""
    totals = np.bincount(episode, gains)
    return float(totals.sum() / (np.linalg.norm(totals) + 1e-12))


def _settles(model: Conditional, rng: Rng) -> bool:
    sample, held = model.sample, ~model.sample.train
    if not held.any():
        return False
    ((drawn, _),) = model.draw(sample.inputs[held], rng)
    misses = np.nanmean((drawn - sample.targets[held]) ** 2, axis=0) / 2
    # An amount's small errors add up over an episode, so it must be all but exact.
    allowed = np.where(sample.amounts, SETTLED**4, SETTLED)
    return bool((misses <= allowed * np.nanvar(sample.targets, axis=0)).all())


def _needed(rows: Rows, sample: Sample, mixture: Mixture, offered: Set[str]) -> list[str]:
    """Those of the `offered` blocks that predict what a network leaves unexplained."""
    residuals = mixture.scores.clip(-4, 4)
    if recur(mixture.inputs):
        residuals = np.hstack([residuals, sample.indicators(mixture.copied)])
        cell = StateIndex(mixture.inputs)(mixture.inputs)
        seen = np.bincount(cell, rows.train)
        for column in residuals.T:
            means = np.bincount(cell, column * rows.train) / seen.clip(1)
            column[:] = np.where(seen[cell] > 0, column - means[cell], 0)
    some = slice(None, None, len(residuals) // MAX_FITTED + 1)
    return needed_blocks(
        {name: block[some] for name, block in rows.blocks.items() if name in offered},
        mixture.inputs[some],
        rows.actions[some],
        residuals[some],
        rows.train[some],
        rows.episode[some],
    )
