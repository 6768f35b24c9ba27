"""The test protocol and `causalgcrl reproduce gift`."""

import numpy as np
import pandas as pd
import pytest

from causalgcrl.cli import reproduce_gift
from causalgcrl.experiments.gift import methods, studies, tuning
from causalgcrl.experiments.gift.cohorts import Cohorts
from causalgcrl.experiments.gift.controllers import OpenLoop
from causalgcrl.gift.deep.catalog import DEEP_LEARNERS


@pytest.fixture
def reproduce(run, tmp_path):
    return lambda options: run(
        "reproduce", "gift", *options.split(), "--workers", 1, "--out", tmp_path
    )


def test_the_recorded_doses_reach_the_icus_targets():
    cohorts = Cohorts("icu", None, 1)
    (trial,), cohort = cohorts.tests(30, [4]), cohorts._simulate("test", 30)
    doses = cohort.history.actions[np.arange(30)[:, None], trial.visible[:, None] + np.arange(4)]
    assert trial.run(OpenLoop(doses)) == pytest.approx(trial.record)


def test_controllers_see_only_their_window():
    (trial,) = Cohorts("tumor", 4.0, 1).tests(200, [6])
    shown = np.isfinite(trial.shown(trial.past).states[..., 0]).sum(axis=1)
    assert (shown == trial.visible + 1).all()
    assert 20 <= trial.visible.min() <= trial.visible.max() <= 52
    assert (np.isfinite(trial.past.states[..., 0]).sum(axis=1) > shown).any()


def test_references_and_planner(reproduce, tmp_path):
    result = reproduce(
        "--kappa 4 --methods behavior,Oracle,planner --seeds 3 --patients 150 --updates 60"
    )
    assert result.exit_code == 0
    table = pd.read_csv(tmp_path / "rmse.csv")
    assert list(table) == ["env", "kappa", "shifted", "method", "seed", "tau", "rmse"]
    last = table[table.tau == 6].set_index("method").rmse
    assert last.oracle < 0.05
    assert last.oracle < last.planner < last.behavior / 4
    assert (pd.read_csv(tmp_path / "costs.csv").iloc[0, 2:] > 0).all()
    assert {path.stem for path in tmp_path.glob("*.png")} == {"rmse", "case_study", "costs"}


def test_a_sweep(reproduce, tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "ITERATIONS", (1, 2))
    result = reproduce(
        "--study planning_steps --env icu --methods crn --seeds 1 --patients 5 --updates 1"
    )
    assert result.exit_code == 0
    table = pd.read_csv(tmp_path / "planning_steps.csv")
    assert set(zip(table.iterations, table.tau, strict=True)) == {
        (n, t) for n in (1, 2) for t in (1, 2, 4, 6)
    }


def test_the_icu_runs_on_a_users_vitals(reproduce, tmp_path):
    def attempt(hours):
        index = pd.MultiIndex.from_product([range(10), range(hours)], names=["id", "hour"])
        pd.DataFrame({"hr": np.sin(np.arange(len(index)))}, index).to_csv(tmp_path / "v.csv")
        return reproduce(
            f"--vitals {tmp_path}/v.csv --stay id --methods oracle --seeds 1 --patients 9"
        )

    assert "Give longer stays" in attempt(24).stderr
    assert attempt(30).exit_code == 0
    assert set(pd.read_csv(tmp_path / "rmse.csv").env) == {"icu"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods planer", "Did you mean 'planner'"),
        ("--env tumour", "Did you mean 'tumor'"),
        ("--env icu --shifted", "only for tumours"),
        ("--kappa nan", "kappa is nan"),
        ("--patients 10000000", "1 to 100,000 patients"),
        ("--study clip --methods crn", "Choose from: gift"),
    ],
)
def test_bad_options(reproduce, tmp_path, options, message):
    result = reproduce(options)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_every_learner_has_the_same_budget_and_uses_one_of_its_trials():
    assert set(DEEP_LEARNERS) == set(methods.LEARNERS)
    assert tuple(studies.STUDIES) == reproduce_gift.STUDIES
    assert tuning.SEED not in studies.SEEDS
    for env, tuned in methods.TUNED.items():
        for learner in DEEP_LEARNERS:
            assert len(trials := tuning.trials(learner, env)) == tuning.TRIALS
            assert tuned.get(learner, {}) in trials
