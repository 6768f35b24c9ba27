"""Decide whether a table is a wide log, and read it as a long one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from causalgcrl.data import cells
from causalgcrl.data.roles import CONVENTIONS, Columns, conventional, match, name_key, split
from causalgcrl.data.source import Source
from causalgcrl.data.trajectories import Note
from causalgcrl.data.wide import Visits, repeated, to_long, visits_of
from causalgcrl.errors import InputError, brief

_OUTCOMES = ("reward", "terminal", "timeout")
_TIMED = ("action", "propensity", "eligible", *_OUTCOMES, "state", "goal")
_FIXED = ("episode", "cluster", "weight")
_ROW, _VISIT = "row of the table", "visit number"


@dataclass
class Layout:
    """What a table's columns would be, were it wide."""

    timed: dict[str, dict[str, Visits]] = field(default_factory=dict)
    """Each role's variables that have a column at each visit."""
    fixed: dict[str, list[str]] = field(default_factory=dict)
    """Each role's other columns."""
    by_stem: bool = False
    """Whether the user named a variable that only a wide reading finds."""

    def numbers(self, role: str) -> list[int]:
        return sorted({number for visits in self.timed[role].values() for number in visits})


def find_layout(
    source: Source, head: pd.DataFrame, options: Mapping[str, Columns], wide: bool | None
) -> Layout | None:
    """The layout of a wide log, or None for a long one, judged by its first rows."""
    header = list(head)
    if wide is False or (wide is None and source.native):
        return None
    episode = _columns(source, header, "episode", options)
    if wide is None:
        stepwise = options["next_state"] or _columns(source, header, "time", options)
        if (episode and head[episode].duplicated().any()) or (stepwise and not episode):
            return None
    layout = _layout(source, header, options)
    states, actions = layout.numbers("state"), layout.numbers("action")
    if wide and not actions:
        raise InputError(
            f"{source.name}: a wide table numbers its actions by visit, as in dose_1 and dose_2. "
            f"Name their stem with --action. It has: {brief(header, 20)}."
        )
    mixed = _interleaved(layout, header)
    if not (wide or (actions and (layout.by_stem or (states and mixed)))):
        # Numbers may as well count a vector's entries: s0, s1, s2, a0, a1.
        if stepwise or not (episode and actions and len(states) - len(actions) in (0, 1)):
            return None
        if states[:-1] != actions and not layout.timed["reward"]:
            raise InputError(
                f"{source.name} has one row for each episode, and its columns' numbers may count "
                "visits or a vector's entries. Say which with --wide or --no-wide."
            )
    _check(source.name, header, layout, mixed)
    return layout


def _columns(
    source: Source, header: list[str], role: str, options: Mapping[str, Columns]
) -> list[str]:
    if options[role] is None:
        return list(conventional(CONVENTIONS.get(role, ()), header))
    return [c for part in split(options[role], header) for c in match(source, header, part, set())]


def _layout(source: Source, header: list[str], options: Mapping[str, Columns]) -> Layout:
    layout, keys, busy = Layout(), set(map(name_key, header)), set[str]()
    for role in _FIXED:
        layout.fixed[role] = _columns(source, header, role, options)
        busy.update(layout.fixed[role])
    for role in _TIMED:
        timed: dict[str, Visits] = {}
        columns: list[str] = []
        if options[role] is None:
            free = [name for name in header if name not in busy]
            columns = _columns(source, free, role, options)
            if role not in ("state", "action", "goal"):
                stems = repeated(free)
                timed = {stem: stems[stem] for stem in conventional(CONVENTIONS[role], list(stems))}
        for part in split(options[role], header):
            if name_key(part) not in keys and (visits := visits_of(header, part)):
                timed[part] = visits
                layout.by_stem |= not any(name.startswith(f"{part}.") for name in visits.values())
            else:
                columns += match(source, header, part, busy if role != "goal" else set())
        # Beside a stem, columns that are named in full, such as x1 and x2, are not visits.
        timed = timed or repeated(columns)
        visited = {name for visits in timed.values() for name in visits.values()}
        layout.timed[role], layout.fixed[role] = timed, [c for c in columns if c not in visited]
        if role not in _OUTCOMES:
            busy.update(visited, columns)
    return layout


def _interleaved(layout: Layout, header: list[str]) -> bool:
    """Whether the states' and actions' columns stand visit by visit."""
    variables = (layout.timed["state"] | layout.timed["action"]).values()
    places = sorted((header.index(c), n) for visits in variables for n, c in visits.items())
    return bool((np.diff([number for _, number in places]) >= 0).all())


