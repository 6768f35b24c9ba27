"""Episodes' ends are held against the states."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

from causalgcrl.data import read_trajectories

NAMES = ["observations", "actions", "rewards", "next_observations", "terminals", "timeouts"]


@pytest.fixture(params=[10**6, 700])
def chunked(request, monkeypatch):
    monkeypatch.setattr("causalgcrl.data.source.CHUNK_CELLS", request.param)


def runs(lengths, seed=0):
    """Runs that drift from near the origin, with each one's last row flagged as terminal."""
    rng = np.random.default_rng(seed)
    actions = [rng.uniform(-0.7, 1.3, (n, 2)) for n in lengths]
    after = np.vstack([rng.normal(0, 0.02, 2) + 0.2 * a.cumsum(axis=0) for a in actions])
    actions, last = np.vstack(actions), np.isin(np.arange(len(after)), np.cumsum(lengths) - 1)
    arrays = after - 0.2 * actions, actions, np.ones(len(after)), after, last, last & False
    return dict(zip(NAMES, arrays, strict=True))


def without(arrays, *names):
    return {key: array for key, array in arrays.items() if key not in names}


def lengths_of(log):
    return np.bincount(log.episode[log.acted]).tolist()


LENGTHS = [20, 35, 28, 40, 22, 31] * 5
DROPS = pytest.mark.parametrize("drop", ["", "next_observations"])


@DROPS
def test_terminals_that_only_mean_near_the_goal(drop, chunked):
    arrays = runs([30] * 60)
    near = np.linalg.norm(arrays["next_observations"] - 1, axis=1) < 0.5
    arrays |= {"timeouts": arrays["terminals"], "terminals": near, "rewards": 1.0 * near}
    log = read_trajectories(without(arrays, drop))
    assert (lengths_of(log), log.terminal.any()) == ([30] * 60, False)


@DROPS
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_flags_a_row_out_of_place(shift, drop, chunked, said):
    arrays = runs(LENGTHS)
    arrays["terminals"] = np.roll(arrays["terminals"], shift)
    log = read_trajectories(without(arrays, drop))
    assert lengths_of(log) == LENGTHS
    assert ("were moved" in said(log)) == bool(shift)


def test_a_time_limit_without_a_flag(chunked):
    lengths = [40, 40, 25, 40, 33, 21, 40, 40, 40, 30] * 3
    arrays = without(runs(lengths), "next_observations", "timeouts")
    arrays["terminals"][np.cumsum(lengths)[np.equal(lengths, 40)] - 1] = False
    assert lengths_of(read_trajectories(arrays)) == lengths


def test_lost_flags(chunked, said):
    lengths = np.random.default_rng(0).integers(25, 60, 40).tolist()
    arrays = without(runs(lengths), "next_observations")
    arrays["terminals"][np.cumsum(lengths)[1::4] - 1] = False
    log = read_trajectories(arrays)
    assert lengths_of(log) == lengths and "jumps back" in said(log, fault=True)


def test_a_next_state_that_the_reset_overwrote_is_dropped(chunked):
    arrays = runs(LENGTHS)
    arrays["next_observations"] = np.roll(arrays["observations"], -1, axis=0)
    arrays["next_observations"][-1] = arrays["observations"][-1]
    log = read_trajectories(arrays)
    assert lengths_of(log) == LENGTHS
    assert abs(log.states[log.transitions + 1] - log.states[log.transitions]).max() < 0.3


def test_unfilled_slots_are_no_episode(chunked, said):
    arrays = {k: np.concatenate([a, np.zeros_like(a[:500])]) for k, a in runs(LENGTHS).items()}
    log = read_trajectories(arrays)
    assert lengths_of(log) == LENGTHS and "last 500 rows" in said(log)


def vector_log(name, count, steps):
    env, rng, rows = gymnasium.make_vec(name, count, "sync"), np.random.default_rng(0), []
    state, _ = env.reset(seed=0)
    ended, real = np.zeros(count, bool), 0
    for action in rng.integers(2, size=(steps, count)):
        real += (~ended).sum()
        after, reward, terminal, timeout, _ = env.step(action + (name != "CartPole-v1"))
        rows.append((state, action, reward, after, terminal, timeout))
        state, ended = after, terminal | timeout
    return dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True)), real


