"""Which columns are used for what."""

import numpy as np
import pandas as pd
import pytest

from causalgcrl.data import read_trajectories
from causalgcrl.errors import InputError


def read(header, **options):
    names = header.split(",")
    frame = pd.DataFrame(np.tile([[0], [1]], len(names)), columns=names)
    return read_trajectories(frame, **options)


def test_conventional_names_need_no_options():
    log = read("Episode,step,state.x,state.y,action.push,reward,propensity,goal.x,other")
    assert (log.state_names, log.action_names) == (("state.x", "state.y"), ("action.push",))
    assert (log.goal_names, log.propensity.tolist()) == (("goal.x",), [0, 1])


def test_a_probability_is_not_taken_for_an_action():
    assert read("traj_id,obs_0,obs_1,action,action_prob,action_name").action_names == ("action",)


def test_two_candidates_are_not_guessed_between():
    with pytest.raises(InputError, match=r"state.x, obs.x could be the state. Choose with --state"):
        read("episode,state.x,obs.x,action")


def test_naming_state_and_action_keeps_the_other_columns():
    frame = pd.DataFrame({"episode": 0, "step": [2, 1, 0], "x": [7, 6, 5], "u": 0, "reward": 1})
    frame["propensity"] = 0.5
    for state in ("x", "*", "x,step"):
        log = read_trajectories(frame, state=state, action="u")
        assert (log.states[:, 0].tolist(), log.rewards[0], log.propensity[0]) == ([5, 6, 7], 1, 0.5)


def test_empty_text_says_that_there_is_no_such_column():
    log = read("episode,step,s,a,reward,next_s", time="", reward="", next_state="")
    assert (log.time, log.rewards, len(log)) == (None, None, 2)


def test_wildcards_ignore_case_and_columns_with_another_job():
    log = read("subject,step,S1,s2,send", episode="SUBJECT", time="step", state="s*", action="send")
    assert log.state_names == ("S1", "s2")


def test_names_may_hold_brackets_commas_and_spaces():
    frame = pd.DataFrame({"episode": 0, "S[1]": [1], "dose, mg": 2, "Heart Rate": 3, 7: 4})
    log = read_trajectories(frame, state=["S[1]", "heart_rate", 7], action="dose, mg")
    assert (log.states.tolist(), log.actions.tolist()) == ([[1, 3, 4]], [[2]])


def test_next_states_pair_by_name_before_order():
    frame = pd.DataFrame({"episode": 0, "x": [1], "y": 2, "u": 0, "y_next": 20, "x_next": 10})
    log = read_trajectories(frame, state="x,y", action="u", next_state="*_next")
    assert log.states.tolist() == [[1, 2], [10, 20]]


def test_an_episode_may_take_several_columns_and_come_from_the_index():
    frame = pd.DataFrame({"user": ["a", "a", "b"], "day": [1, 2, 1], "s": 0, "a": 0})
    log = read_trajectories(frame.set_index(["user", "day"]), episode="user,day")
    assert log.episode_labels == ("a/1", "a/2", "b/1")


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("episode,pressure,a", {"state": "presure"}, "Did you mean 'pressure'"),
        ("episode,x,y", {}, "with --state and --action. It has: episode, x, y"),
        ("episode,x,x,a", {"state": "x"}, "two columns are called 'x'"),
        ("episode,Xy,xY,a", {"state": "xy"}, "could be any of Xy, xY"),
        ("episode,s,a,r1,r2", {"reward": "r*"}, "--reward takes one column"),
        ("episode,s,a", {"state": "s,a", "action": "a"}, "both state and action"),
        ("episode,s0,s1,a,n", {"next_state": "n"}, "--next-state has 1"),
    ],
)
def test_bad_options_say_what_to_do(header, options, message):
    with pytest.raises(InputError, match=message):
        read(header, **options)