def _check(source: str, header: list[str], layout: Layout, interleaved: bool) -> None:
    if fixed := layout.fixed["action"] + layout.fixed["goal"]:
        raise InputError(
            f"{source}: {fixed[0]!r} has no column for each visit, so it cannot be an action or a "
            "goal. Name an outcome that was measured once with --reward."
        )
    actions = next(iter(layout.timed["action"].values()))
    if (states := layout.numbers("state")) and not actions.keys() & states:
        raise InputError(
            f"{source}: actions are numbered {brief(actions)}, but states {brief(states)}. Give "
            "each state the number of the action that follows it."
        )
    for visits in layout.timed["state"].values():
        shared = [number for number in actions if number in visits]
        late = [
            number
            for number in shared
            if header.index(visits[number]) > header.index(actions[number])
        ]
        if interleaved and shared and late == shared:
            raise InputError(
                f"{source}: {visits[late[0]]!r} stands after {actions[late[0]]!r}. If it was "
                "measured first, move it ahead; if not, give it the next visit's number."
            )


def lengthen(
    source: Source, chunks: Iterator[pd.DataFrame], layout: Layout, options: Mapping[str, Columns]
) -> tuple[Source, dict[str, Columns]]:
    """A wide log as a long one, and the options that name its columns."""
    schedule = sorted({number for role in _TIMED for number in layout.numbers(role)})
    variables: dict[str, Visits] = {}
    named: dict[str, list[str]] = {role: list(names) for role, names in layout.fixed.items()}
    for role in _TIMED:
        for stem, visits in layout.timed[role].items():
            if role in _OUTCOMES and max(visits) > layout.numbers("action")[-1]:
                # Y1 follows A0, in a table whose last outcome comes after its last action.
                before = dict(zip(schedule[1:], schedule, strict=False))
                visits = {before[n]: column for n, column in visits.items() if n in before}
                stem = f"{stem} at the next visit"
            variables[stem] = visits
            named[role].append(stem)
    names = [*variables, *(name for names in layout.fixed.values() for name in names)]
    coded = [
        name
        for part in split(options["categorical"], names)
        for name in match(source, names, part, set())
    ]
    spelled = {c for name in coded for c in variables.get(name, {0: name}).values()}
    spelled.update(named["episode"], named["cluster"])
    used = [c for name in names for c in variables.get(name, {0: name}).values()]
    stems = brief(f"{stem} {min(visits)} to {max(visits)}" for stem, visits in variables.items())
    message = f"The table was read as wide, an episode a row ({stems})."
    if layout.fixed["state"]:
        message += f" Taken as known from the first visit: {brief(layout.fixed['state'])}."
    source.notes.append(Note(message))

    def long_chunks() -> Iterator[pd.DataFrame]:
        for chunk in chunks:
            chunk = chunk[list(dict.fromkeys(used))]
            chunk = chunk.assign(**source.tidy(chunk.drop(columns=list(spelled))))
            long = to_long(chunk.assign(**{_ROW: chunk.index}), variables, step=_VISIT)
            yield _attended(source.name, long, len(chunk), layout)

    given: dict[str, Columns] = {role: names or "" for role, names in named.items()}
    given |= {"episode": named["episode"] or [_ROW], "time": [_VISIT], "categorical": coded}
    stems_of_labels = [
        s for s, visits in variables.items() if {*visits.values()} & {*source.categorical}
    ]
    long = replace(
        source,
        chunks=long_chunks(),
        tidy=lambda chunk: chunk,
        scheduled=True,
        categorical=[*source.categorical, *stems_of_labels],
    )
    return long, given | {"next_state": ""}


def _attended(source: str, long: pd.DataFrame, episodes: int, layout: Layout) -> pd.DataFrame:
    """Each episode's visits up to its last, with outcomes measured once after its last action."""

    def until_last(*roles: str) -> np.ndarray:
        filled = long[[stem for role in roles for stem in layout.timed[role]]].notna().any(axis=1)
        backwards = filled.to_numpy().reshape(episodes, -1)[:, ::-1]
        return np.logical_or.accumulate(backwards, axis=1)[:, ::-1]

    acting = until_last("action")
    last = acting & ~np.pad(acting[:, 1:], ((0, 0), (0, 1)))
    for role in _OUTCOMES:
        for name in layout.fixed[role]:
            read = cells.numbers if role == "reward" else cells.flags
            earlier = np.where(acting.ravel(), 0, np.nan)
            long[name] = np.where(last.ravel(), read(source, long[name]), earlier)
    present = until_last("state", "action", "goal")
    final = max(number for role in ("state", "action", "goal") for number in layout.numbers(role))
    planned = int((long[_VISIT].iloc[: present.shape[1]] <= final).sum())
    present[:, planned:] = present[:, [planned - 1]]  # Outcomes may be followed up for longer.
    present[:, 0] = True
    return long[present.ravel()]
