"""Which jobs make each table and figure of the GIFT paper."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from causalgcrl.envs.tumor import Tumor
from causalgcrl.envs.vitals import read_vitals
from causalgcrl.errors import InputError, suggest
from causalgcrl.experiments.gift import methods as known
from causalgcrl.experiments.gift import tuning
from causalgcrl.experiments.gift.cohorts import Cohorts
from causalgcrl.experiments.gift.evaluation import VERSION, evaluate
from causalgcrl.experiments.gift.methods import Settings
from causalgcrl.experiments.gift.protocol import TAUS
from causalgcrl.experiments.gift.reports import report
from causalgcrl.files import PathLike
from causalgcrl.runner import Job, Runner

SEEDS = (10, 101, 1010, 10101, 101010)
MOST_PATIENTS = 100_000
CLIPS = (0.01, 0.05, 0.1, 0.5, 1.0, 2.0, 10.0, 20.0, 100.0, 200.0)
ITERATIONS = (10, 30, 100, 300)
CURVE_TAUS = [1, 2, 4, 6]
STUDIES: dict[str, tuple[tuple[str, ...], tuple[float | None, ...]]] = {
    # The methods of each study, and its values of κ. None stands for the ICU.
    "rmse": ((*known.REFERENCES, *known.LEARNERS), (4.0, None, 2.0, 3.0)),
    "ablations": (("gift", *known.ABLATIONS), (4.0, None, 2.0)),
    "clip": (("gift",), (3.0, None)),
    "hit_ratio": (("gift",), (3.0, None)),
    "planning_steps": (known.OUTCOME_MODELS, (4.0, None)),
    "replanning": (known.OUTCOME_MODELS, (4.0, None)),
    "tuning": (known.LEARNERS, (4.0, None)),
}


@dataclass(frozen=True, kw_only=True)
class Study:
    """What to run. With no `env`, `kappa`, `shifted` or `vitals`, it is the paper's settings."""

    name: str = "rmse"
    env: Sequence[str] = ()
    kappa: Sequence[float] = ()
    shifted: bool = False
    methods: Sequence[str] = ()
    seeds: Sequence[int] = SEEDS
    patients: int = 2000
    vitals: Settings | None = None
    """The arguments of `read_vitals`, for an ICU on real vitals."""
    updates: int | None = None
    """Replaces every learner's number of updates."""
    device: str = "cpu"

    def __post_init__(self) -> None:
        _among("study", [self.name], STUDIES)
        _among("simulator", self.env, ("tumor", "icu"))
        _among(
            "method", self.methods, known.METHODS if self.name == "rmse" else STUDIES[self.name][0]
        )
        if not 1 <= self.patients <= MOST_PATIENTS or min(self.seeds, default=-1) < 0:
            raise InputError(f"Give 1 to {MOST_PATIENTS:,} patients, and seeds from 0 up.")
        if self.shifted and "icu" in self._envs():
            raise InputError("Shifted targets exist only for tumours. Drop --shifted or the ICU.")
        if self.vitals and "icu" not in self._envs():
            raise InputError("Only the ICU uses vitals. Give --env icu, or drop --vitals.")
        for kappa in self.kappa:
            Tumor(kappa)

    def jobs(self) -> list[Settings]:
        """In order of seed, so that a run cut short has whole tables with fewer seeds."""
        methods = self.methods or STUDIES[self.name][0]
        seeds = [tuning.SEED] if self.name == "tuning" else self.seeds
        vitals = self._vitals()
        jobs = []
        for seed, (kappa, targets), method in product(seeds, self._conditions(), methods):
            env = "icu" if kappa is None else "tumor"
            job = {
                "env": env,
                "kappa": kappa,
                "seed": int(seed),
                "method": method,
                "settings": known.settings_of(method, env),
                "searches": known.SEARCHES if method in known.OUTCOME_MODELS else {},
                "targets": targets,
                "taus": list(TAUS),
                "patients": self.patients,
                "vitals": vitals if env == "icu" else None,
            }
            shared = {"device": self.device} | ({"updates": self.updates} if self.updates else {})
            for variant in self._variants(job):
                settings = {} if method in known.REFERENCES else variant["settings"] | shared
                jobs.append(variant | {"settings": settings})
        return jobs

    def _envs(self) -> Sequence[str]:
        tumour = ["tumor"] if self.kappa or self.shifted else []
        return self.env or tumour + (["icu"] if self.vitals else [])

    def _conditions(self) -> list[tuple[float | None, list[bool]]]:
        """Each κ, and which targets to test there: shifted or not."""
        usual, envs = STUDIES[self.name][1], self._envs()
        if not envs:
            both = self.name in ("rmse", "ablations")
            return [(kappa, [False, True] if both and kappa == 4 else [False]) for kappa in usual]
        kappas = {"tumor": [float(kappa) for kappa in self.kappa] or usual[:1], "icu": [None]}
        return [(kappa, [self.shifted]) for env in envs for kappa in kappas[env]]

    def _variants(self, job: Settings) -> Iterator[Settings]:
        sweeps = {
            "clip": ("clip_high", CLIPS),
            "hit_ratio": ("hit_ratio", tuning.HIT_RATIOS[job["env"]]),
        }
        if self.name in sweeps:
            setting, values = sweeps[self.name]
            for value in values:
                yield job | {"settings": job["settings"] | {setting: value}, "taus": CURVE_TAUS}
        elif self.name == "planning_steps":
            searches = {f"_{n}": known.SEARCHES[""] | {"iterations": n} for n in ITERATIONS}
            yield job | {"searches": searches, "taus": CURVE_TAUS}
        elif self.name == "replanning":
            yield job | {"searches": known.REPLANNING, "taus": [max(TAUS)]}
        elif self.name == "tuning":
            searches = {k: search for k, search in job["searches"].items() if "converged" in k}
            quick = {"searches": searches, "taus": [max(TAUS)], "patients": tuning.PATIENTS}
            for settings in tuning.trials(job["method"], job["env"]):
                yield job | quick | {"settings": settings}
        else:
            yield job

    def _vitals(self) -> Settings | None:
        """The table's arguments and a digest of its values, once it is known to be usable."""
        if not self.vitals:
            return None
        table = read_vitals(**self.vitals)
        Cohorts("icu", None, 0, table).tests(1, [max(TAUS)])
        digest = hashlib.sha256(table.stays.tobytes()).hexdigest()  # type: ignore[union-attr]
        return self.vitals | {"table": str(Path(self.vitals["table"]).resolve()), "digest": digest}


