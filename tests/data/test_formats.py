"""The ecosystem's formats, written here in their layouts and, where present, by their libraries."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from causalgcrl.cli.options import INPUT
from causalgcrl.data import read_trajectories, relabel
from causalgcrl.errors import InputError

DISCRETE = {"type": "Discrete", "start": 0, "n": 200}
PICTURE = {"type": "Box", "dtype": "uint8", "shape": [64, 64, 3]}


def hdf5(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def minari(folder, episodes, space=DISCRETE):
    """Episodes given as their count of actions and their observations' arrays."""
    arrays = {}
    for i, (steps, seen) in enumerate(episodes):
        last = np.arange(steps) == steps - 1
        fields = {"actions": np.ones(steps, int), "rewards": last, "terminations": last} | seen
        arrays |= {f"episode_{i}/{key}": value for key, value in fields.items()}
    hdf5(folder / "data" / "main_data.hdf5", arrays)
    spaces = {"observation_space": json.dumps(space), "action_space": json.dumps(DISCRETE)}
    (folder / "data" / "metadata.json").write_text(json.dumps(spaces))
    return folder


def test_minari_episodes_sort_as_numbers_and_keep_their_space(tmp_path, steps):
    episodes = [(1, {"observations": [10 * i, 10 * i + 1]}) for i in range(12)]
    log = read_trajectories(minari(tmp_path, episodes))
    assert steps(log) == [(10 * i, 10 * i + 1) for i in range(12)]
    assert log.categories["observations"] == tuple(map(str, range(200)))


def test_a_missing_final_observation_shifts_no_later_episode(tmp_path, steps):
    seen = [(3, [0, 1, 2]), (4, [5, 6]), (1, [10, 11])]
    log = read_trajectories(minari(tmp_path, [(n, {"observations": s}) for n, s in seen]))
    assert steps(log) == [(0, 1), (1, 2), (10, 11)]
    assert [(n.episodes, n.rows) for n in log.notes if n.fault] == [(("0",), 1), (("1",), 4)]


def test_images_are_left_out_and_named(tmp_path, said):
    jpegs = np.zeros((2, 700), "uint8")
    seen = {"observations/_index_0": jpegs, "observations/_index_1": [3, 4]}
    space = {"type": "Tuple", "subspaces": [PICTURE, DISCRETE]}
    log = read_trajectories(minari(tmp_path / "both", [(1, seen)], space))
    assert (log.state_names, log.states.tolist()) == (("observations.1",), [[3], [4]])
    assert "Images were left out: observations.0" in said(log)
    with pytest.raises(InputError, match="Images were left out: observations"):
        read_trajectories(minari(tmp_path / "only", [(1, {"observations": jpegs})], PICTURE))


@pytest.mark.parametrize("kind", ["arrow", "parquet"])
def test_minari_s_padding_is_not_a_step(kind, tmp_path):
    seen = [{"pixels": b"jpeg", "xy": [float(i), 0.0]} for i in range(3)]
    table = pa.table({"observations": seen, "actions": [1, 2, 0], "rewards": [0.0, 1, 0]})
    (tmp_path / "0").mkdir()
    space = {"type": "Dict", "subspaces": {"pixels": PICTURE}}
    (tmp_path / "metadata.json").write_text(json.dumps({"observation_space": json.dumps(space)}))
    getattr(table.to_pandas(), {"arrow": "to_feather"}.get(kind, "to_parquet"))(
        tmp_path / "0" / f"part-0.{kind}"
    )
    log = read_trajectories(tmp_path)
    np.testing.assert_array_equal(log.actions[:, 0], [1, 2, np.nan])
    assert log.states.tolist() == [[0, 0], [1, 0], [2, 0]]


def test_d3rlpy_has_no_final_state_to_become_a_goal(tmp_path):
    arrays = {"num_episodes": 2, "terminated_0": True, "terminated_1": False}
    for i in range(2):
        arrays |= {f"observations_{i}_{j}": [[1.0 + j], [2.0 + j]] for j in range(2)}
        arrays |= {f"actions_{i}": [[0], [1]], f"rewards_{i}": [[0], [1]]}
    log = read_trajectories(hdf5(tmp_path / "log.h5", arrays))
    assert relabel(log, "final").goals.tolist() == [[2, 3], [2, 3]]
    assert (np.flatnonzero(log.terminal), np.flatnonzero(log.timeout)) == ([1], [3])


