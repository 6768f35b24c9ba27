"""Tables with a row for each episode."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalgcrl.data import read_table, read_trajectories
from causalgcrl.data.wide import to_long
from causalgcrl.errors import InputError

NAN = np.nan


def frame(header, *rows):
    names = header.split()
    return pd.DataFrame(rows or np.arange(2 * len(names)).reshape(2, -1), columns=names)


@given(st.sampled_from(["{}{}", "{}_{}", "{}.{}", "{}[{}]", "{}_t{}", "w{1}_{0}"]), st.randoms())
def test_to_long_undoes_a_pivot(form, random):
    long = pd.DataFrame({"step": [1, 2, 10] * 2, "id": np.repeat([7, 8], 3), "x": range(6)})
    long["dose"] = list("abcdef")
    wide = long.pivot(index="id", columns="step")
    wide.columns = [form.format(*column) for column in wide.columns]
    wide = wide[random.sample(list(wide), 6)].reset_index()
    assert to_long(wide)[list(long)].to_numpy().tolist() == long.to_numpy().tolist()


def test_one_more_state_than_actions_needs_no_option(steps):
    log = read_trajectories(frame("episode s0 s1 s2 a0 a1"))
    assert (steps(log), log.actions[:2, 0].tolist()) == ([(1, 2), (2, 3), (7, 8), (8, 9)], [4, 5])


@pytest.mark.parametrize("names", [("age,CD4", "A", "Y"), ("age,CD4_*", "A0,A1", "Y*")])
def test_outcomes_follow_their_actions_and_dropouts_end_early(names):
    table = frame("age CD4_0 A0 Y1 CD4_1 A1 Y2", [30, 5, 0, 0, 6, 1, 1], [40, 7, 1, 1, NAN, NAN, 1])
    log = read_trajectories(table, **dict(zip(("state", "action", "reward"), names, strict=True)))
    assert np.c_[log.states, log.actions, log.rewards].tolist() == [
        [30, 5, 0, 0],
        [30, 6, 1, 1],
        [40, 7, 1, 1],
    ]
    assert log.source_row.tolist() == [0, 0, 1]


def test_an_outcome_measured_once_is_the_last_reward(tmp_path):
    text = "L_0;A_0;L_1;A_1;L_2;A_2;L_6;A_6;Y\n1,5;x;2;y;3;x;4;y;0,5\n"
    (path := tmp_path / "wide.csv").write_text(text)
    log = read_trajectories(path, state="L", action="A", reward="Y")
    assert (log.rewards.tolist(), log.states[:, 0].tolist()) == ([0, 0, 0, 0.5], [1.5, 2, 3, 4])
    assert (log.time.tolist(), len(log.transitions)) == ([0, 1, 2, 6], 3)
    assert log.categories == {"A": ("x", "y")}


def test_a_row_of_totals_is_no_episode(tmp_path):
    (path := tmp_path / "wide.csv").write_text(
        "id,L0,A0,L1,A1\n1,1,0,2,1\n2,3,1,4,1\nTotal,4,1,6,2"
    )
    assert read_trajectories(path, state="L", action="A").n_episodes == len(read_table(path)) == 2


def test_numbers_that_may_count_a_vector_s_entries():
    table = frame("episode s0 s1 a0 a1 reward")
    with pytest.raises(InputError, match="--wide or --no-wide"):
        read_trajectories(table)
    assert [len(read_trajectories(table, wide=wide)) for wide in (True, False)] == [4, 2]
    assert len(read_trajectories(frame("episode s0 s1 s2 s3 s4 a0 a1 reward"))) == 2
    assert len(read_trajectories(frame("episode s0 s1 s2 a0 a1").assign(episode=0))) == 2


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("A1 L1 A2 L2", {}, "'L1' stands after 'A1'"),
        ("L1 A1 L2 A2 Y", {"goal": "Y"}, "'Y' has no column for each visit"),
        ("L4 L12 A1 A2", {}, "numbered 1, 2, but states 4, 12"),
        ("L1 L_1 A1 A2", {}, "Both 'L1' and 'L_1'"),
    ],
)
def test_what_would_leak_or_is_unclear_is_refused(header, options, message):
    with pytest.raises(InputError, match=message):
        read_trajectories(frame(header), state="L", action="A", **options)


def test_a_study_agrees_with_pandas(shared, same):
    wide = pd.read_csv(path := shared / "data" / "studies" / "sim_t4.csv")
    long = pd.wide_to_long(wide, ["L", "A"], "ID", "step", sep="_").reset_index()
    long["Y"] *= long["step"] == 4
    roles = {"episode": "ID", "state": "L", "action": "A", "reward": "Y"}
    same(read_trajectories(path, **roles), read_trajectories(long, **roles))
