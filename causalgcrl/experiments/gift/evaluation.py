"""One job: train one method on one seed's log, and score it on that seed's test patients."""

import time
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from causalgcrl.data.history import History
from causalgcrl.envs.rollouts import Actor
from causalgcrl.envs.vitals import read_vitals
from causalgcrl.experiments.gift.cohorts import Cohorts
from causalgcrl.experiments.gift.controllers import ClosedLoop, OpenLoop, Oracle
from causalgcrl.experiments.gift.methods import PAPER, REFERENCES, REPLANNING, Settings, learner_of
from causalgcrl.experiments.gift.protocol import Trial

VERSION = 1
Control = Callable[[Trial], Actor | None]


def evaluate(
    *,
    env: str,
    kappa: float | None,
    seed: int,
    method: str,
    settings: Settings,
    searches: dict[str, Settings],
    targets: list[bool],
    taus: list[int],
    patients: int,
    vitals: Settings | None,
) -> list[dict[str, Any]]:
    """A row for each of `searches`, `targets` (whether shifted) and `taus`."""
    table = vitals and read_vitals(**{k: v for k, v in vitals.items() if k != "digest"})
    cohorts = Cohorts(env, kappa, seed, table or None)
    tests = {shifted: cohorts.tests(patients, taus, shifted) for shifted in targets}
    controls: dict[str, tuple[Control, Settings]] = {}
    if method in REFERENCES:
        controls[""] = partial(_reference, method, cohorts), {}
    else:
        learner, seconds = _train(method, settings, cohorts)
        for ending, search in (searches or {"": {}}).items():
            policy = copy(learner)
            vars(policy).update(search)
            costs = _costs(policy, tests[targets[0]][-1]) | {"training_seconds": seconds}
            controls[ending] = partial(_learned, policy, replans=ending in REPLANNING), costs
    rows = []
    for ending, (control, costs) in controls.items():
        for shifted, trials in tests.items():
            for trial in trials:
                outcomes, case = trial.run(control(trial)), trial.case(cohorts.unit)
                rows.append(
                    {
                        "method": method + ending,
                        "shifted": shifted,
                        "tau": trial.tau,
                        "rmse": trial.rmse(outcomes, cohorts.unit),
                        "path": outcomes[case],
                        "record": trial.record[case],
                        **costs,
                    }
                )
    return rows


def _reference(method: str, cohorts: Cohorts, trial: Trial) -> Actor | None:
    if method == "constant":
        return OpenLoop(np.full((len(trial.past), trial.tau, len(trial.env.action_names)), 0.5))
    return Oracle(trial, cohorts.unit) if method == "oracle" else None


def _learned(policy: Any, trial: Trial, replans: bool) -> Actor:
    if getattr(policy, "mode", None) == "episode" and not replans:
        return OpenLoop(policy.plan(trial.shown(trial.past), trial.goal, trial.tau))
    return ClosedLoop(trial, policy)


def _train(method: str, settings: Settings, cohorts: Cohorts) -> tuple[Any, float]:
    """Learners with no forecast to check choose a checkpoint by steering validation patients."""
    from causalgcrl.gift.deep.catalog import DEEP_LEARNERS

    def score(policy: Any) -> float:
        trial = cohorts.validation
        return trial.rmse(trial.run(ClosedLoop(trial, policy)), cohorts.unit)

    name = learner_of(method)
    learner, log = DEEP_LEARNERS[name](**PAPER[name] | settings, seed=cohorts.seed), cohorts.log
    began = time.process_time()
    learner.fit(log, None if learner.forecasts else score)
    return learner, time.process_time() - began


def _costs(policy: Any, trial: Trial) -> Settings:
    """Figure 5: the size of the network, and the work of one decision for one patient."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    past = trial.shown(trial.past)
    decide = partial(
        policy.act, History(past.states[:1], past.actions[:1]), trial.goal[:1], trial.tau
    )
    decide()
    began, repeats = time.process_time(), 0
    while (spent := time.process_time() - began) < 0.1:
        decide()
        repeats += 1
    # The counter cannot see inside a fused LSTM. Every iteration of a search costs the same.
    iterations, brief, counts = getattr(policy, "iterations", 1), copy(policy), []
    for brief.iterations in (1, 2):
        with (
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            FlopCounterMode(display=False) as counter,
        ):
            brief.act(*decide.args)
        counts.append(counter.get_total_flops())
    return {
        "parameters": sum(weights.numel() for weights in policy.network_.parameters()),
        "decision_mflop": (counts[0] + (iterations - 1) * (counts[1] - counts[0])) / 1e6,
        "decision_ms": 1000 * spent / repeats,
    }
