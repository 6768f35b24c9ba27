import json

import numpy as np
import pandas as pd
import pytest

import causalgcrl as cg
from causalgcrl.evaluation.contest import Contest
from causalgcrl.learners.network import Network
from causalgcrl.policies import FQI, Cloning, FromSuccesses, ModelBased


@pytest.fixture
def quick(monkeypatch):
    """Fewer simulated episodes in each round of learning, and in each evaluation."""
    monkeypatch.setattr("causalgcrl.policies.model_based.STEPS", 1000)
    monkeypatch.setattr("causalgcrl.evaluation.simulation.MOST", 1500)


def test_train_improves_reports_honestly_saves_and_resumes(walk, tmp_path, quick, run):
    walk.log(800).to_csv(tmp_path / "log.csv", index=False)
    policy = cg.train(tmp_path / "log.csv", jobs=tmp_path, workers=1, **walk.goal)
    truth, claim = walk.truth(policy), policy.evaluation.value
    assert truth > walk.truth(walk.good) - 0.05
    assert claim.low <= truth <= claim.high
    assert policy.agreement > 0.9
    assert "if state ≤" in policy.tree

    before = (tmp_path / "jobs.sqlite").read_bytes()
    words = [
        "--relabel",
        "final",
        "--target",
        "1.5",
        "--tolerance",
        "0.5",
        "--workers",
        "1",
        "--format",
        "json",
        "--jobs",
    ]
    result = run(
        "train", tmp_path / "log.csv", *words, tmp_path, "--out", tmp_path / "p.safetensors"
    )
    assert json.loads(result.stdout)["learner"] == policy.learner
    assert (tmp_path / "jobs.sqlite").read_bytes() == before
    loaded = cg.load_policy(tmp_path / "p.safetensors")
    assert walk.truth(loaded) == truth
    assert str(loaded) == str(policy)


def test_the_reported_episodes_neither_fit_nor_choose(walk, monkeypatch, quick):
    seen, judged = set(), []
    fit, compare = Cloning.fit, cg.evaluation.Evaluator.compare

    def fitting(self, data):
        seen.update(data.episode_labels if self.hindsight else ())
        return fit(self, data)

    def comparing(self, policies):
        judged.append(set(self.population.data.episode_labels))
        return compare(self, policies)

    monkeypatch.setattr(Cloning, "fit", fitting)
    monkeypatch.setattr(cg.evaluation.Evaluator, "compare", comparing)
    cg.train(walk.log(100), learner="cloning", **walk.goal)
    assert (len(seen), len(judged[-1]), seen & judged[-1]) == (80, 20, set())


def test_a_refit_that_collapses_is_not_returned(walk):
    log = cg.read_trajectories(walk.log(600))
    whole = cg.evaluation.Evaluator(log, cg.Goal.of(log, **walk.goal))
    first = np.arange(600) < 300
    contest = Contest({"fqi": lambda: FQI(**walk.goal)}, (whole.part(first), whole.part(~first)))
    assert contest.safeguarded(walk.good, "fqi", 0.3) is walk.good
    assert isinstance(contest.safeguarded(0, "fqi", 0.3), FQI)


def test_where_actions_do_nothing_it_returns_a_clone(quick):
    rng = np.random.default_rng(0)
    log = cg.Trajectories.from_arrays(rng.normal(size=(400, 3)), rng.random((400, 2)) < 0.8)
    policy = cg.train(log, relabel="final", target=0, workers=1)
    assert "No candidate surely beats" in policy.reason
    past = cg.History(rng.normal(size=(4000, 1, 1)), np.empty((4000, 0, 1)))
    assert policy.act(past).mean() == pytest.approx(0.8, abs=0.06)


def test_successes_alone_are_enough(walk):
    policy = FromSuccesses(**walk.goal).fit(walk.log(3000, failures=0))
    assert walk.truth(policy) > walk.truth(walk.good) - 0.08


def test_a_gamble_misleads_cloning_but_not_the_model_based_learner(quick):
    """A small dose gains 1 for sure. A large one gains 1 or -1, and is logged far more often."""
    rng = np.random.default_rng(0)
    doses = np.where(rng.random(3000) < 0.85, 0.8, 0.2) + 0.08 * rng.normal(size=3000)
    after = np.where(doses > 0.5, rng.choice([-1, 1], 3000), 1) + 0.05 * rng.normal(size=3000)
    log = cg.Trajectories.from_arrays(np.column_stack([0 * after, after]), doses[:, None])
    start, goal = (
        cg.History(np.zeros((1, 1, 1)), np.empty((1, 0, 1))),
        {"target": 1, "tolerance": 0.3},
    )
    assert Cloning(**goal).fit(log).act(start) > 0.5 > ModelBased(**goal).fit(log).act(start)


def test_without_a_target_it_seeks_the_highest_return(walk, quick):
    policy = ModelBased(rounds=20).fit(walk.log(300))
    assert walk.run(500, policy)[1].mean() > 0.95


def test_a_policy_for_one_target_refuses_another(walk, quick):
    policy = ModelBased(rounds=1, **walk.goal).fit(walk.log(50))
    with pytest.raises(cg.InputError, match="fitted for ending at"):
        policy.act(cg.History(np.zeros((1, 1, 1)), np.empty((1, 0, 1))), goal=[0])


def test_labels_go_in_and_come_out(walk, quick):
    log = walk.log(200)
    log = log.assign(
        action=log["action"].map({0: "wait", 1: "treat"}),
        site=np.array(["a", "b"])[log["episode"] % 2],
    )
    policy = cg.train(log, state="site,state", goal="state", learner="model-based", **walk.goal)
    past = cg.History(np.array([[["b", -1.0]]], dtype=object), np.empty((1, 0, 1)))
    assert policy.act(past).tolist() == [["treat"]]
    assert policy.act(past, mask=policy.actions_[:, 0] == "wait").tolist() == [["wait"]]
    assert "action = treat" in policy.tree


def test_too_few_episodes_are_refused():
    with pytest.raises(cg.InputError, match="It takes 5"):
        cg.train(pd.DataFrame({"episode": 0, "state": [0, 1], "action": [0, 1]}), target=1)


def test_a_mean_of_networks_is_one_network():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(10, 3))
    members = [Network(inputs, np.zeros(2), rng, (4, 5)) for _ in range(3)]
    for member in members:
        member.weights += rng.normal(size=member.weights.shape)
    expected = np.mean([member(inputs) for member in members], axis=0)
    assert np.allclose(Network.mean_of(members)(inputs), expected, atol=1e-4)
