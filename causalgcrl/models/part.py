"""One part of a step, such as the next state or the reward, as its rival models draw it."""

from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.learners.recurrent import SIZE
from causalgcrl.models.donors import Forest
from causalgcrl.models.search import Blocks, Rows, Search, inputs


class Drawn(NamedTuple):
    """One draw for each of a batch of episodes."""

    values: Floats
    donors: Ints
    """The log's rows that lent them."""
    memory: Floats
    """What the models remember after this step."""


class Part:
    """Draws some targets given the state, the action and whatever else predicts them.

    Rival models that predict held-out episodes equally well each draw for a share of a batch.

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
        search = Search(rows, targets, amounts, given, thresholds, recurrent, rng)
        self.models = search.copying() if copies else search.rivals()
        self.remembers = search.remembers
        self.names = list(dict.fromkeys(n for model in self.models for n in model.sample.names))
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

    def memories(self, rows: Bools) -> Floats:
        """What the models remember before some of the logged rows."""
        own = [one.donors.inputs[rows, :SIZE] for one in self.models if one.name == "recurrent"]
        return np.hstack([np.empty((rows.sum(), 0), np.float32), *own])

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


def shares(n: int, models: int) -> Ints:
    """Where a batch of n is cut among some models."""
    return np.arange(models + 1) * n // models
