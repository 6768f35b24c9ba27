"""The opening: its estimates against the truth, and what the checks make of them."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import causalgcrl as cg
from causalgcrl.auditing import Check, Status
from causalgcrl.auditing.checks import CHECKS
from causalgcrl.auditing.leaks import Leaks
from causalgcrl.auditing.outlook import Request, conclude
from causalgcrl.auditing.trials import Trials
from causalgcrl.data.goal import Goal
from causalgcrl.envs import IG1, rollout
from causalgcrl.evaluation.evaluator import Evaluator
from causalgcrl.evaluation.results import Evaluation
from causalgcrl.intervals import Estimate


def test_the_intervals_cover_the_fitted_policies_true_success():
    log = rollout(IG1(), 1200, seed=3).log()
    outlook = cg.audit(log, relabel="final", target=2.4).policies
    assert outlook.verdict in ("harms", "fails_to_improve")  # It truly loses about 0.04.
    assert outlook.repair in outlook.command

    def truth(name):
        runs = [rollout(IG1(), 2000, fit, goal=[2.4], seed=1).log() for fit in outlook.fitted[name]]
        return np.mean([outlook.target.successes(run) for run in runs])

    for name in ("hindsight", "hindsight_sampled", outlook.repair):
        _, low, high = outlook.success[name]
        assert low - 0.015 < truth(name) < high + 0.015 < low + 0.2
    assert outlook.loss.value == pytest.approx(truth(outlook.repair) - truth("hindsight"), abs=0.05)


def bandit(chances, habit, n=3000):
    """One step, whose success is the next state."""
    rng = np.random.default_rng(0)
    actions = (rng.random(n) < habit).astype(int)
    won = 1.0 * (rng.random(n) < np.take(chances, actions))
    states = np.column_stack([2 + 0 * won, won])
    return cg.Trajectories.from_arrays(states, actions[:, None], won[:, None])


def test_the_counterexample_to_lemma_3_ends_in_a_command_that_runs(run, tmp_path, monkeypatch):
    log = bandit([0.8, 0.2], 0.9)
    rows = (f"{i},2,{log.actions[2 * i, 0]},{log.rewards[2 * i]}" for i in range(3000))
    monkeypatch.chdir(tmp_path)
    Path("my log.csv").write_text("\n".join(["episode,state,action,reward", *rows]))
    report = cg.audit("my log.csv", relabel="return", target=[1])
    outlook = report.policies
    assert (outlook.verdict, report.checks["behavior_prior"].status) == ("harms", "found")
    values = [outlook.success[name].value for name in outlook.titles]
    assert values == pytest.approx([0.26, 0.2, 0.38, 0.8], abs=0.06)
    assert run(*shlex.split(outlook.command)[1:], "--workers", 1).exit_code == 0
    assert Path("policy.safetensors").exists()


def test_no_learner_is_advised_when_hindsight_loses_nothing():
    report = cg.audit(bandit([0.2, 0.8], 0.5), target=1)
    assert report.checks["hindsight"].status == "found"
    assert (report.policies.step, report.policies.command) == ("Keep hindsight imitation.", None)


def test_a_log_of_successes_is_not_taken_for_the_population():
    log = bandit([0.8, 0.2], 0.5)
    outlook = cg.audit(log.select(log.rewards[::2] == 1), target=1).policies
    assert (outlook.verdict, outlook.success) == ("unsupported", {})
    assert "--population-success" in outlook.step


def test_continuous_actions_and_logged_goals_get_an_opening():
    rng = np.random.default_rng(0)
    actions = rng.normal(size=(600, 1))
    log = cg.Trajectories.from_arrays(np.pad(actions, ((0, 0), (1, 0))).cumsum(axis=1), actions)
    log = replace(log, desired=rng.uniform(-1, 1, (600, 1))[log.episode])
    outlook = cg.audit(log, relabel="final", tolerance=0.3).policies
    assert (outlook.verdict, outlook.repair) == ("improves", "model-based")
    assert outlook.success["behavior"].value == pytest.approx(0.2, abs=0.05)
    assert outlook.success["hindsight"].value > 0.8


def opening(found=(), leaks=None, imitation="improves", repair="improves", loss=(0.2, 0.1, 0.3)):
    """The conclusion from made-up trials and checks."""
    log = bandit([0.4, 0.6], 0.5, 100)
    whole = Evaluator(log, Goal.of(log, "final", 1))
    verdicts = {"hindsight": imitation, "fqi": repair}
    results = {k: Evaluation(k, v, "", Estimate(0.6, 0.5, 0.7)) for k, v in verdicts.items()}
    trials = Trials(whole.behavior(), results, {"fqi": Estimate(*loss)})
    checks = {k: Check(Status.FOUND if k in found else Status.CLEAR, "", "") for k in CHECKS}
    request = Request(None, {"target": 1, "gamma": None})
    return conclude(trials, checks, leaks or Leaks({}, []), whole.population, request)


def test_a_finding_qualifies_the_opening_or_withholds_it():
    assert opening().command == "causalgcrl.train(data, target=1, learner='fqi')"
    assert not opening().summary.startswith("If")
    assert opening(["confounding"]).summary.startswith("If the logged propensities close the back")
    assert "integrity" in opening(leaks=Leaks({}, ["late"])).summary
    for withheld in opening(["selection"]), opening(leaks=Leaks({"s0": "the reward"}, [])):
        assert (withheld.verdict, withheld.loss) == ("unsupported", None)
        assert "hindsight" not in withheld.success and "audit" in withheld.command


@pytest.mark.parametrize(
    ("imitation", "repair", "loss", "step"),
    [
        ("harms", "harms", (0.2, 0.1, 0.3), "Keep the behaviour policy"),
        ("harms", "inconclusive", (0.2, 0.1, 0.3), "Keep the behaviour policy"),
        ("inconclusive", "improves", (0.1, -0.05, 0.25), "Train fqi"),
        ("improves", "improves", (0.1, -0.05, 0.25), "Keep hindsight"),
        ("improves", "improves", (0.02, 0.01, 0.03), "Keep hindsight"),
    ],
)
def test_only_a_repair_that_surely_helps_is_advised(imitation, repair, loss, step):
    assert opening(imitation=imitation, repair=repair, loss=loss).step.startswith(step)
