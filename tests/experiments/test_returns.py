import pandas as pd
import pytest

from causalgcrl.experiments.returns import figures, studies, tasks
from causalgcrl.runner import Runner

SMALL = "--learner GLM --env cg1 --sigma 0.1 --sizes 50,1000 --iterations 2 --workers 1"


def test_the_command_writes_its_results_and_resumes(run, tmp_path, monkeypatch):
    result = run("reproduce", "returns", *SMALL.split(), "--out", tmp_path)
    assert "4 jobs to run" in result.stderr
    assert "debiased" in result.stdout
    table = pd.read_csv(tmp_path / "returns.csv")
    assert list(table)[:7] == ["env", "sigma", "n", "learner", "method", "mean", "se"]
    means = table[table.n == 1000].set_index("method")["mean"]
    assert means.behavior < means.gcrl_sl < min(means.fqi, means.debiased) <= means.optimal
    pictures = {path.stem for path in tmp_path.glob("*.png")}
    assert pictures == {"returns_glm", "distance", "learners", "shortfall", "experts"}

    for name in ("curves", "shortfall", "experts"):
        monkeypatch.setattr(figures, name, lambda *args: None)
    again = run("reproduce", "returns", *SMALL.split(), "--out", tmp_path)
    assert (again.stdout, again.stderr) == (result.stdout, "")
    run("reproduce", "returns", *SMALL.split(), "--out", tmp_path, "--seed", 1)
    other = pd.read_csv(tmp_path / "returns.csv")
    assert set(other.iterations) == {2}
    assert not other["mean"].equals(table["mean"])


def test_train_joins_a_finished_run_on_the_same_logs(tmp_path, monkeypatch):
    """`train` is made to pick FQI with the GLM, so it must score just what `fqi` does."""
    logs = []

    def train(log, workers, seed):
        logs.append(log)
        return tasks.METHODS["fqi"]("glm", seed=seed).fit(log)

    monkeypatch.setattr(tasks, "train", train)
    monkeypatch.setattr(studies, "_write", lambda tables, out: None)
    settings = {"learners": ["glm", "gam"], "envs": ["ig1"], "sigmas": [1], "sizes": [200]}
    settings |= {"iterations": 2, "runner": Runner(tmp_path, workers=1, progress=False)}
    before = studies.reproduce_returns(tmp_path, **settings).returns
    assert not logs

    after = studies.reproduce_returns(tmp_path, **settings, train=True).returns
    assert [log.propensity for log in logs] == [None, None]
    pd.testing.assert_frame_equal(after[after.method != "train"], before)
    means = after.set_index(["learner", "method"])["mean"]
    assert means["glm", "train"] == means["gam", "train"] == means["glm", "fqi"]


def test_train_nears_the_optimum():
    job = {"env": "cg1", "sigma": 0.01, "n": 200, "validation": 100, "iteration": 0, "seed": 0}
    (row,) = tasks.trained(**job)
    assert row["return"] == pytest.approx(2, abs=0.1)


def test_a_method_cut_short_is_compared_on_the_logs_that_it_finished():
    returns = [
        {"behavior": 0, "gcrl_sl": 1, "fqi": 2, "optimal": 3, "train": 3},
        {"behavior": 0, "gcrl_sl": 1, "fqi": 4, "optimal": 7},
    ]
    runs = pd.DataFrame(
        {"iteration": iteration, "method": method, "return": value}
        for iteration, row in enumerate(returns)
        for method, value in row.items()
    )
    gaps = studies._gaps(runs.assign(env="cg1", sigma=1.0, n=50, learner="glm"))
    assert gaps[["method", "mean", "iterations"]].to_numpy().tolist() == [
        ["fqi", 0.5, 2],
        ["train", 1.0, 1],
    ]


@pytest.mark.parametrize(("env", "culprits"), [("cg1", {"step"}), ("ig1", {"step", "habit"})])
def test_the_causes_add_up_to_the_gap(env, culprits):
    job = {"env": env, "sigma": 0.1, "n": 3000, "validation": 200, "iteration": 0, "seed": 0}
    gains = {row["cause"]: row["gain"] for row in tasks.shortfall(**job)}
    means = {
        r["method"]: r["return"] for r in tasks.curves(**job, learner="glm", methods=["gcrl_sl"])
    }
    assert sum(gains.values()) == pytest.approx(means["optimal"] - means["gcrl_sl"])
    assert {cause for cause in tasks.CAUSES if gains[cause] > 0.3} == culprits


def test_experts_logs_bias_the_effect_however_many():
    rows = {row["log"]: row for row in tasks.experts("ig1", 1.0, 5000, 10, 0, 0)}
    assert rows["all"]["effect"] == pytest.approx(-0.9, abs=0.1)
    assert rows["experts"]["effect"] > -0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--learner gml", "Unknown learner"),
        ("--env cg2", "cg1"),
        ("--sigma -1", "sigma"),
        ("--sizes 1", "from 20"),
        ("--iterations 100000000", "jobs"),
        ("--minutes 0", "No job finished"),
    ],
)
def test_bad_settings_are_refused_before_any_work(run, tmp_path, options, message):
    result = run("reproduce", "returns", *SMALL.split(), *options.split(), "--out", tmp_path)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.glob("*.csv"))