def test_d4rl_goals_follow_the_goal_s_columns(tmp_path, said):
    seen = np.arange(12.0).reshape(4, 3)
    arrays = {"observations": seen, "actions": seen[:, :1], "rewards": np.ones((4, 1))}
    arrays |= {"terminals": [0, 1, 0, 0], "timeouts": [0, 0, 0, 1], "infos/goal": np.ones((4, 2))}
    path = hdf5(tmp_path / "log.hdf5", arrays | {"metadata/weights": np.ones((9, 9))})
    log = read_trajectories(path)
    assert (log.episode.tolist(), log.desired.shape) == ([0, 0, 1, 1], log.achieved.shape)
    log = read_trajectories(path, goal="observations.1,observations.2")
    assert log.desired is None and "does not match" in said(log)


def test_hdf5_that_would_fill_the_memory_or_read_other_files_is_refused(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("actions", (10**9, 2), "f8", chunks=True)
    with pytest.raises(InputError, match="unpacks to"):
        read_trajectories(tmp_path / "huge.h5")
    (tmp_path / "other").write_bytes(b"abcd")
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file.create_dataset("observations", (4,), "u1", external=[(tmp_path / "other", 0, 4)])
        file.update(actions=np.ones(4), terminals=np.ones(4))
    with pytest.raises(InputError, match="another file"):
        read_trajectories(tmp_path / "link.h5")


@pytest.mark.parametrize("order", "CF")
def test_ogbench_s_terminals_are_timeouts(order, tmp_path, monkeypatch):
    monkeypatch.setattr("causalgcrl.data.source.CHUNK_CELLS", 12)
    seen = np.arange(14.0).reshape(7, 2).copy(order)
    np.savez(
        path := tmp_path / "a.npz", observations=seen, actions=seen, terminals=np.arange(7) == 2
    )
    log = read_trajectories(path, state="observations")
    assert (log.states.tolist(), log.transitions.tolist()) == (seen.tolist(), [0, 1, 3, 4, 5])
    assert (log.terminal, log.timeout.sum()) == (None, 1)


def test_a_pickle_inside_an_npz_is_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", observations=np.array([{}, {}]), actions=[0, 1], terminals=[0, 1])
    with pytest.raises(InputError, match="'observations' is a pickle"):
        read_trajectories(tmp_path / "a.npz")


def test_arrays_must_have_a_row_a_step():
    with pytest.raises(InputError, match="2, but observations has 3"):
        read_trajectories({"observations": [0, 1, 2], "actions": [0, 1], "terminals": [0, 1]})


def test_lerobot_is_ordered_by_frame_and_named_by_its_features(tmp_path, said):
    features = {
        "observation.state": {"dtype": "float32", "shape": [2], "names": {"motors": ["x", "y"]}},
        "observation.image": {"dtype": "image", "shape": [96, 96, 3]},
    }
    for folder in ("meta", "data"):
        (tmp_path / folder).mkdir()
    (tmp_path / "meta" / "info.json").write_text(json.dumps({"features": features}))
    for i in range(2):
        columns = {"episode_index": [i, i], "frame_index": [1, 0], "timestamp": [0.0, 0.0]}
        columns |= {"observation.state": [[i, 1], [i, 0]], "action": [0.5, 0.1]}
        columns["observation.image"] = [{"bytes": b"png", "path": "a"}] * 2
        pq.write_table(pa.table(columns), tmp_path / "data" / f"episode_{i}.parquet")
    log = read_trajectories(tmp_path, goal="y")
    assert log.states.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert log.goal_names == ("observation.state.y",) and "observation.image" in said(log)


def test_a_ring_s_wrapped_episode_is_whole_and_its_own(steps):
    seen = np.array([[22], [11], [12], [20], [21]])  # B2, A1, A2, B0, B1
    done = np.array([[1], [0], [1], [0], [0]])
    buffer = SimpleNamespace(
        observations={"achieved_goal": seen},
        next_observations={"achieved_goal": seen + 1},
        actions=0 * seen,
        rewards=done,
        dones=done,
        timeouts=0 * done,
        ep_start=np.array([[3], [0], [0], [3], [3]]),
        ep_length=np.array([[3], [0], [0], [3], [3]]),
    )
    log = read_trajectories(buffer)
    assert steps(log) == [(20, 21), (21, 22), (22, 23)]
    assert set(relabel(log, "episode", copies=30).goals[:, 0]) == {21, 22, 23}
    assert log.notes[0].rows == 2


def test_a_live_buffer_of_two_environments():
    her = pytest.importorskip("stable_baselines3.her")
    from gymnasium import spaces

    keys = ("observation", "achieved_goal", "desired_goal")
    space = spaces.Dict(dict.fromkeys(keys, spaces.Box(0, 999, (1,))))
    buffer = her.HerReplayBuffer(22, space, spaces.Discrete(3), env=None, n_envs=2)
    for t in range(27):
        seen, done = np.array([[t], [100 + t]]), np.array([t % 3 == 2, t % 4 == 3])
        infos = [{}, {"TimeLimit.truncated": done[1]}]
        after = dict.fromkeys(keys, seen + 1)
        buffer.add(dict.fromkeys(keys, seen), after, np.ones(2), np.zeros(2), done, infos)
    log = read_trajectories(buffer)
    episodes = sorted(part[:, 0].tolist() for part in np.split(log.states, log.bounds[1:-1]))
    expected = [range(t, t + 4) for t in (18, 21, 24)] + [range(t, t + 5) for t in (116, 120)]
    assert episodes == list(map(list, expected))
    assert (log.terminal.sum(), log.timeout.sum(), len(log.categories["actions"])) == (3, 2, 3)


@pytest.mark.parametrize(
    ("name", "final_states"),
    [
        ("minari/pointmaze/umaze-arrow-v0", True),
        ("d4rl/pointmaze_with_next.hdf5", True),
        ("d4rl/pointmaze_no_next.hdf5", False),
        ("d3rlpy/pointmaze.h5", False),
        ("lerobot/pointmaze", False),
    ],
)
def test_the_same_episodes_in_every_format(name, final_states, shared):
    folder = shared / "data" / "formats"
    log, model = (read_trajectories(folder / n) for n in (name, "minari/pointmaze/umaze-v0"))
    assert (log.n_episodes, log.acted.sum(), model.terminal.sum()) == (20, 1248, 13)
    rows = np.ones(len(model), bool) if final_states else model.acted
    np.testing.assert_allclose(log.states[:, :4], model.states[rows], atol=1e-6)
    np.testing.assert_array_equal(log.actions, model.actions[rows])
    np.testing.assert_array_equal(log.rewards, model.rewards[rows])
    np.testing.assert_array_equal(log.episode, model.episode[rows])


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("minari/frozenlake/slippery-v0", (55, 352, 352)),
        ("ogbench/pointmaze-medium-navigate-tiny.npz", (120, 24_120, 24_000)),
        ("sb3/her_bitflip_buffer_arrays.npz", (104, 497, 497)),
    ],
)
def test_known_counts(name, counts, shared):
    log = read_trajectories(shared / "data" / "formats" / name)
    assert (log.n_episodes, log.acted.sum(), len(log.transitions)) == counts
    assert not any(note.fault for note in log.notes)


