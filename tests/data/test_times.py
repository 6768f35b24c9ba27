"""Times never reorder an episode unnoticed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causalgcrl.data import read_trajectories
from causalgcrl.errors import InputError


def read(times, episode=0):
    columns = {"episode": episode, "time": times, "state": range(len(times)), "action": 1}
    return read_trajectories(pd.DataFrame(columns))


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("times", "days"),
    [
        (["21:10", "23:20", "00:40", "03:10"], 0.25),
        (["10:00 PM", "11:30 PM", "1:00 AM"], 0.125),
        (["08:00", "16:00", "00:00", "08:00", "16:00", "00:00", "08:00"], 2),
        (["24-03-16", "24-03-30", "24-04-09", "24-04-22"], 37),
        (["30/12/99", "31/12/99", "01/01/00"], 2),
        (["30-Dec-99", "31-Dec-99", "01-Jan-00"], 2),
        (["12/30/23", "12/31/23", "1/1/24"], 2),
        (["23:00", "24:00", "47:00"], 1),
    ],
)
def test_times_that_leave_something_out_are_read_in_the_rows_order(times, days, way):
    log = read(times[::way])
    assert log.states[::way, 0].tolist() == list(range(len(times)))
    assert np.ptp(log.time) == pytest.approx(days)


@pytest.mark.parametrize(
    "times",
    [
        [22, 23, 0, 1],
        [1, 0, 23, 22],
        [2110, 2320, 40, 305],
        [364, 365, 1],
        [round((20 + 3.7 * i) % 24, 1) for i in range(14)],
        [15012024, 10022024, 20022024, 5032024],
        [98, 99, 0, 1],
        ["11:00", "12:00", "1:00", "2:00"],
        ["59:40", "59:50", "00:00"],
        ["Dec 30", "Dec 31", "Jan 1"],
        ["2023-12-30", "2023-12-31", "2023-01-01", "2023-01-02"],
        ["01/03/24", "15/02/24", "20/02/24", "28/01/24"],
        ["09:00", "22:00", "15:00", "02:00"],
        [f"2024-11-03 {t}" for t in ("00:30", "01:10", "01:50", "01:20", "02:05")],
    ],
)
def test_times_that_contradict_a_plausible_order_are_refused(times):
    with pytest.raises(InputError, match=r"row \d+, column 'time'"):
        read(times)


def test_a_row_that_is_merely_out_of_place_is_sorted_and_noted(said):
    log = read([3, 10, 17.5, 40, 0])
    assert (log.states[:, 0].tolist(), len(log.transitions)) == ([4, 0, 1, 2, 3], 4)
    assert "put in order of 'time'" in said(log) and not said(log, fault=True)


@given(st.integers(0, 1439), st.lists(st.integers(1, 719), min_size=1, max_size=6))
def test_a_clock_keeps_waits_of_under_half_a_day(start, waits):
    minutes = np.cumsum([start, *waits])
    log = read([f"{m // 60 % 24}:{m % 60:02}" for m in minutes])
    assert log.states[:, 0].tolist() == list(range(len(minutes)))
    np.testing.assert_allclose(np.diff(log.time) * 1440, waits)


def test_each_episode_has_its_own_midnight():
    log = read(["23:00", "08:00", "01:00", "10:00"], episode=[0, 1, 0, 1])
    assert log.states[:, 0].tolist() == [0, 2, 1, 3]
