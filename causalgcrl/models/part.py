"""One part of a step, such as the next state or the reward: its inputs and its rival models."""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.learners.recurrent import SIZE
from causalgcrl.models.conditional import Conditional, Sample
from causalgcrl.models.donors import Counts, Forest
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


class Drawn(NamedTuple):
    """One draw for each of a batch of episodes."""

    values: Floats
    donors: Ints
    """The log's rows that lent them."""
    memory: Floats
    """What the models remember after this step."""


class Part:
    """Draws some targets given the state, the action and whatever else predicts them.

    The rivals are a network of the state, a network that remembers the past, sharp trees, and
    counts where inputs recur. Those that predict held-out episodes about as well as the best stay.

    Parameters
    ----------
    rows : Rows
        What is known before each step.
    targets : ndarray
        What is drawn.
    amounts : boolean ndarray
        Which targets are numbers, and not labels.
    given : ndarray, optional
        Further inputs, such as the next state.
    thresholds : bool
        Whether the targets may be a sharp function of the inputs, as rewards often are.
    recurrent : bool
        Whether the part is drawn at every step, so that a network can remember its outcomes.
    copies : bool
        Whether each draw must be its donor's own targets.

    Attributes
    ----------
    names : list of str
        The blocks of features that some rival takes.
    remembers : bool
        Whether the past surely tells something that the state does not.
    width : int
        The size of an episode's memory, which has a place for each rival.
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
        recurrent: bool = False,
        copies: bool = False,
    ) -> None:
        self.index, self.targets, self.amounts = rows.index, targets, amounts
        self.remembers = False
        self.models = self._fitted(rows, given, rng, thresholds, recurrent, copies)
        self.names = list(dict.fromkeys(n for model in self.models for n in model.sample.names))
        self.remembers &= all(_recalls(model) for model in self.models)
        self.width = SIZE * sum(model.name == "recurrent" for model in self.models)
        for model in self.models:
            model.donors.admit_all()

    def draw(
        self,
        blocks: Blocks,
        actions: Floats,
        rng: Rng,
        *,
        given: Floats | None = None,
        memory: Floats | None = None,
        draws: int = 1,
    ) -> list[Drawn]:
        """Independent draws. The batch is cut into runs by `shares`, one for each rival."""
        n, place = len(actions), 0
        results = [
            Drawn(
                np.empty((n, len(self.amounts))), np.empty(n, int), np.zeros((n, self.width), "f")
            )
            for _ in range(draws)
        ]
        for model, ends in zip(self.models, pairwise(shares(n, len(self.models))), strict=True):
            run, recalls = slice(*ends), model.name == "recurrent"
            own = run, slice(place, place := place + SIZE * recalls)
            known = inputs(model.sample.names, blocks, actions, given, run)
            if recalls:
                assert memory is not None
                known = np.hstack([memory[own], known])
            for result, (values, donors) in zip(
                results, model.draw(known, rng, draws), strict=True
            ):
                result.values[run], result.donors[run] = values, self.index[donors]
                if model.mixture and recalls:
                    result.memory[own] = model.mixture.after(known, values)
        return results

    def favouring(self, factors: Floats) -> "Part":
        """The same part, whose networks draw each of the log's rows more often by a factor."""
        other = copy(self)
        other.models = [
            replace(model, donors=model.donors.favouring(factors[self.index]))
            if model.mixture and isinstance(model.donors, Forest)
            else model
            for model in self.models
        ]
        return other

    def _fitted(
        self,
        rows: Rows,
        given: Floats | None,
        rng: Rng,
        thresholds: bool,
        recurrent: bool,
        copies: bool,
    ) -> list[Conditional]:
        def sample(*names: str) -> Sample:
            known = inputs(names, rows.blocks, rows.actions, given)
            discrete = not (np.nan_to_num(self.targets) % 1).any() and recur(known)
            fitted = self.targets, self.amounts, rows.weights, rows.train
            return Sample(names, known, rows.actions, *fitted, discrete)

        def copying(on: Sample) -> list[Conditional]:
            width = on.inputs.shape[1] - rows.actions.shape[1] if given is None else given.shape[1]
            counts = [on.counted(width, rng)] if recur(on.inputs) else []
            return counts + ([on.copied(rng, sharp=True)] if thresholds else [])

        present = sample("state")
        if thresholds and not recur(present.inputs):
            present = sample("state", "step")
        if len(rows.index) < FEWEST or not np.nanstd(self.targets, axis=0).any():
            return [present.copied(rng)]
        rivals = copying(present)
        if rivals and _settles(rivals[0], rng):
            return _with_plain_counts(rivals[0])
        markov = present.mixture(rng)
        if found := _needed(rows, present, markov, PRESENT - set(present.names)):
            present = sample(*present.names, *found)
            rivals, markov = copying(present) or rivals, present.mixture(rng)
        networks = [(present, markov)]
        if rows.blocks["step"].any() and not markov.settled:
            found = _needed(rows, present, markov, set(rows.blocks) - PRESENT)
            if found or recurrent:
                past = sample(*present.names, *found)
                networks.append((past, past.mixture(rng, rows.episode if recurrent else None)))
                if _evidence(networks[1][1], markov, rows) > (-EVIDENCE if found else EVIDENCE):
                    del networks[0]
                    self.remembers = True
                    rivals = (copying(past) if found else []) or rivals
        if copies:
            return present.closest([networks[0][0].copied(rng), *rivals], rng)[:1]
        rivals += [on.transported(mixture, rng, local=False) for on, mixture in networks]
        kept = present.closest(rivals, rng)
        # Only counts never invent a state, so they stand unless a rival is surely better.
        counts = [one for one in rivals if one.name == "counts"]
        if counts and counts[0] in kept:
            return _with_plain_counts(counts[0])
        if not kept[0].mixture:
            return kept
        networks = [(one.sample, one.mixture) for one in kept if one.mixture]
        # A network can smooth over a rare pair's outcome, so counts are its rival if they can be.
        counts = [one for one in counts if one.sample is present and not self.remembers]
        if counts or (thresholds and kept[0].mixture.settled):
            del networks[1:]
        elif len(networks) == 1:
            networks.append(_sibling(kept[0], rows, rng))
        return [on.transported(mixture.refined(rng), rng) for on, mixture in networks] + counts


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


def shares(n: int, models: int) -> Ints:
    """Where a batch of n is cut among some models."""
    return np.arange(models + 1) * n // models


def _sibling(model: Conditional, rows: Rows, rng: Rng) -> tuple[Sample, Mixture]:
    """The same kind of network, fitted with other episodes held out."""
    held = rows.train & (rng.random(rows.episode.max() + 1) < 1 / 3)[rows.episode]
    episode = rows.episode if model.name == "recurrent" else None
    return model.sample, replace(model.sample, train=~held).mixture(rng, episode)


def _with_plain_counts(model: Conditional) -> list[Conditional]:
    """Counts with no prior are the rival of those with one."""
    if not isinstance(model.donors, Counts):
        return [model]
    plain = copy(model.donors)
    plain.concentration = 0
    return [replace(model, name="plain counts", donors=plain), model]


def _recalls(model: Conditional) -> bool:
    return model.name == "recurrent" or bool(set(model.sample.names) - PRESENT)


def _evidence(one: Mixture, other: Mixture, rows: Rows) -> float:
    """By how many standard errors one network beats another on held-out episodes."""
    held = ~rows.train
    gains = ((other.losses - one.losses) * rows.weights)[held]
    totals = np.bincount(np.unique(rows.episode[held], return_inverse=True)[1], gains)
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