@pytest.mark.parametrize("compact", [False, True])
def test_what_ogbench_s_loader_returns(compact, steps):
    step, seen = np.arange(12) % 4, np.arange(12.0)
    arrays = {"observations": seen, "actions": seen, "terminals": 1.0 * (step >= 2)}
    if compact:
        arrays["valids"] = 1.0 * (step < 3)
    else:
        arrays = {k: a[step < 3] for k, a in (arrays | {"next_observations": seen + 1}).items()}
    log = read_trajectories(arrays)
    assert steps(log) == [(s, s + 1) for s in seen[step < 3]]
    assert (log.n_episodes, log.terminal, log.timeout.sum()) == (3, None, 3)


@pytest.mark.parametrize("kind", ["plain", "dict", "lean"])
@pytest.mark.parametrize("added", [7, 14])
def test_a_plain_buffer_is_read_oldest_first_in_the_environment_s_units(kind, added, steps):
    buffers = pytest.importorskip("stable_baselines3.common.buffers")
    from gymnasium import spaces

    box, doses = spaces.Box(0, 999, (1,)), spaces.Box(10, 30, (1,))
    wrap = (lambda x: {"x": x}) if kind == "dict" else (lambda x: x)
    lean = {"optimize_memory_usage": True, "handle_timeout_termination": False}
    if kind == "dict":
        buffer = buffers.DictReplayBuffer(20, spaces.Dict(x=box), doses, n_envs=2)
    else:
        buffer = buffers.ReplayBuffer(20, box, doses, n_envs=2, **lean if kind == "lean" else {})
    for t in range(added):
        seen, done = np.array([[t], [100 + t]]), np.full(2, t % 3 == 2)
        buffer.add(wrap(seen), wrap(seen + 1), np.full(2, 0.5), np.zeros(2), done, [{}, {}])
    log = read_trajectories(buffer)
    held = range(max(0, added - 10 + (kind == "lean")), added)
    known = [t for t in held if kind != "lean" or (t % 3 < 2 and t < added - 1)]
    assert steps(log) == [(env + t, env + t + 1) for env in (0, 100) for t in known]
    assert log.actions[log.acted, 0].tolist() == [25] * 2 * len(held)


