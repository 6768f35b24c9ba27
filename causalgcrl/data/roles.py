"""Which columns play which part: those that the user names, or else those named by convention."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from causalgcrl.data.source import Source
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief, suggest

Columns = str | Sequence[str] | None
SINGLE = ("time", "reward", "propensity", "eligible", "cluster", "weight", "terminal", "timeout")
_PART = r"(?:\..+|_?\d+)?"
_STATE = r"(states?|observations?|obs)"
CONVENTIONS = {
    # Each role takes the columns that match its first pattern to match any, and no later role does.
    "episode": [r"((?:episode|trajectory|traj|ep)(?:_?(?:id|index|idx|number))?)"],
    "time": [r"((?:time_?)?step(?:_index)?|frame_index)", r"(t|time|timestamp)"],
    "reward": [r"((?:next\.)?rewards?)"],
    "propensity": [r"(propensity|action_prob(?:ability)?)"],
    "eligible": [r"(eligible)"],
    "cluster": [r"(cluster)"],
    "terminal": [r"((?:is_)?termina(?:ls?|ted|tions?))", r"(dones?)"],
    "timeout": [r"(timeouts?|truncat(?:ed|ions?))"],
    "desired": [rf"(?:{_STATE}\.)?(?:desired_goals?|infos\.goal){_PART}"],
    "goal": [rf"(?:{_STATE}\.)?achieved_goals?{_PART}", r"(goal)\..+"],
    "state": [_STATE + _PART, rf"{_STATE}_(?!.*next).+", r"(s)_?\d*"],
    "action": [rf"(actions?){_PART}", r"(actions?)_.+", r"(a|act)_?\d*"],
}


@dataclass(frozen=True, slots=True)
class Roles:
    """The columns of each role, none if it is absent."""

    columns: Mapping[str, tuple[str, ...]]
    following: Mapping[str, str]
    """For a state or goal column, the column that holds its value after the action."""

    def __getitem__(self, role: str) -> tuple[str, ...]:
        return self.columns.get(role, ())

    @property
    def used(self) -> list[str]:
        named = (name for role, names in self.columns.items() for name in names)
        return list(dict.fromkeys([*named, *self.following.values()]))


def assign(source: Source, header: Sequence[str], options: Mapping[str, Columns]) -> Roles:
    """Resolve the user's options against a table's header, and fill in by convention."""
    given = {role: _parts(value, header) for role, value in options.items()}
    found = _named(source.name, header, {role: parts for role, parts in given.items() if parts})
    found = {k: v for k, v in source.defaults.items() if v != found.get("terminal")} | found
    own_goal = source.defaults.get("goal")  # The columns that a desired goal gives values for.
    infer = source.native or not ("state" in found and "action" in found)
    taken = {c for role in found.keys() - {"goal", "categorical", "state"} for c in found[role]}
    free = [name for name in header if name not in taken]
    adopted, ignored = [], []
    for role, patterns in CONVENTIONS.items():
        barred = () if role in ("goal", "desired") else found.get("state", ())
        stems = _conventional(patterns, [name for name in free if name not in barred])
        free = [name for name in free if name not in stems]
        if role == "goal" and stems:
            own_goal = tuple(stems)
        if role in found or not stems:
            continue
        if not infer and (role != "episode" or found.keys() & {"terminal", "timeout"}):
            ignored += [f"{_flag(role)} {brief(stems)}"] if role in SINGLE else []
        elif len(set(stems.values())) > 1:
            raise InputError(
                f"{source.name}: any of {brief(stems)} could be the {role}. "
                f"Choose with {_flag(role)}."
            )
        else:
            found[role] = tuple(stems)
            adopted.append(f"{role}: {brief(stems)}")
    if adopted and not source.native:
        source.notes.append(Note(f"Columns were taken by their names ({'; '.join(adopted)})."))
    if ignored:
        source.notes.append(Note(f"Not named, so not used: {'; '.join(ignored)}."))
    if "goal" in found and not given["goal"]:
        found.setdefault("state", found["goal"])
    _check(source, header, found)
    found.setdefault("goal", found["state"])
    aimed = own_goal in (None, found["goal"])
    if "desired" in found and not (aimed and len(found["desired"]) == len(found["goal"])):
        unused = brief(found.pop("desired"))
        source.notes.append(Note(f"The desired goal ({unused}) does not match the goal's columns."))
    roles = Roles(found, _following(source.name, header, found, infer))
    counts = Counter(header)
    if repeated := [name for name in roles.used if counts[name] > 1]:
        raise InputError(f"{source.name}: two columns are called {repeated[0]!r}. Rename one.")
    return roles


def _parts(value: Columns, header: Sequence[str]) -> list[str]:
    """The names and patterns in an option. Text is split at commas, unless it is a name."""
    if isinstance(value, str) and value not in header:
        return [part.strip() for part in value.split(",") if part.strip()]
    return [] if value is None else [str(part) for part in np.ravel(np.array(value, dtype=object))]


def _flag(role: str) -> str:
    return "--" + role.replace("_", "-")


def _key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def _conventional(patterns: Sequence[str], header: Sequence[str]) -> dict[str, str | None]:
    """The columns that match the first pattern to match any, each with its stem."""
    for pattern in patterns:
        if stems := {name: m[1] for name in header if (m := re.fullmatch(pattern, _key(name)))}:
            return stems
    return {}


def _named(
    source: str, header: Sequence[str], options: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """The columns that each option names. A wildcard passes over those with another job."""
    found: dict[str, tuple[str, ...]] = {}
    order = ["episode", *SINGLE, "next_state", "action", "state", "goal", "categorical"]
    for role in sorted(options, key=order.index):
        shared = {"eligible", "state", "goal", *(["action"] if role == "categorical" else [])}
        busy = {name for other in found.keys() - shared for name in found[other]}
        names = [c for part in options[role] for c in _match(source, header, part, busy)]
        found[role] = tuple(dict.fromkeys(names))
    return found


def _match(source: str, header: Sequence[str], pattern: str, busy: set[str]) -> list[str]:
    if pattern in header:
        return [pattern]
    key = _key(pattern)
    for names in (
        [name for name in header if _key(name) == key],
        [name for name in header if _key(name).endswith(f".{key}") and name[:5] != "next_"],
    ):
        if len(names) > 1:
            raise InputError(f"{source}: {pattern!r} could be any of {brief(names)}. Give one.")
        if names:
            return names
    free = [name for name in header if name not in busy]
    key = key.replace("/", ".") if not any("/" in name for name in header) else key
    for glob in (key, f"{key}.*", f"observation*.{key}.*"):
        if names := [name for name in free if fnmatchcase(_key(name), glob)]:
            return names
    raise InputError(f"{source} has no column {pattern!r}. {suggest(pattern, header)}")


def _check(source: Source, header: Sequence[str], found: Mapping[str, tuple[str, ...]]) -> None:
    if missing := [role for role in ("state", "action") if role not in found]:
        left_out = "".join(f" {note.message}" for note in source.notes if note.columns)
        raise InputError(
            f"{source.name}: name the columns of the {' and the '.join(missing)} with "
            f"{' and '.join(map(_flag, missing))}. It has: {brief(header, 20)}.{left_out}"
        )
    for role in SINGLE:
        if len(found.get(role, ())) > 1:
            raise InputError(
                f"{source.name}: {_flag(role)} takes one column, not {brief(found[role])}."
            )
    if both := [name for name in found["action"] if name in found["state"]]:
        raise InputError(
            f"{source.name}: {both[0]!r} is named as both state and action. The state is what "
            "was known before the action; drop it from one of them."
        )


def _following(
    source: str, header: Sequence[str], found: Mapping[str, tuple[str, ...]], infer: bool
) -> dict[str, str]:
    """Pair columns with their next values, by name where the names allow and else in order."""
    states, given = found["state"], found.get("next_state")
    if given and len(given) != len(states):
        raise InputError(
            f"{source}: --next-state has {len(given)} columns ({brief(given)}) and --state has "
            f"{len(states)} ({brief(states)}). Give one for each, in the same order."
        )
    marked = {re.sub(r"next[._]?|[._]?next$", "", _key(c)): c for c in header if "next" in _key(c)}
    pairs = {c: marked[_key(c)] for c in (*states, *found["goal"]) if _key(c) in marked}
    if given:
        by_name = {pairs.get(name) for name in states} == set(given)
        return {c: pairs[c] for c in states} if by_name else dict(zip(states, given, strict=True))
    return pairs if infer and pairs.keys() >= set(states) else {}
