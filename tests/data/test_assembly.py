"""Which rows follow on from which, and what is said about those that do not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalgcrl.data import read_trajectories
from causalgcrl.errors import InputError

NAN = np.nan


def read(options=(), **columns):
    return read_trajectories(pd.DataFrame({"action": 1} | columns), **dict(options))


def test_no_transition_crosses_episodes(steps):
    log = read(episode=[0, 0, 0, 1, 1], state=[0, 1, 2, 10, 11])
    assert steps(log) == [(0, 1), (1, 2), (10, 11)]


def test_a_last_step_keeps_its_reward_and_has_no_next_state():
    log = read(state=[5], reward=[1], terminal=[True])
    assert (log.rewards.tolist(), log.states.tolist(), len(log.transitions)) == ([1], [[5]], 0)
    assert (log.notes[-1].rows, log.notes[-1].fault) == (1, False)


def test_repeated_times_are_named():
    with pytest.raises(InputError, match=r"episode a at step 0 \(rows 0 and 3\).*step 1 \(rows 1 "):
        read(episode="a", step=[0, 1, 2, 0, 1], state=range(5))


@pytest.mark.parametrize("flags", [{}, {"terminals": np.zeros(6)}])
def test_flat_arrays_without_an_end_are_not_one_episode(flags):
    with pytest.raises(InputError, match="where its episodes end"):
        read_trajectories({"observations": np.arange(6), "actions": np.ones(6)} | flags)


def test_timeouts_stay_beside_the_rewards_that_caused_them():
    flags = [0, 1, 0, 0, 1, 0]
    log = read(state=range(6), reward=flags, timeout=flags)
    assert log.episode.tolist() == [0, 0, 1, 1, 1, 2]
    assert log.timeout.tolist() == (log.rewards == 1).tolist()


def test_absurd_and_missing_values_stay_with_their_rows(tmp_path):
    (path := tmp_path / "log.csv").write_text("episode,s,a\n1,1e30,0\n\n0,,1\n0,inf,0\n")
    log = read_trajectories(path)
    np.testing.assert_array_equal(log.states[:, 0], [NAN, np.inf, 1e30])
    assert log.source_row.tolist() == [4, 5, 2]


@pytest.mark.parametrize(
    ("times", "gap"),
    [
        ([0, 1, 2, 4, 5], True),
        (np.float32([0, 0.01, 0.02, 0.04, 0.05]), True),
        (["2024-01-01", "2024-02-01", "2024-03-01", "2024-05-01", "2024-06-01"], True),
        ([0, 0.4, 2.1, 2.9, 7], False),
        (["1 Jan 2024", "3 Jan 2024", "10 Jan 2024", "11 Jan 2024", "25 Feb 2024"], False),
    ],
)
def test_only_regular_times_have_gaps(times, gap, said):
    log = read(episode=0, time=times, state=range(5))
    assert log.linked.tolist() == [True, True, not gap, True, False]
    assert ("missing after a row" in said(log, fault=True)) == gap
    assert ("irregular" in said(log)) != gap


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%B %d, %Y", "%d%b%Y", "%Y-%m-%dT%H:%M+02:00"]
)
def test_dates_in_any_spelling_are_days(form):
    dates = pd.date_range("2024-01-30", periods=5)[::-1].strftime(form)
    log = read(episode=0, time=dates, state=range(5))
    assert (log.time.tolist(), log.states[:, 0].tolist()) == ([0, 1, 2, 3, 4], [4, 3, 2, 1, 0])


def test_dates_that_skip_a_weekend_or_month_end_as_whole_numbers():
    log = read(episode=0, time=[20240130, 20240131, 20240201, 20240202], state=range(4))
    assert log.linked.tolist() == [True, True, True, False]


def test_clock_times_sort_as_times():
    log = read(episode=0, time=["10:00", "9:00", "11:00"], state=[1, 0, 2])
    assert log.states[:, 0].tolist() == [0, 1, 2]


def test_a_date_that_reads_two_ways_is_refused():
    with pytest.raises(InputError, match=r"row 0, column 'time': '01/02/2024'.*day or the month"):
        read(episode=0, time=["01/02/2024", "03/02/2024"], state=[0, 1])


def test_a_logged_next_state_becomes_a_final_row(steps):
    log = read(state=[0, 1, 7], next_state=[1, 2, 8], done=[0, 1, 1], reward=[0, 1, 0])
    assert steps(log) == [(0, 1), (1, 2), (7, 8)]
    assert log.acted.tolist() == [True, True, False, True, False]
    assert log.terminal.tolist() == [False, True, False, True, False]


def test_a_next_state_bridges_a_gap_but_not_the_steps_lost(steps):
    log = read(episode=0, step=[0, 1, 3, 4], state=[0, 1, 3, 4], next_state=[1, 2, 4, 5])
    assert steps(log) == [(0, 1), (1, 2), (3, 4), (4, 5)]
    assert log.time.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_next_state_that_the_next_row_contradicts_is_a_fault(steps, said):
    log = read(episode=0, state=[0, 5], next_state=[1, 6])
    assert steps(log) == [(0, 1), (5, 6)]
    assert "not the next row's state (rows 0)" in said(log, fault=True)


def test_a_jump_ends_an_episode_where_timeouts_are_not_flagged():
    log = read(state=[0, 1, 5, 6], next_state=[1, 2, 6, 7], terminal=[0, 0, 0, 1])
    assert log.episode.tolist() == [0, 0, 0, 1, 1, 1]


def test_a_final_state_after_an_end_flag_stays_in_its_episode(steps):
    log = read(state=[0, 1, 2, 7, 8], action=[1, 1, NAN, 1, NAN], done=[0, 1, NAN, 1, NAN])
    assert (steps(log), log.n_episodes) == ([(0, 1), (1, 2), (7, 8)], 2)


def test_next_states_share_their_state_s_labels():
    log = read(episode=0, state=["b", "c"], next_state=["c", "a"])
    assert [log.categories["state"][int(code)] for code in log.states[:, 0]] == ["b", "c", "a"]


def test_a_flag_on_the_final_state_belongs_to_the_last_action():
    log = read(episode=0, state=[0, 1, 2], action=[1, 1, NAN], terminal=["no", "No", "YES"])
    assert log.terminal.tolist() == [False, True, False]


def test_an_episode_that_goes_on_after_its_end_is_unlinked(steps, said):
    log = read(episode=0, state=[0, 1, 9, 10], terminal=[0, 1, 0, 0])
    assert steps(log) == [(0, 1), (9, 10)]
    assert "goes on after an end flag" in said(log, fault=True)


def test_a_row_without_an_episode_is_counted_and_not_jumped(steps):
    log = read(episode=["a", "a", None, "a", "a"], state=range(5))
    assert steps(log) == [(0, 1), (3, 4)]
    assert [note.rows for note in log.notes if note.fault] == [1, 1]


def test_an_id_that_comes_back_without_a_time_is_a_fault(said):
    log = read(episode=[0, 1, 0], state=range(3))
    assert "resumes after other episodes' rows" in said(log, fault=True)


def test_pictures_in_a_frame_are_left_out(said):
    pictures = [np.zeros((64, 64, 3), "uint8")] * 2
    log = read(episode=0, state=[0, 1], obs=pictures, info=[{"a": 1}, [2]])
    assert log.state_names == ("state",) and "Images were left out: obs" in said(log)


def test_clusters_hold_whole_episodes():
    log = read(episode=[0, 0, 1, 2, 3], cluster=["x", None, "y", "x", None], state=range(5))
    assert log.cluster.tolist() == [0, 0, 1, 0, 2]
    with pytest.raises(InputError, match="row 0, column 'cluster'"):
        read(episode=0, cluster=["x", "y"], state=[0, 1])


@pytest.mark.parametrize(
    "cells", [["1", "2", "oops"], ["oops"] * 30 + list(map(str, range(20))), [1.5, "<5", 2]]
)
def test_a_word_among_numbers_is_located(cells):
    with pytest.raises(InputError, match=r"row \d, column 'state': '(oops|<5)'.*--categorical"):
        read(episode=0, state=cells)


def test_labels_become_codes(said):
    log = read({"categorical": "state"}, episode=0, state=[10, 2, NAN], action=["b", "B", " a "])
    assert log.categories == {"state": ("2", "10"), "action": ("B", "a", "b")}
    np.testing.assert_array_equal(np.c_[log.states, log.actions], [[1, 2], [0, 0], [NAN, 1]])
    assert "look alike but were kept apart: B, b" in said(log, fault=True)


def test_an_id_in_two_spellings_is_a_fault(said):
    log = read(episode=["p01", "p01", "P01"], state=range(3))
    assert "kept apart: P01, p01" in said(log, fault=True)


def test_a_flag_is_yes_or_no():
    with pytest.raises(InputError, match=r"row 1, column 'eligible': '2' is not a flag"):
        read(episode=0, state=[0, 1], eligible=[1, 2])


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.randoms())
def test_the_order_of_rows_does_not_matter(lengths, random):
    rows = [(e, t, 100 * e + t) for e, length in enumerate(lengths) for t in range(length)]
    expected = [(state, state + 1) for e, t, state in rows if t + 1 < lengths[e]]
    random.shuffle(rows)
    log = read(**pd.DataFrame(rows, columns=["episode", "step", "state"]))
    assert [(log.states[i, 0], log.states[i + 1, 0]) for i in log.transitions] == expected
    assert [rows[row][2] for row in log.source_row] == log.states[:, 0].tolist()


def test_a_weight_is_named_and_belongs_to_a_whole_episode():
    columns = {"episode": [0, 0, 1], "state": [0, 1, 2], "next_state": [1, 2, 3]}
    assert read(**columns, weight=[70, 71, 80]).weight is None
    log = read({"weight": "w"}, **columns, w=[NAN, 2, 0.5])
    assert (log.weight.tolist(), log.select([1]).weight.tolist()) == (
        [2, 2, 2, 0.5, 0.5],
        [0.5] * 2,
    )
    for bad, row in ([1, 2, 1], 1), ([1, 1, 0], 2), ([1, 1, NAN], 2), ([1, NAN, np.inf], 2):
        with pytest.raises(InputError, match=f"row {row}, column 'w'"):
            read({"weight": "w"}, **columns, w=bad)


def test_whole_actions_may_be_declared_continuous():
    assert read(episode=0, state=[0, 1], action=[10, 20]).action_table.tolist() == [[10], [20]]
    log = read({"continuous": True}, episode=0, state=[0, 1], action=pd.Categorical([10, 20]))
    assert (log.select([0]).action_table, log.actions.tolist()) == (None, [[10], [20]])
    with pytest.raises(InputError, match=r"'low'.* is not a number"):
        read({"continuous": True}, episode=0, state=[0, 1], action=["low", "high"])


def test_a_log_is_not_read_twice():
    log = read(episode=0, state=[0, 1])
    assert read_trajectories(log, state=None, continuous=False, seed=3) is log
    with pytest.raises(InputError, match="read already, so state cannot apply"):
        read_trajectories(log, state="state")


def test_follow_up_visits_stay_linked_with_their_rewards(said):
    visits = {"time": [0, 1, 2, 3, 4, 12] * 2, "action": [NAN, 1, 0, NAN, NAN, NAN] * 2}
    log = read(episode=np.repeat([0, 1], 6), state=range(12), reward=range(12), **visits)
    assert log.linked.tolist() == ([True] * 5 + [False]) * 2
    assert (log.rewards.tolist(), said(log, fault=True)) == (list(range(12)), "")


def test_done_at_a_timeout_is_not_terminal():
    log = read(state=[0, 1], done=[1, 1], truncated=[0, 1])
    assert log.terminal.tolist() == [True, False]