def reproduce_gift(
    study: str = "rmse", *, out: PathLike, runner: Runner | None = None, **options: Any
) -> pd.DataFrame:
    """Run a study, write its tables and figures in `out`, and return its summary.

    Parameters
    ----------
    study : str
        One of `STUDIES`.
    out : path-like
        The folder for the tables, the figures and the finished jobs.
    runner : Runner, optional
        By default one worker for each core.
    **options
        The fields of `Study`, such as `methods`, `seeds` and `patients`.
    """
    jobs = Study(name=study, **options).jobs()
    if any(job["method"] not in known.REFERENCES for job in jobs):
        import_module("causalgcrl.gift.deep.catalog")
        # Until it is asked, torch has not chosen its threads, and would undo the runner's limit.
        import_module("torch").get_num_threads()
    runs = replace(runner or Runner(), out=out).run(
        evaluate, jobs, version=VERSION, seconds=_seconds
    )
    return runs if runs.empty else report(study, runs, Path(out))


def _seconds(job: Job) -> float:
    return 2 if job["method"] in known.REFERENCES else 60 + 15 * len(job["searches"])


def _among(kind: str, names: Sequence[str], options: Any) -> None:
    for name in names:
        if name not in options:
            raise InputError(f"Unknown {kind} {name!r}. {suggest(name, options)}")
