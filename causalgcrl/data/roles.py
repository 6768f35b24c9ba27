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
    given = {role: split(value, header) for role, value in options.items()}
    unwanted = {role for role, value in options.items() if value == ""}
    found = _named(
        source, header, {role: parts for role, parts in given.items() if parts}, unwanted
    )
    defaults = {k: v for k, v in source.defaults.items() if v != found.get("terminal")}
    found = {k: v for k, v in defaults.items() if k not in unwanted} | found
    own_goal = source.defaults.get("goal")  # The columns that a desired goal gives values for.
    taken = {c for role in found.keys() - {"goal", "categorical", "state"} for c in found[role]}
    free = [name for name in header if name not in taken]
    adopted = []
    for role, patterns in CONVENTIONS.items():
        barred = () if role in ("time", "goal", "desired") else found.get("state", ())
        stems = conventional(patterns, [name for name in free if name not in barred])
        free = [name for name in free if name not in stems]
        if role == "goal" and stems:
            own_goal = tuple(stems)
        if role in found or role in unwanted or not stems:
            continue
        if len(set(stems.values())) > 1:
            raise InputError(
                f"{source.name}: any of {brief(stems)} could be the {role}. "
                f"Choose with {_flag(role)}."
            )
        found[role] = tuple(_own(source, list(stems), str(next(iter(stems.values())))))
        adopted.append(f"{role}: {brief(found[role])}")
    if adopted and not source.native:
        source.notes.append(Note(f"Columns were taken by their names ({'; '.join(adopted)})."))
    if "goal" in found and not given["goal"]:
        found.setdefault("state", found["goal"])
    _check(source, header, found)
    found.setdefault("goal", found["state"])
    aimed = own_goal in (None, found["goal"])
    if "desired" in found and not (aimed and len(found["desired"]) == len(found["goal"])):
        unused = brief(found.pop("desired"))
        source.notes.append(Note(f"The desired goal ({unused}) does not match the goal's columns."))
    roles = Roles(found, _following(source.name, header, found, "next_state" not in unwanted))
    counts = Counter(header)
    if repeated := [name for name in roles.used if counts[name] > 1]:
        raise InputError(f"{source.name}: two columns are called {repeated[0]!r}. Rename one.")
    return roles


def split(value: Columns, header: Sequence[str]) -> list[str]:
    """The names and patterns in an option. Text is split at commas, unless it is a name."""
    if isinstance(value, str) and value not in header:
        return [part.strip() for part in value.split(",") if part.strip()]
    return [] if value is None else [str(part) for part in np.ravel(np.array(value, dtype=object))]


def _flag(role: str) -> str:
    return "--" + role.replace("_", "-")


def name_key(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def conventional(patterns: Sequence[str], header: Sequence[str]) -> dict[str, str | None]:
    """The columns that match the first pattern to match any, each with its stem."""
    for pattern in patterns:
        if stems := {name: m[1] for name in header if (m := re.fullmatch(pattern, name_key(name)))}:
            return stems
    return {}


def _named(
    source: Source, header: Sequence[str], options: Mapping[str, Sequence[str]], unwanted: set[str]
) -> dict[str, tuple[str, ...]]:
    """The columns that each option names. A wildcard passes over those with another job."""
    found: dict[str, tuple[str, ...]] = {}
    order = ["episode", *SINGLE, "next_state", "action", "state", "goal", "categorical"]
    unnamed = CONVENTIONS.keys() & {"episode", *SINGLE} - options.keys() - unwanted - {"eligible"}
    spoken_for = {name for role in unnamed for name in conventional(CONVENTIONS[role], header)}
    for role in sorted(options, key=order.index):
        shared = {"eligible", "state", "goal", *(["action"] if role == "categorical" else [])}
        busy = {name for other in found.keys() - shared for name in found[other]}
        if role not in ("episode", *SINGLE):
            busy |= spoken_for
        names = [c for part in options[role] for c in match(source, header, part, busy)]
        found[role] = tuple(dict.fromkeys(names))
    return found


def _own(source: Source, names: list[str], stem: str) -> list[str]:
    """Of the columns under a name, those of the field that has just that name, if one has.

    So `action`, or its entries `action.0` and `action.1`, leave out `action.gripper`.
    """
    dotted = [name for name in names if name_key(name).startswith(f"{stem}.")]
    entries = [name for name in dotted if re.match(r"\d+(\.|$)", name[len(stem) + 1 :])]
    own = [name for name in names if name_key(name) == stem] or source.fields.get(stem) or entries
    if others := [name for name in dotted if own and name not in own]:
        note = Note(f"Columns apart from {stem!r} itself were not used: {brief(others)}.")
        source.notes.extend([] if note in source.notes else [note])
    return [name for name in names if name not in others]


def match(source: Source, header: Sequence[str], pattern: str, busy: set[str]) -> list[str]:
    """The columns that one name or wildcard stands for. A wildcard passes over the `busy` ones."""
    if pattern in header:
        return [pattern]
    key = name_key(pattern)
    for names in (
        [name for name in header if name_key(name) == key],
        [name for name in header if name_key(name).endswith(f".{key}") and name[:5] != "next_"],
    ):
        if len(names) > 1:
            raise InputError(
                f"{source.name}: {pattern!r} could be any of {brief(names)}. Give one."
            )
        if names:
            return names
    free = [name for name in header if name not in busy]
    key = key.replace("/", ".") if not any("/" in name for name in header) else key
    for glob in (key, f"{key}.*", f"observation*.{key}.*"):
        if names := [name for name in free if fnmatchcase(name_key(name), glob)]:
            return _own(source, names, key)
    raise InputError(f"{source.name} has no column {pattern!r}. {suggest(pattern, header)}")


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
    marked = {
        re.sub(r"next[._]?|[._]?next$", "", name_key(c)): c for c in header if "next" in name_key(c)
    }
    pairs = {c: marked[name_key(c)] for c in (*states, *found["goal"]) if name_key(c) in marked}
    if given:
        by_name = {pairs.get(name) for name in states} == set(given)
        return {c: pairs[c] for c in states} if by_name else dict(zip(states, given, strict=True))
    return pairs if infer and pairs.keys() >= set(states) else {}
