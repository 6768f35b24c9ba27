import numpy as np
import pandas as pd
import pytest

import causalgcrl as cg
from causalgcrl.data import Goal, Schema

TABLE = pd.DataFrame(
    {
        "episode": [0, 0, 0, 1, 1, 1],
        "ward": [30, 7, 120, 30, 120, 7],
        "level": [0.5, 1.5, 2.5, 0.5, 2.4, 1.0],
        "drug": ["low", "high", None, "high", "low", None],
        "reward": [1, 2, None, 0, 1, None],
    }
)
ROLES = {"state": "ward,level", "action": "drug", "reward": "reward", "categorical": "ward"}


def read(table=TABLE, **roles):
    return cg.read_trajectories(table, **ROLES | roles)


def test_values_round_trip_as_the_log_spelled_them():
    log = read()
    schema = Schema.of(log)
    assert np.array_equal(schema.encode(TABLE[["ward", "level"]], log.state_names), log.states)
    assert np.array_equal(schema.decode(log.states, log.state_names), TABLE[["ward", "level"]])
    assert schema.decode(log.actions, ["drug"])[:2, 0].tolist() == ["low", "high"]
    with pytest.raises(cg.InputError, match="no value of drug"):
        schema.encode([[1]], ["drug"])


def test_another_log_is_recoded():
    log, other = read(), read(TABLE[4:], state="level,ward")
    aligned = Schema.of(log).align(other)
    assert np.array_equal(aligned.states, log.states[4:])
    assert np.array_equal(aligned.actions, log.actions[4:], equal_nan=True)


@pytest.mark.parametrize("goal", [-5, -0.4, 1e6])
def test_a_goal_far_outside_the_log_is_refused(goal):
    with pytest.raises(cg.InputError, match=r"level = .* far outside"):
        Schema.of(read(goal="level")).goals([goal], 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"relabel": "final", "target": 2.5, "tolerance": 0.2}, [True, False]),
        ({"relabel": "future", "target": 2.5, "tolerance": 0.2}, [True, True]),
        ({"relabel": "future", "target": 2.5, "tolerance": 0.05}, [True, False]),
        ({"relabel": "future", "target": 0.5, "tolerance": 0.05}, [False, False]),
        ({"relabel": "return", "target": 3}, [True, False]),
    ],
)
def test_success(options, expected):
    log = read(goal="level")
    assert Goal.of(log, **options).successes(log).tolist() == expected


def test_a_target_is_never_invented():
    assert Goal.of(read()).kind == "mean_return"
    assert Goal.of(read(TABLE.drop(columns="reward"), reward=None)).kind == "any"


def test_a_whole_number_target_a_hundredth_away_means_the_same():
    log = read(goal="ward", categorical=None)
    for target in (7, 7.01):
        assert Goal.of(log, "final", target).successes(log).tolist() == [False, True]
