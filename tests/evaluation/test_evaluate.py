import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

import causalgcrl as cg
from causalgcrl.envs import frozen_lake, rollout
from causalgcrl.evaluation import Evaluator


def covers(estimate, truth):
    return estimate.low - 0.005 <= truth <= estimate.high + 0.005


def test_intervals_are_as_wide_as_the_errors(walk):
    """An interval cut to a half, or stretched to three times, would fail."""
    truth, scores = walk.truth(walk.good), []
    for seed in range(10):
        log = walk.log(200, seed).drop(columns=["propensity", "reward"])
        value, low, high = cg.evaluate(walk.good, log, **walk.goal).value
        scores.append((value - truth) / ((high - low) / 4))
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_policies_share_a_fit_and_get_paired_differences(walk):
    policies = {"good": walk.good, "never": 0, "always": "1"}
    results = cg.evaluate(policies, walk.log(), **walk.goal)
    truths = {"good": walk.truth(walk.good), "always": walk.truth(lambda s: 1)}
    assert covers(results["good"].behavior, walk.truth())
    assert covers(results.differences["good", "always"], truths["good"] - truths["always"])
    assert covers(results["good"].mean_return, walk.run(40_000, walk.good)[0][:, 1:].sum(1).mean())
    assert [results[name].verdict for name in ("good", "never")] == ["improves", "harms"]
    assert json.loads(json.dumps(results.to_dict()))["policies"]["good"]["value"]["low"] > 0.5


def test_a_finite_mdp_against_its_simulator():
    lake = frozen_lake(True)
    log, down = rollout(lake, 3000).log(), lambda states: np.ones(len(states))

    class Down:
        def act(self, history, goal=None, remaining=None):
            return down(history.states)[:, None]

    truth = rollout(lake, 40_000, Down(), seed=1).rewards.sum(axis=1).mean()
    assert covers(cg.evaluate(down, log, relabel="return", target=1).value, truth)


@pytest.mark.parametrize("horizon", [3, 8])
def test_another_horizon(walk, horizon):
    result = cg.evaluate(walk.good, walk.log(), horizon=horizon, **walk.goal)
    assert covers(result.value, walk.truth(walk.good, steps=horizon))
    assert covers(result.behavior, walk.truth(steps=horizon))


def test_dropouts_are_censored(walk):
    log = walk.log(2000)
    leaves = (log["state"] > 0.8) & (np.random.default_rng(0).random(len(log)) < 0.4)
    log = log[leaves.groupby(log["episode"]).cumsum() - leaves == 0].assign(terminal=False)
    log.loc[leaves, ["action", "reward"]] = np.nan
    result = cg.evaluate(walk.good, log, **walk.goal)
    assert covers(result.behavior, walk.truth())
    assert covers(result.value, walk.truth(walk.good))


def test_survival_with_no_covariates_is_kaplan_meier():
    rng = np.random.default_rng(0)
    death, leave = rng.geometric(0.05, 800), np.minimum(rng.geometric(0.1, 800), 12)
    length, died = np.minimum(death, leave), death <= leave
    episode, step = np.nonzero(np.arange(12) < length[:, None])
    event = died[episode] & (step == length[episode] - 1)
    table = {"episode": episode, "state": 0, "action": 0, "reward": -1.0 * event, "terminal": event}
    log = cg.read_trajectories(pd.DataFrame(table))
    value, low, high = Evaluator(log, cg.Goal.of(log, "return", 0)).behavior().value
    expected = SurvfuncRight(length, died)
    assert value == pytest.approx(expected.surv_prob[-1], abs=0.005)
    assert high - low == pytest.approx(3.92 * expected.surv_prob_se[-1], rel=0.1)


