"""Are steps or values missing, absurd or from the future? Is an episode's end misplaced?"""

from collections.abc import Iterator

import numpy as np

from causalgcrl.arrays import Bools, Floats
from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.leaks import leaks
from causalgcrl.auditing.results import Chart, Check, Status, Where, advise
from causalgcrl.data.cells import MISSING_CODES
from causalgcrl.data.propensities import fixed_action, taken_propensity
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import brief
from causalgcrl.intervals import Estimate

QUESTION = "Are steps or values missing, absurd or from the future?"
APART, IMPOSSIBLE = 8.0, 1e6
"""How many times farther out than all the rest a value lies, if it is rare, or surely wrong."""

Fault = tuple[str, str, Bools]
"""A column, what is wrong with it, and at which rows."""


def check(log: Evidence) -> Check:
    """Count the rows with a fault. `findings` lists faults, then doubts, then mere remarks."""
    data = log.data
    leaked, doubts = leaks(log)
    faults, remarks = _values(data)
    faults += [*_endings(data), *_propensities(data)]
    faults += [(k, f"leaks the future: it gives away {v}", data.acted) for k, v in leaked.items()]
    faults = [fault for fault in faults if fault[2].any()]
    if (kind := fixed_action(data)) is not None:
        remarks.append(f"The propensity was read as P({log.row_actions.names[kind]}).")
    noted = [note for note in data.notes if note.fault]
    affected = np.any([rows for *_, rows in faults] or [np.zeros(len(data), bool)], axis=0)
    count = float(affected.sum() + sum(note.rows for note in noted))
    status = Status.FOUND if faults or noted else Status.INCONCLUSIVE if doubts else Status.CLEAR
    findings = [note.message for note in noted]
    findings += [f"{name} {fault}: {_locate(data, rows)}." for name, fault, rows in faults]
    columns = [name for name, *_ in faults] + [name for note in noted for name in note.columns]
    episodes = [*map(data.label, np.unique(data.episode[affected])[:5].tolist())]
    episodes += [name for note in noted for name in note.episodes]
    bars = {f"{name} {fault}"[:48]: float(rows.sum()) for name, fault, rows in faults}
    bars |= {note.message[:48]: float(note.rows) for note in noted}
    return Check(
        status,
        f"{count:,.0f} rows have a fault." if count else "No row has a fault.",
        advise(
            status,
            found="Repair these at their source, and drop any column from the future. The other "
            "checks use the values as they are, and never fill a gap from a later row.",
            clear="This covers gaps, wild values and copies of the future. A column that was "
            "measured late can leak without copying anything.",
            otherwise="Make sure that each state column was known before the action was taken.",
        ),
        Estimate(count, count, count),
        0.0,
        Where(
            tuple(np.unique(data.step[affected])[:5].tolist()),
            tuple(dict.fromkeys(columns)),
            tuple(dict.fromkeys(episodes))[:5],
        ),
        findings=(*findings, *doubts, *remarks),
        chart=Chart("Rows affected", dict(list(bars.items())[:12])),
    )


def _locate(data: Trajectories, rows: Bools) -> str:
    found = np.flatnonzero(rows)
    numbers = found if data.source_row is None else data.source_row[found]
    first = f"from episode {data.label(data.episode[found[0]])} on"
    return f"row{'s' * (len(found) > 1)} {brief(numbers.tolist(), 3)}, {first}"


def _values(data: Trajectories) -> tuple[list[Fault], list[str]]:
    """Missing and absurd values, and remarks on rare large ones that may well be true."""
    # A row without an action is in order only where there was no choice, or nothing follows.
    followed = data.linked | np.isfinite(data.actions).any(axis=1)
    followed &= True if data.eligible is None else data.eligible
    roles = [
        (data.goal_names, data.achieved, data.acted),
        (data.state_names, data.states, np.ones(len(data), bool)),
        (data.action_names, data.actions, followed),
    ]
    if data.rewards is not None:
        roles.append((("reward",), data.rewards[:, None], data.acted))
    columns = {
        name: (column, expected)
        for names, values, expected in roles
        for name, column in zip(names, values.T, strict=True)
    }
    faults, remarks = [], []
    for name, (column, expected) in columns.items():
        faults.append((name, "is missing", np.isnan(column) & expected))
        if name in data.categories:
            continue
        rare, absurd = _outlying(column)
        absurd |= rare & np.isin(column, MISSING_CODES)
        if name in data.state_names:
            absurd |= _spikes(data, column, rare)
        faults.append((name, f"has absurd values, such as {column[absurd.argmax()]:g}", absurd))
        if (rare := rare & ~absurd).any():
            remarks.append(
                f"{name} has {rare.sum():,} rare large values, such as {column[rare.argmax()]:g}, "
                f"which are taken as true: {_locate(data, rare)}."
            )
    return faults, remarks


def _outlying(column: Floats) -> tuple[Bools, Bools]:
    """The few values that stand `APART` from all the rest, and those that are `IMPOSSIBLE`.

    A heavy tail thins out gradually, and does not count. Nor does a column with few levels.
    """
    finite = np.isfinite(column)
    middle = np.quantile(column[finite], 0.5, method="lower") if finite.any() else 0
    distance = np.abs(column - middle)
    sizes, counts = np.unique(distance[finite & (distance > 0)], return_counts=True)
    few = counts.sum() - np.cumsum(counts)[:-1] <= max(0.05 * counts.sum(), 1)

    def beyond(gaps: Bools) -> Bools:
        return np.asarray(distance > sizes[:-1][few & gaps].min(initial=1e29))

    growth = sizes[1:] / sizes[:-1]
    return beyond((growth > APART) & (np.arange(len(few)) >= 20)), beyond(growth > IMPOSSIBLE)


def _spikes(data: Trajectories, column: Floats, rare: Bools) -> Bools:
    """Rare values that are gone a step later, in a column that otherwise keeps its level."""
    rows = np.flatnonzero(data.linked & np.isfinite(column) & np.isfinite(np.roll(column, -1)))
    usual = rows[~rare[rows] & ~rare[rows + 1]]
    left = rows[rare[rows]]
    if not len(left) or len(usual) < 2 or rare[left + 1].mean() > 0.5:
        return np.zeros_like(rare)
    # The correlation of one value with the next is then over a half.
    persists = np.var(column[usual + 1] - column[usual]) < np.var(column[usual])
    return rare if persists else np.zeros_like(rare)


def _endings(data: Trajectories) -> Iterator[Fault]:
    if data.timeout is None or data.rewards is None or not data.timeout.any():
        return
    cut, others = data.rewards[data.timeout], data.rewards[data.acted & ~data.timeout]
    if len(others) and cut.min() == cut.max() > np.nanmin(others, initial=np.inf):
        # Episodes that all stop at one step stop by the clock, whatever they earn there.
        timed = len(cut) == data.n_episodes > 2 and not np.ptp(data.step[data.timeout])
        if np.mean(others >= cut[0]) < 0.1 and not timed:
            fault = f"is set only where the reward is {cut[0]:g}"
            yield "timeout", f"{fault}, so episodes end because of their outcome", data.timeout


def _propensities(data: Trajectories) -> Iterator[Fault]:
    if data.action_table is not None and (logged := taken_propensity(data)) is not None:
        wrong = np.zeros(len(data), dtype=bool)
        wrong[data.decisions] = np.isnan(logged[data.decisions])
        yield "propensity", "is missing, or not a probability above 0", wrong
