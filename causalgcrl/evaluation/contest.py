"""Fit each candidate on some episodes, judge it on others, and pick one."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.evaluation.candidates import CLONES
from causalgcrl.evaluation.evaluator import Evaluator
from causalgcrl.policies.base import Policy
from causalgcrl.runner import Runner

VERSION = 2
FIGURES = ["value", "low", "high", "gain", "gain_low"]
RETRIED = 2


@dataclass(eq=False)
class Contest:
    """The runner's task. A job names a learner, and which of two halves it is fitted on.

    Parameters
    ----------
    makers : dict
        Makes each learner, by name.
    halves : tuple of Evaluator
        One for each of two sets of episodes.
    """

    makers: dict[str, Callable[[], Policy]]
    halves: tuple[Evaluator, Evaluator]
    __name__ = "contest"

    def __call__(self, learner: str, half: int, key: str) -> list[dict[str, Any]]:
        try:
            policy = self.makers[learner]().fit(self.halves[half].population.data)
            result = self.halves[1 - half].evaluate(policy)
        except InputError as error:
            return [{"verdict": "unsupported", "note": str(error)}]
        if result.value and result.gain:
            figures = [*result.value, *result.gain[:2]]
        elif result.ratio:
            figures = [*result.ratio, result.ratio.value - 1, result.ratio.low - 1]
        else:
            return [{"verdict": result.verdict, "note": result.reason}]
        return [dict(zip(FIGURES, figures, strict=True), verdict=result.verdict, note="")]

    def run(self, runner: Runner, key: str) -> tuple[pd.DataFrame, str | None]:
        """Every candidate's figures, and the best that surely beats the behaviour policy.

        If none does on one half, the likeliest are fitted and judged the other way round too, and
        the two gains are averaged. `key` names the settings, for the runner's saved jobs.
        """
        logs = b"".join(_digest(half.population.data) for half in self.halves)
        key = hashlib.sha256(key.encode() + logs).hexdigest()
        table = self._table(runner, list(self.makers), 0, key)
        ranked = self.ranked(table)
        sure = ranked.index[(ranked["gain_low"] > 0) & (ranked.index != CLONES[0])]
        hopeful = ranked.index[(ranked["gain"] > 0) & (ranked.index != CLONES[0])][:RETRIED]
        # A surer bet is not worth having if a likelier one may be much better.
        if len(hopeful) and not (len(sure) and sure[0] == hopeful[0]):
            again = self._table(runner, list(hopeful), 1, key).dropna(subset="gain")
            table.update(_pooled(table.loc[again.index], again))
            ranked = self.ranked(table)
            sure = ranked.index[(ranked["gain_low"] > 0) & (ranked.index != CLONES[0])]
        return table, next(iter(sure), None)

    def safeguarded(self, refit: Policy, learner: str, least_gain: float) -> Policy:
        """A learner's fit on more episodes or, if that is surely worse, its fit in the contest."""
        result = self.halves[1].evaluate(refit)
        most = (
            result.gain.high if result.gain else result.ratio.high - 1 if result.ratio else np.inf
        )
        if most < least_gain:
            return self.makers[learner]().fit(self.halves[0].population.data)
        return refit

    @staticmethod
    def ranked(table: pd.DataFrame) -> pd.DataFrame:
        """The judged candidates, best first. The lower end counts twice as much as the gain."""
        merit = (table["gain"] + 2 * table["gain_low"]).dropna()
        return table.loc[merit.sort_values(ascending=False, kind="stable").index]

    def _table(self, runner: Runner, names: list[str], half: int, key: str) -> pd.DataFrame:
        jobs = [{"learner": name, "half": half, "key": key} for name in names]
        rows = runner.run(self, jobs, version=VERSION)
        table = rows.reindex(columns=["learner", *FIGURES, "verdict", "note"]).set_index("learner")
        table = table.reindex(names).astype(
            dict.fromkeys(FIGURES, float) | {"verdict": object, "note": object}
        )
        return table.fillna({"verdict": "unsupported", "note": "Time ran out."})


def untried(names: list[str], why: str) -> pd.DataFrame:
    """The table of candidates if no contest is held."""
    blank = dict.fromkeys(FIGURES, np.nan) | {"verdict": "unsupported", "note": why}
    return pd.DataFrame(blank, index=pd.Index(names, name="learner"))


def _pooled(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """The mean of two estimates from separate episodes, whose margins add in quadrature."""
    pooled = (one[FIGURES] + other[FIGURES]) / 2
    for end, center, sign in ("low", "value", -1), ("high", "value", 1), ("gain_low", "gain", -1):
        margins = one[end] - one[center], other[end] - other[center]
        pooled[end] = pooled[center] + sign * np.hypot(*margins) / 2
    return pooled.assign(verdict=np.where(pooled["gain_low"] > 0, "improves", "inconclusive"))


def _digest(data: Trajectories) -> bytes:
    digest = hashlib.sha256()
    for value in (getattr(data, one.name) for one in fields(data)):
        if isinstance(value, np.ndarray):
            digest.update(value.tobytes())
    return digest.digest() + repr((data.state_names, data.goal_names, data.categories)).encode()
