"""Policies aim at the region that they are scored on, and weigh rows as the log says."""

from dataclasses import replace

import numpy as np
import pytest

from causalgcrl import History, InputError, Trajectories
from causalgcrl.envs import IG1, rollout
from causalgcrl.policies import FQI, GCRLSL, Debiased, Optimal

LEARNERS = pytest.mark.parametrize("learner", ["auto", "glm"])


def one_step(outcomes, actions, rewards=None, **options):
    states = np.column_stack([0 * outcomes, outcomes])
    rewards = None if rewards is None else rewards[:, None]
    return Trajectories.from_arrays(states, actions[:, None], rewards, **options)


@pytest.mark.parametrize("kind", [GCRLSL, Debiased, FQI])
@pytest.mark.parametrize("blur", [0, 0.05])
def test_the_tolerance_decides_between_a_near_miss_and_a_gamble(kind, blur, start):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=2000)
    outcomes = np.where(actions, rng.choice([5, 12], 2000), 6) + blur * rng.normal(size=2000)
    data = one_step(outcomes, actions)
    narrow, wide = (kind(target=5.01, tolerance=t).fit(data).act(start(0)) for t in (0.3, 1.5))
    assert (narrow, wide) == (1, 0)


@LEARNERS
@pytest.mark.parametrize("kind", [GCRLSL, Debiased, FQI])
def test_a_target_return_is_not_the_mean_return(kind, learner, start):
    rng = np.random.default_rng(0)
    actions, won = rng.integers(2, size=(2, 2000))
    rewards = np.array([[-15, 5], [1, 1]])[actions, won]
    data = one_step(rewards, actions, rewards)
    chosen = [kind(learner, relabel="return", target=t).fit(data).act(start(0)) for t in (5, 1)]
    assert chosen == [0, 1]


@LEARNERS
def test_sampled_actions_follow_the_scores_and_the_seed(learner, start):
    actions = np.arange(2000) % 4 == 0
    data = one_step(np.arange(2000) // 1000, actions)
    one, two = (GCRLSL(learner, sampled=True).fit(data).act(start(*[0] * 4000), 1) for _ in "12")
    assert np.array_equal(one, two)
    assert one.mean() == pytest.approx(0.25, abs=0.02)


@LEARNERS
@pytest.mark.parametrize("kind", [GCRLSL, Debiased, FQI])
def test_sampling_weights_undo_oversampling(kind, learner, start):
    """Action 1 succeeds 30% of the time against 50%, but one in five of its failures was kept."""
    actions, won = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [400, 400, 140, 600], axis=1)
    data = one_step(won, actions)
    weight = np.where(actions, np.where(won, 0.5, 5), 1)[data.episode]
    assert kind(learner, target=1).fit(data).act(start(0)) == 1
    assert kind(learner, target=1).fit(replace(data, weight=weight)).act(start(0)) == 0


@LEARNERS
def test_logged_propensities_rank_actions_from_successes_alone(learner, start):
    rng = np.random.default_rng(0)
    actions = rng.random(20_000) < 0.9
    kept = actions[rng.random(20_000) < np.where(actions, 0.2, 0.8)]
    data = one_step(np.ones(len(kept)), kept, propensity=np.where(kept, 0.9, 0.1)[:, None])
    scores = Debiased(learner).fit(data).scores(data, 1)[0]
    assert scores[0] / scores[1] == pytest.approx(4, rel=0.1)
    assert Debiased(learner, propensities=False).fit(data).act(start(0), 1) == 1


def test_from_experts_alone_it_nears_the_best_chance_of_success():
    env = IG1(1.0)
    episodes = rollout(env, 12_000)
    experts = episodes.log().select(env.succeeded(episodes.rewards))
    policy = Debiased("glm", target=env.cutoff + 5, tolerance=5).fit(experts)
    ours, best = (rollout(env, 2000, p, seed=1) for p in (policy, Optimal(env, success=True)))
    assert ours.rewards[:, -1].mean() > 0.9 * best.rewards[:, -1].mean() > 0.55


@LEARNERS
def test_fqi_does_not_take_a_dropout_for_an_ending(learner):
    """Action 1 pays 1 a step and action 0 half that, but most who start with 1 drop out."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(3000, 4))
    lengths = np.where(actions[:, 0] * rng.random(3000) > 0.3, 1, 4)
    data = Trajectories.from_arrays(
        np.zeros((3000, 5)), actions, (1 + actions) / 2, lengths=lengths
    )
    stops = np.roll(~data.acted, -1)
    cut, ended = (FQI(learner).fit(replace(data, **{f: stops})) for f in ("timeout", "terminal"))
    assert cut.scores(data)[0] == pytest.approx([3.5, 4], abs=0.02)
    assert ended.scores(data)[0].argmax() == 0


@pytest.mark.parametrize("blur", [0, 0.02])
def test_fqi_steers_to_each_episodes_own_goal(blur, start):
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(1500, 2))
    states = np.pad(2 * actions - 1, [(0, 0), (1, 0)]).cumsum(axis=1)
    data = Trajectories.from_arrays(states + blur * rng.normal(size=states.shape), actions)
    policy = FQI().fit(replace(data, desired=rng.choice([-2.0, 2], 1500)[data.episode, None]))
    assert policy.act(start(0, 0), [-2, 2]).ravel().tolist() == [0, 1]
    with pytest.raises(InputError, match="Fit another"):
        FQI("glm", target=2).fit(data).act(start(0), -2)


@pytest.mark.parametrize("kind", [GCRLSL, Debiased, FQI])
def test_no_policy_stops_a_treatment_that_the_log_never_stops(kind):
    rng = np.random.default_rng(0)
    treated = np.maximum.accumulate(rng.random((800, 6)) < 0.25, axis=1)
    data = Trajectories.from_arrays(rng.normal(size=(800, 7)), treated, -1.0 * treated)
    policy = kind("glm", relabel="return").fit(data)
    past = History(np.zeros((2, 3, 1)), np.array([[[0.0], [0]], [[0], [1]]]))
    assert policy.act(past).ravel().tolist() == [0, 1]
    assert policy.act(past, mask=[[False, True], [True, False]]).ravel().tolist() == [1, 0]
    for mask in [True], [False, False], [2, 0]:
        with pytest.raises(InputError, match="mask"):
            policy.act(past, mask=mask)
