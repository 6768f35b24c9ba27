"""GIFT's buffer, densities and operator."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from causalgcrl.data.trajectories import Trajectories
from causalgcrl.gift import GIFT, ReplayBuffer, audit_relabeling
from causalgcrl.policies.deep.layers import SquashedGaussian, beta_log_density
from causalgcrl.policies.scaling import LevelScaling


def test_hindsight_goals_are_later_outcomes_of_the_same_episode():
    log = Trajectories.from_arrays(np.arange(100.0, 112).reshape(3, 4), np.zeros((3, 3)))
    scaling, rng, rows = LevelScaling.fit(log), np.random.default_rng(0), np.full(600, 5)

    def goals(buffer):
        drawn, hit = buffer.sample(rows, rng)
        values = (drawn[:, 0] * scaling.spread + scaling.mean).round()
        assert (hit == (values == 106)).all()
        return set(values)

    aimed = replace(log, desired=np.full((12, 1), 100.0))
    assert goals(ReplayBuffer(aimed, goals=30, hit_ratio=0.1)) == {100, 106, 107}
    assert goals(ReplayBuffer(aimed, goals=0, hit_ratio=0.1)) == {100}


@pytest.mark.parametrize("ratio", [0.45, 0.9])
def test_the_radius_gives_the_hit_ratio(drip, ratio):
    log = drip.log()
    levels = log.padded(LevelScaling.fit(log).goals(log.achieved))[..., 0]
    gaps = np.hstack([abs(levels[:, 1 + k :] - levels[:, 1 : 11 - k]) for k in range(6)])
    assert (gaps <= ReplayBuffer(log, 5, ratio).radius).mean() == pytest.approx(ratio, abs=0.002)


def test_densities_match_scipy():
    policy, actions = SquashedGaussian(torch.tensor([0.3, 0.2])), torch.tensor([[0.1], [0.8]])
    a = actions.numpy()[:, 0]
    expected = stats.norm(0.3, float(policy.log_spread.exp())).pdf(np.log(a / (1 - a))) / (
        a - a * a
    )
    assert policy.log_density(actions).exp().numpy() == pytest.approx(expected, rel=1e-3)
    shape = np.log1p(np.exp([0.3, 2.0])) + 0.01
    density = beta_log_density(torch.tensor([0.3, 2.0]), actions).numpy()
    assert density == pytest.approx(stats.beta(*shape).logpdf(a), rel=1e-4)


@pytest.mark.parametrize(
    ("rescale", "expected"), [(True, [-0.01, -2, -10, 0]), (False, [-1, -1, -1, 0])]
)
def test_a_miss_costs_the_clipped_ratio(drip, rescale, expected):
    network = GIFT(rescale=rescale).build(LevelScaling.fit(drip.log()))
    reward = network.reward(torch.tensor([0.0, 0, 0, 1]), torch.tensor([1e-5, 2, 1e5, 2]).log())
    assert reward.tolist() == pytest.approx(expected)


def test_it_learns_to_steer_in_the_logs_units(drip):
    settings = {"updates": 250, "batch": 128, "rate": 0.01, "discount": 0.5, "hit_ratio": 0.3}
    policy = GIFT(cql=0, **settings).fit(drip.log())
    down, stay, up = policy.act(drip.at(100, 100, 100), np.array([98.5, 100, 101.5]))[:, 0]
    assert 10 <= down < 22 < stay < 38 < up <= 50


def test_cql_lowers_the_value_of_doses_that_the_log_avoids(drip):
    log = drip.log(lambda level, rng: 10 + 40 * rng.beta(1, 8, level.shape))

    def penalty(cql):
        network = GIFT(updates=30, batch=64, rate=0.01, cql=cql, device="cpu").fit(log).network_
        state = network.critic.fuse(torch.zeros(2, 32), torch.zeros(2, 2))
        usual, rare = network.critic(state, torch.tensor([[0.1], [0.9]])).mean(-1)
        return usual - rare

    assert penalty(1.0) > penalty(0.0) + 0.5


def test_its_buffer_can_be_audited(drip):
    log = drip.log(noise=2.0, n=300)
    buffer = GIFT(updates=1).fit(log).buffer_
    assert (buffer.data, buffer.strategy) == (log, "future")
    assert str(audit_relabeling(buffer).status) == "found"
