"""Turn a table of steps, from any format, into `Trajectories`."""

from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data import cells
from causalgcrl.data.links import added_times, breaks, misplaced_ends, next_states, note_ends
from causalgcrl.data.resets import SAMPLE_ROWS
from causalgcrl.data.roles import Roles
from causalgcrl.data.source import Source
from causalgcrl.data.steps import Steps, sort_steps
from causalgcrl.data.trajectories import Note, Trajectories
from causalgcrl.errors import InputError, brief

_IF_NOT = " If they mean something else, name the column in --categorical."


def assemble(source: Source, table: pd.DataFrame, roles: Roles, continuous: bool) -> Trajectories:
    """Order the rows, decide which follow on from which, and add the logged final states."""
    steps = sort_steps(source, table, roles)
    values, categories = _variables(steps, roles, continuous)

    acted = np.asarray(np.all([np.isfinite(values[name]) for name in roles["action"]], axis=0))
    if not acted.any():
        raise InputError(f"{source.name}: no row has a value for {brief(roles['action'])}.")
    goes_on = np.append(np.diff(steps.episode) == 0, False)
    fields = _per_step(steps, roles, acted, goes_on)
    ended = fields.get("terminal", False) | fields.get("timeout", np.zeros_like(acted))
    linked = goes_on & ~breaks(steps, goes_on, acted, ended)
    if not roles["episode"]:
        note_ends(steps, roles, acted & ~goes_on & ~ended, fields.get("timeout"))
    resets = np.zeros_like(linked)
    if roles["episode"] and ended.any() and not source.native:
        first = np.column_stack([values[name][:SAMPLE_ROWS] for name in roles["state"]])
        resets = misplaced_ends(steps, first, goes_on)
    linked &= ~resets
    added = np.zeros_like(linked)
    if roles.following:
        known, jumps = next_states(values, roles, acted)
        steps.note(linked & jumps, "The logged next state is not the next row's state")
        added = known & (jumps | ~linked) & ~resets
    unknown = "The state after the episode's last action was not logged"
    steps.note(acted & ~goes_on & ~added, unknown, fault=False)

    # A logged next state that no row holds becomes a row of its own, after its step.
    rows = np.repeat(np.arange(len(acted)), 1 + added)
    extra = np.append(False, np.diff(rows) == 0)

    def spread(column: Any, fill: Any) -> Any:
        if len(rows) > len(column):
            column = column[rows]
            column[extra] = fill
        return column

    def block(role: str) -> Floats:
        result = np.empty((len(roles[role]), len(rows)))
        for i, name in enumerate(roles[role]):
            after = values[roles.following[name]][added] if name in roles.following else np.nan
            result[i] = spread(values[name], values[name][added] if role == "desired" else after)
        return np.ascontiguousarray(result.T)

    states = block("state")
    return Trajectories(
        episode=steps.episode[rows],
        states=states,
        actions=block("action"),
        achieved=states if roles["goal"] == roles["state"] else block("goal"),
        desired=block("desired") if roles["desired"] else None,
        linked=spread(linked | added, False),
        state_names=roles["state"],
        action_names=roles["action"],
        goal_names=roles["goal"],
        time=None if steps.time is None else spread(steps.time, added_times(steps, linked, added)),
        cluster=_clusters(steps, roles)[rows] if roles["cluster"] else None,
        weight=_weights(steps, roles)[rows] if roles["weight"] else None,
        continuous=continuous,
        source_row=table.index.to_numpy()[steps.order[rows]],
        episode_labels=steps.labels,
        categories=categories,
        notes=tuple(source.notes),
        source=source.name,
        **{k: spread(v, False if v.dtype == bool else np.nan) for k, v in fields.items()},
    )


