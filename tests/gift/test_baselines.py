"""Each baseline keeps the part that defines it, and the planners of appendix G work as written."""

import numpy as np
import pytest
import torch

from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.gift import ACTIN, CRN, CT, RMSN, SCRL, VCIP
from causalgcrl.policies.deep.windows import Windows
from causalgcrl.policies.scaling import LevelScaling

SMALL = {"hidden": 8, "windows": 16, "rate": 0.03, "sparsity": 0.0, "device": "cpu"}


def batch_of(log, count=64):
    return Windows(log, LevelScaling.fit(log), torch.device("cpu")).sample(
        count, np.random.default_rng(1)
    )


def untrained(kind, log):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return kind().build(LevelScaling.fit(log)).eval()


def confounded_log(strength):
    """A sign, which the outcome ignores, sets the dose. The outcome changes by the dose."""
    rng = np.random.default_rng(0)
    sign = rng.choice([-1.0, 1.0], (200, 5))
    doses = rng.beta(2.5 + strength * sign, 2.5 - strength * sign)[:, :-1]
    outcome = np.cumsum(np.c_[rng.normal(0, 5, 200), doses - 0.5], axis=1)
    return Trajectories.from_arrays(np.dstack([outcome, sign]), doses, goal_names=["s0"])


def test_rmsn_weights_untie_the_dose_from_its_cause(monkeypatch):
    confounded = confounded_log(0.7)
    network, batch, weights = (
        RMSN(updates=60, **SMALL).fit(confounded).network_,
        batch_of(confounded, 400),
        [],
    )
    monkeypatch.setattr(network, "error", lambda _, __, weight: weights.append(weight) or 0)
    network.losses(batch, np.random.default_rng(0))
    sign, dose = batch.features[batch.usable][:, 1], batch.actions[batch.usable][:, 0]
    plain, weighted = (
        np.cov(sign, dose, aweights=w)[0, 1] for w in (None, weights[0][batch.usable][:, 0])
    )
    assert abs(weighted) < plain / 2
    assert weights[0][batch.usable].mean() == pytest.approx(1, abs=0.3)  # Stabilised.
    errors = [
        type(network).error(network, network.encode(batch.features)[0], batch, w)
        for w in (1, weights[0])
    ]
    assert errors[0] != errors[1]


@pytest.mark.parametrize(
    ("kind", "adversary", "balancing"),
    [
        (CRN, "adversary", "adversary"),
        (CT, "classifier", "confusion"),
        (ACTIN, "discriminator", "confusion"),
    ],
)
def test_balancing_hides_the_dose_from_a_trained_adversary(kind, adversary, balancing):
    confounded = confounded_log(2.0)
    settings = SMALL | {"updates": 60, "averaging": 0.0, "balance": 0.0}
    network, batch = kind(**settings).fit(confounded, lambda _: 0).network_, batch_of(confounded)
    network.balance = 1.0
    encoder = [
        p.requires_grad_() for name, p in network.named_parameters() if adversary not in name
    ]
    optimiser, errors = torch.optim.Adam(encoder, 0.01), []
    for _ in range(10):
        losses = network.losses(batch, np.random.default_rng(0))
        errors.append(losses[adversary].item())
        optimiser.zero_grad()
        losses[balancing].backward()
        optimiser.step()
    assert errors[-1] > 1.02 * errors[0]


@pytest.mark.parametrize("kind", [CT, ACTIN])
@pytest.mark.parametrize("seen", [2, 40])
@torch.no_grad()
def test_stepping_matches_one_causal_pass(kind, seen, drip):
    log = drip.log(n=5, steps=50)
    network, features = untrained(kind, log), batch_of(log, 3).features
    whole, memory = network.encode(features)[0], network.summarise(features[:, :seen])[2:]
    for step in range(seen, seen + 3):
        representation, memory = network.advance(features[:, step], memory)
        assert torch.allclose(representation, whole[:, step], atol=1e-5)


def test_actin_sees_32_steps_back(drip):
    log = drip.log(n=5, steps=50)
    features = batch_of(log, 1).features[:, :40].requires_grad_()
    untrained(ACTIN, log).encode(features)[0][0, -1].sum().backward()
    assert features.grad[0].any(dim=1).tolist() == [False] * 8 + [True] * 32


def test_ct_streams_attend_to_each_other(ward):
    network, features = untrained(CT, ward.log()), batch_of(ward.log(), 1).features.requires_grad_()
    streams = []
    network.feed.register_forward_pre_hook(lambda _, inputs: streams.append(inputs[0]))
    network.encode(features)
    streams[0][1, 4, 0, 0].backward()  # The outcomes' stream at step 4.
    assert features.grad[0, 2, [0, 5, -1]].all()  # An outcome, a vital and an action before it.
    assert not features.grad[0, 5:].any()


def test_vcip_plans_by_a_bound_on_the_goals_likelihood(drip):
    network = VCIP(updates=100, **SMALL).fit(drip.log(noise=1.0)).network_.train()
    n, goal = 20000, torch.tensor([[1.0]])
    state, plan = torch.zeros(n, 8), torch.full((n, 1, 1), 0.5)
    summary = [state, torch.zeros(n, 3)]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        elbo = -network.cost(summary, plan, goal * network.stride).mean()
        for parameter in network.posterior[-1].parameters():
            parameter.zero_()  # Now the latents come from their prior.
        terms = network.bound(state, plan, goal.expand(n, 1))
    likelihood = (-terms["miss"]).logsumexp(0) - np.log(n)
    assert -terms["miss"].mean() + 0.1 < elbo < likelihood + 0.02


def test_scrl_steers_by_its_critic_alone(drip):
    policy = SCRL(cloning=0.0, updates=100, batch=128, hidden=8, layer=32, rate=0.01)
    low, high = policy.fit(drip.log(steps=2, n=400)).act(drip.at(100, 100), np.array([94, 106]))
    assert low < 20 < 40 < high


def test_scrl_clones_the_log_where_doses_do_nothing():
    rng = np.random.default_rng(0)
    log = Trajectories.from_arrays(rng.normal(size=(300, 2)), rng.beta(12, 1.5, (300, 1)) ** 2)
    history = History(rng.normal(size=(20, 1, 1)), np.empty((20, 0, 1)))
    doses = SCRL(cloning=1.0, updates=40, batch=64, rate=0.01).fit(log).act(history, 0.0)
    assert abs(doses - np.nanmedian(log.actions)).max() < 0.1


def test_the_papers_search_cannot_reach_low_doses(drip):
    policy = ACTIN(updates=100, **SMALL).fit(drip.log())
    assert policy.act(drip.at(100), 98.5, 3)[0, 0] == pytest.approx(15, abs=2)
    assert (policy.plan(drip.at(100), 97, 3) - 30).sum() / 10 == pytest.approx(-3, abs=0.4)
    policy.converge = False
    assert policy.act(drip.at(100), 98.5, 3)[0, 0] > 20
