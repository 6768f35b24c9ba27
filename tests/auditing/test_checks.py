"""Each check on logs where the truth is planted, and on real ones where it is known."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import causalgcrl as cg
from causalgcrl.data.source import left_out

FAMILIES = {
    "trial": 8000, "drifting_state": 8000, "back_door": 4000, "delayed_dose": 3000,
    "fading_effect": 4000, "one_odd_step": 4000, "survivors": 6000, "three_arms_filtered": 6000,
    "enrolled_by_baseline": 6000, "protocol": 3000, "scripted_doses": 4000, "habit": 12_000,
    "good_habit": 12_000, "far_target": 4000, "gusts": 4000, "grid": 8000, "slippery_grid": 8000,
    "gappy_trial": 10_000, "leaking_column": 1000, "remembering_column": 1000,
    "propensity_of_treatment": 8000, "dropouts": 2000, "hidden_severity": 3000,
}  # fmt: skip


def statuses(log, checks, **options):
    return {k: v.status for k, v in cg.audit(log, checks=list(checks), **options).checks.items()}


@pytest.mark.parametrize(("family", "steps"), FAMILIES.items())
def test_planted_truth(scenario, family, steps):
    case = scenario(family, steps)
    assert statuses(case.log, case.truth, **case.options) == case.truth


@pytest.mark.parametrize("family", [*FAMILIES, "wide_robot"])
def test_a_small_log_is_inconclusive_rather_than_wrong(scenario, family):
    case = scenario(family, 400)
    for name, status in statuses(case.log, case.truth, **case.options).items():
        assert status in (case.truth[name], "inconclusive"), name


def walk(noise, n=600, steps=6):
    rng = np.random.default_rng(0)
    actions = rng.normal(size=(n, steps))
    moves = np.column_stack([rng.normal(size=n), actions + noise * rng.normal(size=(n, steps))])
    return cg.Trajectories.from_arrays(moves.cumsum(axis=1), actions, moves[:, 1:])


@pytest.mark.parametrize("relabel", ["future", "final", "episode", "return"])
@pytest.mark.parametrize("noise", [0, 0.5, 2])
def test_luck_share_of_a_random_walk_is_the_noise_share(noise, relabel):
    effect = cg.audit(walk(noise), relabel=relabel, checks="hindsight").checks["hindsight"].effect
    assert effect.value == pytest.approx(noise**2 / (noise**2 + 1), abs=0.04)


def test_a_fair_coin_is_never_foreseen(benchmarks):
    # All predictions tie here, so any trace of the action in their rounding would rank them.
    rng, make = np.random.default_rng(5), benchmarks("audit_scenarios")
    log = make.play(
        rng,
        24_000,
        12,
        lambda n: np.zeros((n, 1)),
        lambda s, last, t: make.coin(rng, 0 * s),
        lambda s, a, t: s + (2 * a - 1) * np.where(rng.random(s.shape) < 0.2, -1, 1),
    )
    assert cg.audit(log, checks="overlap").checks["overlap"].effect.high < 0.05


def test_optimism_of_a_coin_toss_is_that_of_enumeration():
    # The goal is always the side that fell. An honest toss misses it half the time.
    sides = 1.0 + np.random.default_rng(0).integers(2, size=4000)
    states = np.column_stack([0 * sides, sides])
    log = cg.Trajectories.from_arrays(states, np.arange(4000)[:, None] % 2)
    check = cg.audit(log, checks="hindsight").checks["hindsight"]
    assert check.status == "found"
    # The sides lie 1 apart, and a usual step is 1.5 long, so a miss counts as one step.
    assert check.details["shift"].value == pytest.approx(0.5 / states.std(), abs=0.04)
    assert check.details["optimism"].value == pytest.approx(0.5, abs=0.03)
    assert statuses(log, ["hindsight"], relabel="random") == {"hindsight": "clear"}


def test_confounding_is_the_change_in_the_least_squares_slope(scenario):
    log = scenario("delayed_dose", 12_000).log
    rows = log.transitions
    last = np.where(log.step[rows] > 0, log.actions[rows - 1, 0], 0)
    state, action, outcome = log.states[rows, 0], log.actions[rows, 0], log.states[rows + 1, 0]

    def fit(y, *x):
        inputs = np.column_stack([*x, np.ones(len(y))])
        weights = np.linalg.lstsq(inputs, y)[0]
        return weights[0], np.std(y - inputs @ weights)

    change = fit(outcome, action, state)[0] - fit(outcome, action, state, last)[0]
    expected = change * 2 * fit(action, state)[1] / fit(outcome, state)[1]
    effect = cg.audit(log, checks="confounding").checks["confounding"].effect
    assert effect.value == pytest.approx(expected, rel=0.15)


def test_copies_of_episodes_narrow_no_interval_once_clustered(table):
    import pandas as pd

    copies = pd.concat(
        table.assign(person=table.episode, episode=table.episode * 9 + i) for i in range(9)
    )

    def width(data, **options):
        effect = cg.audit(data, checks="goal_support", target=[1, 0], **options)
        return np.diff(effect.checks["goal_support"].effect[1:])

    assert width(copies) < 0.5 * width(table) < 0.7 * width(copies, cluster="person")


def test_integrity_names_the_column_and_row_of_wild_and_missing_values(table, tmp_path):
    table.loc[10, "state.x"], table.loc[20, "state.y"] = 1e30, np.nan
    table.to_csv(tmp_path / "log.csv", index=False)
    report = cg.audit(tmp_path / "log.csv", checks=["integrity", "hindsight"])
    check = report.checks["integrity"]
    assert (check.status, check.effect.value) == ("found", 2)
    assert "state.x has absurd values, such as 1e+30: row 12" in check.findings[0]
    assert "state.y is missing: row 22" in check.findings[1]
    assert report.checks["hindsight"].status != "clear"


def test_timeouts_that_follow_the_reward_are_named():
    rewards = np.array([0, 0, 1, 0, 1, 0, 0, 0, 1.0])
    flat = {"observations": np.arange(9.0), "actions": np.arange(9) % 2, "rewards": rewards}
    log = cg.read_trajectories(flat | {"timeouts": rewards == 1, "terminals": rewards < 0})
    findings = cg.audit(log, checks="integrity").checks["integrity"].findings
    assert any("episodes end because of their outcome" in text for text in findings)


@pytest.mark.parametrize("leak", ["return", "to_go", "reward"])
def test_other_leaks(table, leak):
    rewards = table.reward.fillna(0).groupby(table.episode)
    total = rewards.transform("sum")
    table["state.z"] = {
        "return": 1.0 * (total > total.median()),
        "to_go": total - rewards.cumsum() + table.reward.fillna(0),
        "reward": table.reward.fillna(0),
    }[leak]
    check = cg.audit(table, checks="integrity").checks["integrity"]
    assert check.findings[0].startswith("state.z leaks the future")


def test_no_column_is_judged_by_its_name(table):
    table["state.died"] = table.episode % 2
    assert statuses(table, ["integrity"]) == {"integrity": "clear"}


@pytest.mark.parametrize(
    ("value", "lasts", "status"),
    [(400, True, "clear"), (400, False, "found"), (-999, True, "found")],
)
def test_a_rare_large_value_is_a_fault_only_as_a_spike_or_a_code(table, value, lasts, status):
    struck = (table.episode % 50 == 0) & (table.step >= 5 if lasts else table.step == 5)
    table.loc[struck, "state.y"] = value
    check = cg.audit(table, checks="integrity").checks["integrity"]
    assert (check.status, f"such as {value}" in check.findings[0]) == (status, True)


def test_a_state_logged_after_its_action_is_doubted(scenario):
    log = scenario("trial", 2000).log
    late = cg.Trajectories.from_arrays(
        log.padded(log.states)[:, 1:], log.padded(log.actions)[:, :-1]
    )
    assert statuses(log, ["integrity"]) == {"integrity": "clear"}
    check = cg.audit(late, checks="integrity").checks["integrity"]
    assert (check.status, "after the action" in check.findings[0]) == ("inconclusive", True)


@pytest.mark.parametrize("pace", [0, 30])
def test_a_column_that_foretells_the_end_is_doubted(table, pace):
    rng = np.random.default_rng(0)
    follow_up = rng.uniform(1, 8, 150)[table.episode]
    table["state.z"] = 30 * follow_up - pace * table.step
    table = table[table.step <= follow_up + rng.normal(0, 0.5, 150)[table.episode]]
    check = cg.audit(table, checks="integrity").checks["integrity"]
    assert (check.status, "state.z foretells" in check.findings[0]) == ("inconclusive", True)


def test_rows_without_a_choice_lead_to_eligible():
    rng = np.random.default_rng(0)
    states = np.dstack([rng.normal(size=(300, 11)), rng.random((300, 11)) < 0.7])
    sent = (rng.random((300, 10)) < 0.6) & (states[:, :-1, 1] > 0)
    log = cg.Trajectories.from_arrays(states, sent, propensity=np.where(sent, 0.6, 0.4))
    check = cg.audit(log, checks="selection").checks["selection"]
    assert check.status == "inconclusive"
    assert "s1" in check.summary and "--eligible" in check.advice


def test_attrition_says_why_episodes_stop_and_what_that_moves(scenario):
    case = scenario("dropouts", 6000)
    check = cg.audit(case.log, checks="attrition", relabel="return").checks["attrition"]
    assert check.effect.value == np.mean(np.diff(case.log.bounds) < 9)
    assert check.where.columns[0] == "s1"
    whole = scenario("trial", 12_000).log  # The same episodes, before any left.
    lost = (np.nansum(whole.rewards) - np.nansum(case.log.rewards)) / whole.n_episodes
    assert check.details["correction"].value == pytest.approx(lost, rel=0.15)
    unflagged = replace(case.log, timeout=None)
    assert statuses(unflagged, ["attrition"]) == {"attrition": "inconclusive"}


def teleporter(exits):
    """A ring-shaped walk. Those who step past 10 come out at one of the exits."""
    rng = np.random.default_rng(0)
    actions, states = rng.uniform(-0.1, 0.5, (200, 30)), rng.uniform(0, 10, (200, 31))
    for t in range(30):
        ahead = states[:, t] + actions[:, t]
        states[:, t + 1] = np.where(ahead > 10, rng.choice(exits, 200), ahead)
    return cg.Trajectories.from_arrays(states, actions)


def test_a_rare_jump_is_luck_only_if_it_lands_at_random():
    assert statuses(teleporter([0, 4, 8]), ["hindsight"]) == {"hindsight": "found"}
    assert statuses(teleporter([0]), ["hindsight"]) != {"hindsight": "found"}


@pytest.mark.parametrize("family", ["wrapping_angle", "bouncing_ball"])
def test_dynamics_that_are_hard_to_fit_are_not_luck(scenario, family):
    assert statuses(scenario(family, 3000).log, ["hindsight"]) != {"hindsight": "found"}


def test_luck_is_not_claimed_when_images_were_left_out():
    log = replace(walk(1), notes=tuple(left_out(["pixels"])))
    check = cg.audit(log, checks="hindsight").checks["hindsight"]
    assert (check.status, "cannot tell" in check.summary) == ("inconclusive", True)


def test_a_scikit_learn_estimator_fits_the_models(scenario):
    log = scenario("delayed_dose", 1200).log
    assert statuses(log, ["confounding"], learner=LinearRegression()) == {"confounding": "found"}
    # What a poor model leaves unexplained is shared by neighbours, and so is not luck.
    exact, blind = (
        cg.audit(walk(0), checks="hindsight", learner=learner).checks["hindsight"].status
        for learner in (LinearRegression(), DummyRegressor())
    )
    assert exact == "clear" and blind != "found"
    with pytest.raises(cg.InputError, match="regressor"):
        cg.audit(log, learner=LogisticRegression())


def test_checks_that_cannot_run_are_reported_and_never_clear(scenario):
    log = replace(scenario("trial", 24).log, propensity=None)
    report = cg.audit(log)
    found = {name: check.status for name, check in report.checks.items()}
    assert (len(found), report.policies.verdict) == (9, "unsupported")
    assert report.headline.startswith("Not settled: ")
    assert {name for name, status in found.items() if status == "clear"} == {"integrity"}
    assert found["selection"] == found["goal_support"] == "not_applicable"


def test_heartsteps(shared):
    path = shared / "data/real/heartsteps_v1.csv"
    roles = {"episode": "user", "time": "decision", "action": "send", "goal": "log_steps_pre30"}
    declared = roles | {"state": "log_steps_pre30,slot", "eligible": "avail"}
    assert statuses(path, ["selection", "overlap"], propensity="p_logged", **declared) == {
        "selection": "clear",
        "overlap": "clear",
    }
    other = cg.audit(path, checks=["integrity", "selection"], propensity="p_send", **declared)
    assert "read as P(send = 1)" in other.checks["integrity"].findings[-1]
    assert other.checks["selection"].status == "clear"
    undeclared = cg.audit(path, checks="overlap", state="log_steps_pre30,slot,avail", **roles)
    assert undeclared.found == ["overlap"]
    assert "avail" in undeclared.checks["overlap"].where.columns


def test_walls_do_not_pass_for_luck(shared):
    maze = shared / "data/formats/minari/pointmaze/umaze-v0"
    assert statuses(maze, ["hindsight"]) == {"hindsight": "inconclusive"}


def test_a_randomised_trial_is_not_called_selected(shared):
    table = cg.read_table(shared / "data/studies/pbcseq.csv").assign(p=0.5)
    table["first"] = table.day == 0
    roles = {
        "episode": "id",
        "time": "day",
        "action": "trt",
        "propensity": "p",
        "eligible": "first",
    }
    log = cg.read_trajectories(table, state="age,sex,bili,albumin,futime", **roles)
    assert all(statuses(log, ["selection"], seed=i)["selection"] != "found" for i in range(5))
    findings = cg.audit(log, checks="integrity").checks["integrity"].findings
    assert [text.split()[0] for text in findings if "foretells" in text] == ["futime"]


def test_no_luck_in_a_few_steps_is_not_none_by_the_rule_of_three():
    effect = cg.audit(walk(0, n=20), checks="hindsight").checks["hindsight"].effect
    assert effect.high == pytest.approx(3 / 120, abs=0.002)


def test_few_successes_do_not_clear_the_behaviour_prior(scenario):
    case = scenario("good_habit", 300)
    assert statuses(case.log, ["behavior_prior"], target=0.8) == {"behavior_prior": "inconclusive"}


def test_a_drifting_state_is_no_change_in_time_even_for_a_poor_model():
    rng = np.random.default_rng(0)
    states, actions = np.arange(7) + rng.normal(size=(1500, 7)), rng.normal(size=(1500, 6))
    log = cg.Trajectories.from_arrays(states, actions, actions * states[:, :-1])
    found = statuses(log, ["time_dependence"], learner=LinearRegression())
    assert found != {"time_dependence": "found"}