@pytest.mark.parametrize(("steps", "seeds"), [(1, 4), (4, 1)])
def test_logged_propensities_undo_a_hidden_confounder(walk, steps, seeds):
    logs = [walk.log(3000, seed, steps=steps, hidden=1) for seed in range(seeds)]
    truth = walk.run(40_000, lambda s: 1, steps=steps, hidden=1)[0][:, 1:].sum(axis=1).mean()
    logged = np.mean([cg.evaluate(1, log).value for log in logs], axis=0)
    assert covers(cg.Estimate(*logged), truth)
    assert not covers(cg.evaluate(1, logs[0].drop(columns="propensity")).value, truth)


def test_bounds_hold_a_hidden_confounder(walk):
    log = walk.log(3000, hidden=0.25).drop(columns="propensity")
    plain, bounded = (cg.evaluate(walk.good, log, gamma=g, **walk.goal) for g in (None, 2))
    assert covers(bounded.value, walk.truth(walk.good, hidden=0.25))
    assert bounded.value.low < plain.value.low - 0.05
    overturned = cg.evaluate(walk.good, log, gamma=plain.overturning_gamma, **walk.goal)
    assert overturned.gain.low == pytest.approx(0, abs=1e-3)


def test_a_confounder_that_history_only_hints_at_is_unsupported():
    rng = np.random.default_rng(0)
    states, actions, frailty = np.zeros((1500, 7)), np.zeros((1500, 6)), rng.normal(size=1500)
    for t in range(6):
        actions[:, t] = rng.normal(size=1500) < 2 * frailty
        states[:, t + 1] = 0.5 * actions[:, t] + 0.5 * states[:, t] - frailty
        frailty = 0.7 * frailty + 0.7 * rng.normal(size=1500)
    result = cg.evaluate(1, cg.Trajectories.from_arrays(states, actions), relabel="final", target=1)
    assert (result.verdict, result.value) == ("unsupported", None)


@pytest.mark.parametrize("told", [False, True])
def test_dropped_failures_are_put_back(walk, told):
    rate = walk.truth()
    log = walk.log(3000, failures=0.2)
    result = cg.evaluate(walk.good, log, population_success=rate if told else None, **walk.goal)
    assert covers(result.behavior, rate)
    assert covers(result.value, walk.truth(walk.good))
    assert result.value.high - result.value.low < 0.2


def test_successes_alone_give_a_ratio_and_never_pass_for_the_population(walk):
    log = walk.log(4000, failures=0)
    result = cg.evaluate(walk.good, log, **walk.goal)
    assert (result.value, result.behavior, result.verdict) == (None, None, "improves")
    assert covers(result.ratio, walk.truth(walk.good) / walk.truth())
    blind = cg.evaluate(walk.good, log.drop(columns="propensity"), **walk.goal)
    assert blind.verdict == "unsupported"
    assert "no failures" in blind.reason


def test_selection_on_something_else_is_unsupported(walk):
    log = walk.log(3000)
    log = log[log.groupby("episode")["action"].transform("first") == 1]
    assert cg.evaluate(walk.good, log, **walk.goal).verdict == "unsupported"


def test_leaving_the_log_widens_the_interval_and_is_located():
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(3000, 4)), rng.integers(2, size=(3000, 3))
    actions[states[:, :3] > 1] = 0
    log = cg.Trajectories.from_arrays(states, actions)
    results = cg.evaluate({"in": 0, "out": 1, "new": 7}, log, relabel="final", target=0)
    assert results["in"].outside < 0.02 < 0.3 < results["out"].outside
    assert results["out"].value.high - results["out"].value.low > 0.3
    assert "s0 1." in results["out"].where
    assert results["new"].verdict == "unsupported"


def test_clusters_widen_the_interval(walk):
    log = walk.log(60)
    copies = pd.concat(
        log.assign(cluster=log["episode"], episode=log["episode"] + 60 * k) for k in range(10)
    )
    apart, together = (
        cg.evaluate(walk.good, table, **walk.goal).behavior
        for table in (copies.drop(columns="cluster"), copies)
    )
    assert together.high - together.low > 2.5 * (apart.high - apart.low)


