"""What all eight learners owe to a user's log, and to a saved file."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.gift import GIFT, RMSN, Planner, load_policy
from causalgcrl.gift.deep.catalog import DEEP_LEARNERS
from causalgcrl.policies.saving import FORMAT

GOAL = np.array([0.0, -3.0])


def quick(kind, **settings):
    search = {"iterations": 2} if hasattr(kind, "mode") else {}
    return kind(updates=2, windows=4, **search | settings)


@pytest.fixture(scope="module", params=DEEP_LEARNERS)
def policy(request, ward):
    return quick(DEEP_LEARNERS[request.param]).fit(ward.log())


def test_a_saved_policy_acts_the_same(policy, ward, tmp_path):
    policy.save(tmp_path / "policy.safetensors")
    loaded = load_policy(tmp_path / "policy.safetensors")
    assert type(loaded) is type(policy)
    assert loaded.act(ward.history, GOAL, 2) == pytest.approx(policy.act(ward.history, GOAL, 2))


def test_short_histories_share_a_batch_with_long_ones(policy, ward):
    states, actions = ward.history.states[:3].copy(), ward.history.actions[:3].copy()
    states[0, :5] = actions[0, :5] = np.nan
    together = policy.act(History(states, actions), GOAL, 2)
    alone = policy.act(History(states[:1, 5:], actions[:1, 5:]), GOAL, 2)
    assert together[0] == pytest.approx(alone[0], abs=0.01)


@pytest.mark.parametrize("kind", DEEP_LEARNERS.values())
def test_ragged_logs_with_gaps_and_absurd_values(kind):
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(6, 151, 3)), rng.uniform(5, 9, (6, 150, 2))
    states[rng.random(states.shape) < 0.1], actions[rng.random((6, 150)) < 0.05] = np.nan, np.nan
    states[0, 3, :2], states[..., 2], actions[..., 1] = (1e30, np.inf), 7, 2
    log = Trajectories.from_arrays(
        states, actions, lengths=[150, 1, 2, 70, 9, 0], goal_names=["s0"]
    )
    chosen = quick(kind).fit(log).act(History(states, actions), 0.5, 3)
    assert ((chosen[:, 0] >= 5) & (chosen[:, 0] <= 9) & (chosen[:, 1] == 2)).all()


def test_the_seed_decides_the_fit_and_global_state_is_left_alone(ward):
    before = torch.get_rng_state()
    first, again, other = (
        quick(GIFT, seed=seed, device="cpu").fit(ward.log()).act(ward.history, GOAL)
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert torch.equal(before, torch.get_rng_state())


def test_the_checkpoint_with_the_lowest_score_is_kept(ward):
    scores, seen = iter([3, np.nan, 1, 2]), []

    def score(policy):
        seen.append(policy.act(ward.history, GOAL))
        return next(scores)

    kept = GIFT(updates=4).fit(ward.log(), score).act(ward.history, GOAL)
    assert [np.allclose(kept, actions) for actions in seen] == [False, False, True, False]


def test_a_goal_that_is_no_state_column(ward):
    log = ward.log()
    shown = replace(log, achieved=log.states[:, :1] - 2 * log.states[:, 1:2], goal_names=("g",))
    assert quick(Planner).fit(shown).act(ward.history, 1.0).shape == (24, 3)
    hidden = replace(shown, achieved=np.random.default_rng(0).normal(size=(len(log), 1)))
    assert quick(GIFT).fit(hidden).act(ward.history, 1.0).shape == (24, 3)
    with pytest.raises(InputError, match="Add the goal's columns to the state"):
        quick(Planner).fit(hidden)


def test_bad_requests_say_what_to_give(ward, drip):
    policy = quick(GIFT).fit(ward.log())
    for message, call in {
        "Call fit first": lambda: GIFT().act(ward.history, GOAL),
        "finite goal for y1, y2": lambda: policy.act(ward.history),
        "one for each of the 24": lambda: policy.act(ward.history, np.zeros(3)),
        "Count the actions left": lambda: policy.act(ward.history, GOAL, 0),
        r"Give \(episodes, steps \+ 1, 27\)": lambda: policy.act(drip.at(1), GOAL),
        "discount is 1": lambda: GIFT(discount=1),
        "updates is 0": lambda: Planner(updates=0),
        "Did you mean 'episode'": lambda: RMSN(mode="episodes"),
        "Cannot use device": lambda: GIFT(device="abacus").fit(ward.log()),
        "needs continuous": lambda: GIFT().fit(
            drip.log(lambda x, rng: rng.integers(2, size=x.shape))
        ),
        "no step with an action": lambda: GIFT().fit(Trajectories.from_arrays([[1]], [[0.5]])),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_an_interrupted_save_leaves_the_old_file(ward, tmp_path, monkeypatch):
    def interrupted(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise KeyboardInterrupt

    (path := tmp_path / "policy").write_text("old")
    policy = quick(GIFT).fit(ward.log())
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        policy.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_other_files_are_refused(ward, tmp_path):
    quick(GIFT).fit(ward.log()).save(good := tmp_path / "good")
    with safe_open(good, "np") as file:
        header, arrays = json.loads(file.metadata()[FORMAT]), load_file(good)
    torch.save({}, tmp_path / "pickle")
    (tmp_path / "cut").write_bytes(good.read_bytes()[:-9])
    save_file(arrays, tmp_path / "foreign")
    save_file(arrays, tmp_path / "newer", {FORMAT: json.dumps(header | {"version": 3})})
    edited = json.dumps(header).replace('"discount": 0.9', '"discount": 0.8')
    save_file(arrays, tmp_path / "edited", {FORMAT: edited})
    (tmp_path / "flipped").write_bytes(good.read_bytes()[:-1] + b"\x07")
    for name in ("pickle", "cut", "foreign", "newer", "edited", "flipped", "absent"):
        with pytest.raises(InputError, match="version 3" if name == "newer" else name):
            load_policy(tmp_path / name)


def test_without_torch_the_buffer_works_and_a_learner_says_how_to_get_it():
    code = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
from causalgcrl.gift import ReplayBuffer, audit_relabeling
print("imported")
from causalgcrl.gift import Planner
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert 'pip install ".[deep]"' in result.stderr


def test_files_of_the_first_release_decide_as_they_did():
    folder = Path(__file__).parents[3] / "shared" / "released" / "e978ba1"
    if not folder.exists():
        pytest.skip("needs the released files")
    saved = np.load(folder / "decisions.npz")
    for name in ("planner", "gift", "vcip"):
        policy = load_policy(folder / f"{name}.safetensors")
        chosen = policy.act(History(saved["states"], saved["actions"]), saved["goal"], 6)
        assert chosen == pytest.approx(saved[name], abs=0.02)


@pytest.mark.parametrize("kind", [GIFT, RMSN, Planner])
def test_a_gap_between_doses_and_a_far_goal_are_out_of_bounds(kind, drip):
    log = drip.log(lambda x, rng: rng.choice([10, 45], x.shape) + rng.uniform(0, 5, x.shape))
    policy = quick(kind).fit(log)
    assert (abs(policy.act(drip.at(99, 100, 101), 100, 2) - 30) >= 15 - 1e-6).all()
    with pytest.raises(InputError, match="s0 = -5 lies far outside"):
        policy.act(drip.at(100), -5)
