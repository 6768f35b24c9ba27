"""`evaluate` takes other libraries' real models, and scores what they would do."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import Env, spaces

import causalgcrl as cg

EPISODES, STEPS = 300, 2
PLANE = spaces.Box(-5, 5, (2,))
CHOICES, AMOUNTS = spaces.Discrete(3), spaces.Box(-1, 1, (1,))
OBSERVATIONS = {
    "box": PLANE,
    "cell": spaces.Discrete(4),
    "dictionary": spaces.Dict({"place": PLANE, "mode": spaces.Discrete(4)}),
    "goal": spaces.Dict(dict.fromkeys(["observation", "achieved_goal", "desired_goal"], PLANE)),
}


def observed(space, n, rng):
    if isinstance(space, spaces.Dict):
        return {key: observed(part, n, rng) for key, part in space.items()}
    if isinstance(space, spaces.Discrete):
        return rng.integers(space.n, size=n)
    return rng.normal(size=(n, *space.shape)).astype(np.float32)


def logged(observations, actions):
    """States that are drawn afresh at each step, with the action as its own reward."""
    rng, n = np.random.default_rng(0), EPISODES * (STEPS + 1)
    episode, step = np.divmod(np.arange(n), STEPS + 1)
    log, seen = pd.DataFrame({"episode": episode, "step": step}), observed(observations, n, rng)
    parts = seen if isinstance(seen, dict) else {"": seen}
    for key, values in parts.items():
        stem = key if key.endswith(("observation", "goal")) else f"state.{key}".rstrip(".")
        if key == "desired_goal":
            values = values[episode]
        log[[stem] if values.ndim == 1 else [f"{stem}.0", f"{stem}.1"]] = values.reshape(n, -1)
    taken = rng.integers(3, size=n) if actions is CHOICES else rng.uniform(-1, 1, n)
    log["action"] = log["reward"] = np.where(step < STEPS, taken, np.nan)
    return log


def assert_scores(model, act, observations, actions, sampled=False, **options):
    """The estimated return matches that of calling the model directly."""
    seen = observed(observations, 4000, np.random.default_rng(1))
    result = cg.evaluate(model, logged(observations, actions), sampled=sampled, **options)
    assert result.mean_return.value == pytest.approx(STEPS * np.mean(act(seen)), abs=0.15)


def baseline(observations, actions):
    """An untrained PPO whose choices depend on the state, and lean one way."""
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    env = Env()
    env.observation_space, env.action_space = observations, actions
    kind = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    model = sb3.PPO(kind, env, seed=0, policy_kwargs={"net_arch": []})
    with torch.no_grad():
        model.policy.action_net.weight.mul_(50)
        model.policy.action_net.bias[-1] = 0.8
    return model


@pytest.mark.parametrize(
    ("kind", "actions", "sampled"),
    [
        ("box", CHOICES, False),
        ("box", CHOICES, True),
        ("box", AMOUNTS, False),
        ("box", AMOUNTS, True),
        ("cell", CHOICES, False),
        ("dictionary", CHOICES, False),
        ("goal", AMOUNTS, False),
    ],
)
def test_stable_baselines(kind, actions, sampled):
    model = baseline(OBSERVATIONS[kind], actions)

    def act(seen):
        return model.predict(seen, deterministic=not sampled)[0]

    options = {"categorical": "state"} if kind == "cell" else {}
    assert_scores(model, act, OBSERVATIONS[kind], actions, sampled, **options)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(("name", "actions"), [("DiscreteSAC", CHOICES), ("IQL", AMOUNTS)])
def test_d3rlpy(name, actions, sampled):
    d3rlpy = pytest.importorskip("d3rlpy")
    d3rlpy.seed(0)
    model = getattr(d3rlpy.algos, f"{name}Config")().create()
    model.create_impl((2,), 3 if actions is CHOICES else 1)
    assert_scores(model, model.sample_action if sampled else model.predict, PLANE, actions, sampled)


@pytest.mark.parametrize("sampled", [False, True])
def test_a_torch_module_that_scores_each_action(sampled):
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(2, 3)
    weight = torch.tensor([[0.5, 0], [0, 0], [0, 0.5]])
    module.load_state_dict({"weight": weight, "bias": torch.tensor([0, 0, 1.0])})

    def act(seen):
        logits = module(torch.as_tensor(seen)).detach()
        return (logits.softmax(1) @ torch.arange(3.0) if sampled else logits.argmax(1)).numpy()

    assert_scores(module, act, PLANE, CHOICES, sampled)