def test_labels_gaps_units_and_order_change_little(walk):
    log, rng = walk.log(800), np.random.default_rng(0)
    log = log.assign(
        state=(1000 * log["state"]).mask(rng.random(len(log)) < 0.1),
        action=log["action"].map({0: "wait", 1: "Treat"}),
        site=np.array(["north", "south"])[log["episode"] % 2],
    ).sample(frac=1, random_state=0)

    def policy(states):
        assert set(states[:, 0]) == {"north", "south"}
        return np.where(states[:, 1] < 1500, "treat", "wait")

    options = {"state": "site,state", "goal": "state", "target": 1500, "tolerance": 500}
    result = cg.evaluate(policy, log, relabel="final", **options)
    assert covers(result.value, walk.truth(walk.good))
    assert covers(result.behavior, walk.truth())


def test_each_episode_has_its_own_goal_and_actions_are_continuous():
    def run(n, noise):
        rng = np.random.default_rng(0)
        goals, states, actions = rng.uniform(-2, 2, n), np.zeros((n, 5)), np.zeros((n, 4))
        for t in range(4):
            actions[:, t] = 0.5 * (goals - states[:, t]) + noise * rng.normal(size=n)
            states[:, t + 1] = states[:, t] + actions[:, t] + 0.2 * rng.normal(size=n)
        return goals, states, actions

    class Steady:
        def act(self, history, goal, remaining):
            return 0.5 * (goal - history.states[:, -1])

    goals, states, actions = run(600, 0.6)
    log = cg.Trajectories.from_arrays(states, actions, desired=goals.repeat(5)[:, None])
    goals, states, _ = run(40_000, 0)
    result = cg.evaluate(Steady(), log, relabel="final", tolerance=0.3)
    assert covers(result.value, np.mean(abs(states[:, -1] - goals) <= 0.3))


def test_rows_without_a_choice_keep_the_logged_behaviour(walk):
    log = walk.log(1000)
    log["eligible"] = log["step"] >= 3

    class Late:
        def act(self, history, goal=None, remaining=None):
            treat = 0.1 + 0.8 / (1 + np.exp(0.5 * history.states[:, -1]))
            return (np.random.default_rng(remaining).random(treat.shape) < treat) | (remaining <= 2)

    assert covers(cg.evaluate(1, log, **walk.goal).value, walk.truth(Late()))


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (lambda states: np.zeros(3), {}, "shape"),
        (lambda states: states * np.nan, {}, "finite"),
        ("maybe", {}, "maybe"),
        (1, {"gamma": 0.5}, "gamma"),
        (1, {"horizon": 0}, "horizon"),
        (1, {"population_success": 25}, "share"),
    ],
)
def test_bad_input_is_named(walk, policy, options, message):
    with pytest.raises(cg.InputError, match=message):
        cg.evaluate(policy, walk.log(15), **walk.goal, **options)


@pytest.mark.parametrize("episodes", [1, 3, 8, 12])
@pytest.mark.parametrize("steps", [1, 2])
def test_tiny_logs_claim_nothing(walk, episodes, steps):
    result = cg.evaluate(walk.good, walk.log(episodes, steps=steps), **walk.goal)
    assert result.verdict in ("unsupported", "inconclusive")


def test_the_command(walk, run, tmp_path):
    walk.log(300).to_csv(tmp_path / "log.csv", index=False)
    words = [
        "--relabel",
        "final",
        "--target",
        "1.5",
        "--tolerance",
        "0.5",
        "--always",
        "0",
        "--always",
        "1",
        "--strict",
    ]
    result = run("evaluate", tmp_path / "log.csv", *words, "--plot", tmp_path / "plot.png")
    assert result.exit_code == 1
    assert "Always 0 does worse" in result.output
    assert (tmp_path / "plot.png").stat().st_size > 5000


def test_a_goal_cannot_be_judged_without_next_states():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": range(100), "step": 0, "state": rng.normal(size=100)})
    log["action"] = rng.integers(2, size=100)
    result = cg.evaluate(1, log, relabel="final", target=1)
    assert (result.verdict, result.value) == ("unsupported", None)
    assert "state that an action led to" in result.reason
