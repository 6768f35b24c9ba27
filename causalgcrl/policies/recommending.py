"""Each episode's next action, and whether the policy's log supports it."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.arrays import Bools, Floats, Ints, Numbers
from causalgcrl.data.goal import Target, returns
from causalgcrl.data.history import History
from causalgcrl.data.reading import read_table, read_trajectories
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, brief
from causalgcrl.features.encoder import carried
from causalgcrl.files import PathLike
from causalgcrl.policies.base import Policy
from causalgcrl.policies.saving import load_policy


def recommend(
    policy: Policy | PathLike,
    data: Any,
    *,
    target: Target | None = None,
    horizon: int | None = None,
    **columns: Any,
) -> pd.DataFrame:
    """The action that a policy takes in each episode's last logged state.

    Parameters
    ----------
    policy : Policy or path
        A fitted or saved policy.
    data : Trajectories, path, DataFrame or mapping
        The episodes so far. An action that is logged in the last state is ignored.
    target : sequence or str, optional
        The goal, or the whole return to earn. By default the policy's own target, and otherwise
        each episode's logged goal.
    horizon : int, optional
        The steps in a whole episode, for a policy that plans to a deadline.
    **columns
        The options of `read_trajectories`. The states, the actions and which of them are labels
        are by default the policy's own.

    Returns
    -------
    DataFrame
        A row for each episode: `episode`, `step`, the action's columns, `supported` and `note`.
        An action is not supported where the state is missing, or lies beyond all in the policy's
        log, or where the policy can tell that its target is out of reach. An episode that is over,
        or has no choice, gets no action.
    """
    if isinstance(policy, str | os.PathLike):
        policy = load_policy(policy)
    policy._need_fit()
    if horizon is not None and horizon < 1:
        raise InputError(f"The horizon is {horizon}. Give the steps in an episode, from 1 up.")
    schema = policy.schema_
    log = schema.align(_read(policy, data, columns))
    last = log.bounds[1:] - 1
    step, goals = log.step[last], _goals(policy, log, last, target)
    notes = _reasons_not_to_act(log, last, horizon)
    actions = np.full((len(last), len(schema.action_names)), np.nan)
    acting = notes == ""
    for t in np.unique(step[acting]).tolist():
        here = np.flatnonzero(acting & (step == t))
        rows = last[here, None] + np.arange(-t, 1)
        history = History(log.states[rows], log.actions[rows[:, :-1]])
        aims = None if goals is None else goals[here]
        actions[here] = policy.act_encoded(history, aims, horizon and horizon - t)
        hopeless = policy._out_of_reach(history, aims, horizon and horizon - t)
        notes[here[hopeless]] = "the target is out of reach, and this comes nearest"
    strange = policy.support_.unfamiliar(carried(log.states, log.episode)[last])
    for j, name in reversed(list(enumerate(schema.state_names))):
        notes[acting & strange[:, j]] = f"{name} is missing, or unlike any in the policy's log"
    table = pd.DataFrame(schema.decode(actions, schema.action_names), columns=schema.action_names)
    before = pd.DataFrame({"episode": map(log.label, range(len(last))), "step": step})
    after = pd.DataFrame({"supported": notes == "", "note": notes})
    return pd.concat([before, table.convert_dtypes(), after], axis=1)


def _read(policy: Policy, data: Any, columns: dict[str, Any]) -> Trajectories:
    """Every episode, with the policy's own columns unless others are named."""
    given = {name: value for name, value in columns.items() if value not in (None, False)}
    if isinstance(data, Trajectories):
        return read_trajectories(data, **given)
    schema = policy.schema_
    states, actions = schema.state_names, schema.action_names
    own: dict[str, Any] = {
        "state": states,
        "action": actions,
        "goal": schema.goal_names if set(schema.goal_names) <= set(states) else None,
        "categorical": [name for name in (*states, *actions) if name in schema.categories] or None,
        "max_steps": sys.maxsize,
    }
    try:
        return read_trajectories(data, **own | given)
    except InputError:
        if (table := _without_actions(data, actions, given.get("sheet"))) is None:
            raise
    # The reader needs some action, and episodes that have only just begun have none.
    filled = table.assign(**dict.fromkeys(actions, 0))
    given.pop("sheet", None)
    log = read_trajectories(filled, **own | given)
    if log.step.any():
        raise InputError(f"The log gives no {brief(actions)}. Add the actions taken so far.")
    return replace(log, actions=log.actions * np.nan)


def _without_actions(data: Any, actions: tuple[str, ...], sheet: str | None) -> pd.DataFrame | None:
    """The data as a table, if it is one whose action columns are empty or absent."""
    if isinstance(data, str | os.PathLike):
        with suppress(InputError):
            data = read_table(data, sheet=sheet)
    if isinstance(data, pd.DataFrame) and data.filter(actions).isna().all(axis=None):
        return data
    return None


def _goals(policy: Policy, log: Trajectories, last: Ints, target: Target | None) -> Floats | None:
    """Each episode's encoded goal. A return counts what has been earned so far."""
    aim, schema = policy.goal_, policy.schema_
    given: Any = target.split(",") if isinstance(target, str) else target
    logged = log.desired is not None and log.goal_names == schema.goal_names
    if given is None and logged and (aim is None or aim.kind == "logged"):
        assert log.desired is not None
        given = schema.decode(carried(log.desired, log.episode)[last], schema.goal_names)
    goals = policy._goals(given, len(last))
    if goals is None or aim is None or aim.strategy != "return":
        return goals
    if log.rewards is None:
        raise InputError(f"{log.source} has no rewards to count towards the target. Name them.")
    return goals - (returns(log) - np.nan_to_num(log.rewards[last]))[:, None]


def _reasons_not_to_act(log: Trajectories, last: Ints, horizon: int | None) -> Numbers:
    def anywhere(flags: Any) -> Bools:
        return np.bincount(log.episode, flags) > 0

    notes = np.full(len(last), "", dtype=object)
    notes[~anywhere(np.isfinite(log.states).any(axis=1))] = "no state is known"
    if log.eligible is not None:
        notes[log.acted[last] & ~log.eligible[last]] = "there is no choice"
    if horizon is not None:
        notes[log.step[last] >= horizon] = "the horizon has passed"
    if log.terminal is not None:
        notes[anywhere(log.terminal)] = "the episode has ended"
    return notes