@DROPS
@pytest.mark.parametrize(
    ("name", "count"), [("CartPole-v1", 1), ("CartPole-v1", 3), ("FrozenLake-v1", 1)]
)
def test_reset_steps_of_a_vector_environment(name, count, drop, chunked):
    arrays, real = vector_log(name, count, 500)
    log = read_trajectories(without(arrays, drop))
    assert log.acted.sum() == real
    assert log.terminal.sum() == arrays["terminals"].sum()
    assert log.terminal[log.transitions].sum() >= log.terminal.sum() - count


def test_reset_steps_under_the_next_episode_s_id_are_unlinked(said):
    arrays, _ = vector_log("CartPole-v1", 1, 500)
    ended = arrays["terminals"][:, 0]
    columns = {"obs": list(arrays["observations"][:, 0]), "action": arrays["actions"][:, 0]}
    columns |= {"reward": arrays["rewards"][:, 0], "done": ended, "episode": ended.cumsum() - ended}
    log = read_trajectories(pd.DataFrame(columns))
    assert (log.rewards[log.transitions] == 1).all() and "resets" in said(log, fault=True)


def lake(limit=12):
    """Random walks on FrozenLake, where a reset moves the cell no further than a step does."""
    env, rng, rows = (
        gymnasium.make("FrozenLake-v1", max_episode_steps=limit),
        np.random.default_rng(0),
        [],
    )
    state, _ = env.reset(seed=0)
    for action in rng.integers(4, size=3000):
        after, reward, terminal, timeout, _ = env.step(action)
        rows.append((state, action, reward, after, terminal, timeout and not terminal))
        state = env.reset()[0] if terminal or timeout else after
    arrays = dict(zip(NAMES, map(np.array, zip(*rows, strict=True)), strict=True))
    return without(arrays, "next_observations")


@pytest.mark.parametrize("damage", ["late", "no timeouts"])
def test_resets_are_told_by_where_they_land(damage):
    arrays = lake()
    lengths = lengths_of(read_trajectories(arrays))
    for key in "terminals", "timeouts":
        if damage == "late":
            arrays[key] = np.append(False, arrays[key][:-1])
        elif key == "timeouts":
            del arrays[key]
    assert lengths_of(read_trajectories(arrays))[:-1] == lengths[:-1]


def test_an_episode_past_the_time_limit_is_reported_aloud(said, caplog):
    arrays = lake()
    assert not said(read_trajectories(arrays), fault=True)
    arrays["terminals"][np.flatnonzero(arrays["terminals"])[::10]] = False
    read_trajectories(arrays)
    assert "outlasts the time limit of 12 steps" in caplog.text


def sound_states(kind, rng, step):
    noise = rng.normal(size=(len(step), 2))
    walk = pd.DataFrame(noise).groupby(np.cumsum(step == 0)).cumsum().to_numpy()
    return {
        "independent": noise,
        "bolus": np.where(step, 10 * 0.8**step, 0) + 0.01 * abs(noise[:, 0]),
        "hour of the day": np.c_[step % 24, walk],
        "hour beside vitals": np.c_[step % 24, 0.1 * walk + np.sin(np.cumsum(step == 0))[:, None]],
        "orbit": np.c_[np.sin(step * np.pi / 10), np.cos(step * np.pi / 10)] + 0.01 * noise,
        "teleports": walk + 30 * (rng.random((len(step), 1)) < 0.02).cumsum(axis=0) % 90,
        "heavy tails": walk + rng.standard_cauchy(noise.shape),
        "one long run": noise.cumsum(axis=0),
        "cliff": pd.Series(step).groupby(np.cumsum((step == 0) | (noise[:, 0] > 2))).cumcount(),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "independent",
        "bolus",
        "hour of the day",
        "hour beside vitals",
        "orbit",
        "teleports",
        "heavy tails",
        "one long run",
        "cliff",
    ],
)
def test_sound_flags_are_left_alone(kind):
    rng = np.random.default_rng(0)
    lengths = rng.integers(30, 70, 50).tolist()
    step = np.concatenate([np.arange(n) for n in lengths])
    arrays = {"observations": np.asarray(sound_states(kind, rng, step)), "actions": step + 1}
    log = read_trajectories(arrays | {"rewards": 0 * step, "terminals": np.roll(step == 0, -1)})
    assert lengths_of(log) == lengths and not any(note.fault for note in log.notes)
