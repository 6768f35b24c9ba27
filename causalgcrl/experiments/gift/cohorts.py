"""The patients of one seed: every method learns from the same log and meets the same tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from causalgcrl.arrays import Floats
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.dosing import DoseSimulator
from causalgcrl.envs.icu import ICU
from causalgcrl.envs.rollouts import Episodes, rollout
from causalgcrl.envs.tumor import Tumor
from causalgcrl.envs.vitals import Vitals
from causalgcrl.experiments.gift.protocol import TAUS, Trial
from causalgcrl.runner import stream

PARTS = ("training", "validation", "test")
TRAINING_PATIENTS = {"tumor": 1000, "icu": 300}
VALIDATION_PATIENTS = 500


@dataclass(frozen=True)
class Cohorts:
    env: str
    kappa: float | None
    seed: int
    vitals: Vitals | None = None

    @cached_property
    def log(self) -> Trajectories:
        return self._simulate("training", TRAINING_PATIENTS[self.env]).log()

    @cached_property
    def unit(self) -> Floats | float:
        """Errors are in cm³ for tumours, and in the training log's deviations for the ICU."""
        return 1.0 if self.env == "tumor" else self.log.achieved.std(axis=0)

    @cached_property
    def validation(self) -> Trial:
        return self._trial(self._simulate("validation", VALIDATION_PATIENTS), max(TAUS))

    def tests(self, patients: int, taus: list[int], shifted: bool = False) -> list[Trial]:
        cohort = self._simulate("test", patients, shifted)
        return [self._trial(cohort, tau) for tau in taus]

    def _simulate(self, part: str, n: int, shifted: bool = False) -> Episodes[Any]:
        env: DoseSimulator[Any]
        if self.kappa is not None:
            env = Tumor(self.kappa, shifted)
        else:
            stays = (self.vitals or Vitals()).split(stream("stays", self.seed))
            env = ICU(stays[PARTS.index(part)], self.seed)
        return rollout(env, n, seed=stream(part, self.env, self.seed))

    def _trial(self, cohort: Episodes[Any], tau: int) -> Trial:
        rng = stream("trial", self.seed, tau, len(cohort.history))
        return Trial.draw(cohort, tau, rng, offsets=self.env == "tumor")