def _variables(
    steps: Steps, roles: Roles, continuous: bool
) -> tuple[dict[str, Floats], dict[str, tuple[str, ...]]]:
    """The values of every state, action and goal column, and the labels of categorical ones."""
    values, categories, table = {}, {}, steps.table
    for name in dict.fromkeys(roles["state"] + roles["action"] + roles["goal"] + roles["desired"]):
        declared = name in roles["categorical"]
        levels = steps.source.levels.get(name)
        if continuous and name in roles["action"]:
            if declared:
                raise InputError(f"{name!r} cannot be both --categorical and --continuous.")
            values[name] = steps.take(cells.numbers(steps.source.name, table[name]))
            continue
        declared = declared or name in steps.source.categorical
        column, labels = cells.variable(steps.source.name, table[name], declared, levels)
        if after := roles.following.get(name):
            if labels:  # A state and its next value share their codes.
                both = pd.concat([table[name], table[after]]).rename(name)
                column, labels = cells.variable(steps.source.name, both, True, levels)
                values[after] = steps.take(column[len(table) :])
            else:
                values[after] = steps.take(cells.numbers(steps.source.name, table[after]))
        values[name] = steps.take(column[: len(table)])
        if labels:
            categories[name] = labels
            if not (declared or steps.source.native):
                message = f"{name!r} holds labels: {brief(labels, 8)}."
                steps.source.notes.append(Note(message, columns=(name,)))
            steps.note_alike(name, labels)
        elif not steps.source.native and name not in roles["action"]:
            for key in filter(None, (name, after)):
                known = np.isfinite(values[key]).sum()
                values[key], notes = cells.without_codes(key, values[key])
                count = int(known - np.isfinite(values[key]).sum())
                steps.source.notes.extend(
                    Note(note + _IF_NOT, count, True, (key,)) for note in notes
                )
    return values, categories


def _per_step(steps: Steps, roles: Roles, acted: Bools, goes_on: Bools) -> dict[str, Any]:
    """The rewards, propensities and flags, by their fields' names in `Trajectories`."""
    fields: dict[str, Any] = {}
    for role in ("reward", "propensity", "eligible", "terminal", "timeout"):
        for name in roles[role]:
            read = cells.numbers if role in ("reward", "propensity") else cells.flags
            column = read(steps.source.name, steps.table[name])[steps.order]
            key = "rewards" if role == "reward" else role
            fields[key] = column if read is cells.numbers else column == 1
            if role == "eligible":
                steps.note(acted & np.isnan(column), f"{name!r} is empty, and was taken as no")
    if "timeout" in fields and any(name.lower() in ("done", "dones") for name in roles["terminal"]):
        fields["terminal"] &= ~fields["timeout"]  # A step that timed out is called done too.
    final = np.flatnonzero(~acted & ~goes_on & np.roll(goes_on, 1))
    for role in fields.keys() & {"terminal", "timeout"}:
        # A flag on a final state belongs to the action that led there.
        fields[role][final - 1] |= fields[role][final]
        fields[role][final] = False
    return fields


def _weights(steps: Steps, roles: Roles) -> Floats:
    """Each row's sampling weight, which any one row of its episode may give."""
    column = steps.table[roles["weight"][0]].iloc[steps.order]
    given = cells.numbers(steps.source.name, column)
    weight = pd.Series(given).groupby(steps.episode).transform("first").to_numpy()
    if (bad := ~np.isfinite(weight) | (given <= 0)).any():
        problem = "is not a sampling weight. Give each episode a positive number."
        raise cells.refuse(steps.source.name, column, bad, problem)
    if (varies := abs(given - weight) > 1e-6 * weight).any():
        problem = "is not the weight of the episode's first row. An episode has one weight."
        raise cells.refuse(steps.source.name, column, varies, problem)
    return np.asarray(weight)


def _clusters(steps: Steps, roles: Roles) -> Ints:
    """Each row's cluster. An episode that names none is a cluster of its own."""
    column = steps.table[roles["cluster"][0]].iloc[steps.order]
    codes, names = cells.labels(column)
    cluster = np.full(len(steps.labels), -1)
    np.maximum.at(cluster, steps.episode, codes)
    if (split := (codes >= 0) & (codes != cluster[steps.episode])).any():
        problem = "is not the cluster of the episode's other rows. A cluster holds whole episodes."
        raise cells.refuse(steps.source.name, column, split, problem)
    alone = cluster < 0
    steps.note(alone[steps.episode], f"{column.name!r} is empty, so the episode stands alone")
    cluster[alone] = len(names) + np.arange(alone.sum())
    return np.asarray(np.unique(cluster, return_inverse=True)[1][steps.episode])
