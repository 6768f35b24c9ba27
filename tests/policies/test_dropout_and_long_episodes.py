"""Logs on which a careless default goes wrong: dropout, hidden causes, long routes, bare labels."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgcrl import History, Trajectories
from causalgcrl.data.goal import Goal, returns
from causalgcrl.data.labels import with_labels
from causalgcrl.policies import FQI, GCRLSL, Cloning, Debiased, load_policy
from causalgcrl.policies.censoring import uncensored


def slow_cure(blur=0.0, n=4000):
    """Action 1 cures 80% at the third step, but 70% leave before. Action 0 cures 50% at once."""
    rng = np.random.default_rng(0)
    slow = rng.random(n) < 0.5
    cured = rng.random(n) < np.where(slow, 0.8, 0.5)
    early = np.where(slow, -1, cured)
    states = np.column_stack([0 * early - 2, early, early, cured])
    actions = np.column_stack([slow, 0 * slow, 0 * slow])
    lengths = np.where(slow & (rng.random(n) < 0.7), rng.integers(1, 3, n), 3)
    states = states + blur * rng.normal(size=states.shape)
    return Trajectories.from_arrays(states, actions, np.outer(cured, [0, 0, 1]), lengths=lengths)


@pytest.mark.parametrize("kind", [GCRLSL, Debiased, Cloning])
@pytest.mark.parametrize(("strategy", "blur"), [("final", 0), ("final", 0.02), ("return", 0)])
def test_a_dropout_is_no_failure_but_an_ending_is(kind, strategy, blur, start):
    data = slow_cure(blur)
    logs = [replace(data, **{flag: np.roll(~data.acted, -1)}) for flag in ("timeout", "terminal")]
    chosen = [kind(relabel=strategy, target=1).fit(log).act(start(-2)) for log in logs]
    assert chosen == [1, 0]


def test_continued_episodes_show_the_true_rates():
    data = slow_cure(n=20_000)
    whole = uncensored(data, Goal.of(data), 0)
    slow = whole.actions[whole.bounds[:-1], 0] == 1
    assert returns(whole)[slow].mean() == pytest.approx(0.8, abs=0.03)
    assert (np.diff(whole.bounds) == 4).all()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans())
def test_continuing_episodes_adds_no_choice_and_loses_none(messy, seed, discrete):
    data = messy(seed, discrete)
    whole = uncensored(data, Goal.of(data), seed)
    for name in "states", "actions", "episode", "step":
        before, after = (getattr(log, name)[log.decisions] for log in (data, whole))
        assert np.array_equal(before, after, equal_nan=True)


@pytest.mark.parametrize("learner", ["auto", "glm"])
def test_fqi_undoes_a_confounder_that_the_propensities_reveal(learner):
    rng, n = np.random.default_rng(0), 8000
    well = rng.random(n) < 0.5
    treated = rng.random(n) < np.where(well, 0.85, 0.15)
    rewards = 1.0 * well - 0.2 * treated
    propensity = np.where(treated == well, 0.85, 0.15)
    data = Trajectories.from_arrays(
        np.zeros((n, 2)), treated[:, None], rewards[:, None], propensity=propensity[:, None]
    )
    assert FQI(learner).fit(data).scores(data)[0] == pytest.approx([0.5, 0.3], abs=0.03)
    assert FQI(learner, propensities=False).fit(data).scores(data)[0].argmax() == 1


def corridor(n, blur, policy=None):
    """Sixty steps to the right win. Action 0 goes back, and action 2 leaps but may fall."""
    rng, horizon = np.random.default_rng(0), 180
    states, (actions, rewards) = np.zeros((n, horizon + 1, 1)), np.zeros((2, n, horizon))
    lengths, going = np.zeros(n, int), np.ones(n, bool)
    for t in range(horizon):
        if policy is None:
            actions[:, t] = rng.choice(3, n, p=[0.25, 0.68, 0.07])
        else:
            actions[:, t] = policy.act(History(states[:, : t + 1], actions[:, :t, None]))[:, 0]
        move = np.array([-1, 1, 2])[actions[:, t].astype(int)] + blur * rng.normal(size=n)
        states[:, t + 1, 0] = np.maximum(states[:, t, 0] + move, 0)
        fell = (actions[:, t] == 2) & (rng.random(n) < 0.1)
        rewards[:, t] = going & ~fell & (states[:, t + 1, 0] >= 60)
        lengths += going
        going &= ~fell & (rewards[:, t] == 0)
    log = Trajectories.from_arrays(states, actions, rewards, lengths=lengths)
    return replace(log, terminal=np.roll(~log.acted, -1))


@pytest.mark.parametrize("kind", [Debiased, FQI])
@pytest.mark.parametrize("blur", [0, 0.2])
def test_a_long_route_is_taken_more_surely_than_in_the_log(kind, blur, tmp_path):
    data = corridor(200, blur)
    kind(relabel="return").fit(data).save(tmp_path / "policy")
    driven = corridor(30, blur, load_policy(tmp_path / "policy"))
    assert returns(data).mean() < 0.6 < 0.9 < returns(driven).mean()


def test_fqi_finds_the_best_chance_of_any_return_in_the_log(start):
    """Three bets pay 1 for sure or, as by a coin, 0 or 3. It is checked against recursion."""

    @cache
    def best(left, needed):
        return max(chances(left, needed)) if left else 1.0 * (needed <= 0)

    def chances(left, needed):
        return [
            best(left - 1, needed - 1),
            (best(left - 1, needed) + best(left - 1, needed - 3)) / 2,
        ]

    rng = np.random.default_rng(0)
    actions, coins = rng.integers(2, size=(2, 5000, 3))
    data = Trajectories.from_arrays(np.zeros((5000, 4)), actions, np.where(actions, 3 * coins, 1))
    policy = FQI(relabel="return", target=5).fit(data)
    for needed in 2, 3, 4, 5:
        assert policy.scores(data, needed)[0] == pytest.approx(chances(3, needed), abs=0.02)


def numbered(right, n=6000):
    """One step from any of 200 cells, in which the `right` action is usual, and pays."""
    rng = np.random.default_rng(0)
    cells = rng.integers(200, size=n)
    actions = right[cells] ^ (rng.random(n) < 0.3)
    states = np.column_stack([cells, cells])
    return Trajectories.from_arrays(states, actions[:, None], (actions == right[cells])[:, None])


@pytest.mark.parametrize("policy", [Cloning(relabel="return"), FQI("glm")])
def test_numbers_that_are_only_names_need_not_be_declared(policy, start):
    right = np.random.default_rng(1).random(200) < 0.5
    chosen = policy.fit(numbered(right)).act(start(*range(200)))
    assert np.mean(chosen[:, 0] == right) > 0.9


@pytest.mark.parametrize("right", [np.arange(200) > 87, abs(np.arange(200) - 95) < 33])
def test_whole_amounts_stay_amounts(right):
    assert not with_labels(numbered(right)).categories