def test_lerobot_s_action_leaves_out_its_namesakes(tmp_path, said):
    features = {"action": {"dtype": "float32", "shape": [2], "names": ["x", "y"]}}
    for folder in ("meta", "data"):
        (tmp_path / folder).mkdir()
    (tmp_path / "meta" / "info.json").write_text(json.dumps({"features": features}))
    columns = {"episode_index": [0], "observation.state": [1], "action": [[2, 3]]}
    columns |= {"action.gripper": [4], "action.joints": [[5, 6]]}
    pq.write_table(pa.table(columns), file := tmp_path / "data" / "0.parquet")
    for source in (tmp_path, file):
        for options in ({}, {"action": "action"}):
            log = read_trajectories(source, **options)
            assert log.actions.tolist() == [[2, 3]] and "action.gripper" in said(log)
    assert read_trajectories(tmp_path, action="action.*").actions.size == 5


def test_robomimic(tmp_path, steps, said):
    arrays = {"mask/train": [b"demo_2"]}
    for i in (2, 10):
        seen = np.arange(3.0)[:, None] + i
        demo = {"obs/object": seen, "next_obs/object": seen + 1, "actions": seen, "states": seen}
        demo |= {"rewards": [0, 1, 1], "dones": [0, 1, 1], "obs/view": np.zeros((3, 9, 9, 3), "u1")}
        arrays |= {f"data/demo_{i}/{key}": value for key, value in demo.items()}
    log = read_trajectories(hdf5(tmp_path / "demo.hdf5", arrays))
    assert steps(log) == [(s, s + 1) for s in (2, 3, 4, 10, 11, 12)]
    assert "observations.view" in said(log) and not said(log, fault=True)


def test_a_minari_id(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    folder = minari(tmp_path / "grid" / "walk-v0", [(1, {"observations": [3, 4]})])
    assert len(read_trajectories("grid/walk-v0")) == 2
    assert INPUT.convert("grid/walk-v0", None, None) == folder
    with pytest.raises(InputError, match="minari download grid/run-v0"):
        read_trajectories("grid/run-v0")


def test_a_minari_object_keeps_its_filter(shared):
    folder = shared / "data" / "formats" / "minari" / "frozenlake" / "slippery-v0" / "data"
    long = pytest.importorskip("minari").MinariDataset(folder).filter_episodes(lambda e: len(e) > 6)
    log = read_trajectories(long)
    assert (log.n_episodes, log.acted.sum()) == (len(long), sum(map(len, long)))
