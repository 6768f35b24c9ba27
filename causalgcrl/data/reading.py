"""Read a log, or a plain table, from wherever it is kept."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pandas as pd

from causalgcrl.data import cells
from causalgcrl.data.assembly import assemble
from causalgcrl.data.readers.opening import opened
from causalgcrl.data.roles import Columns, Roles, assign
from causalgcrl.data.sampling import gather
from causalgcrl.data.source import MAX_WHOLE_BYTES, Source, check_size
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, brief
from causalgcrl.files import PathLike

MAX_STEPS = 1_200_000
"""Room for a million steps and their final states."""
MAX_CELLS = 48_000_000


def read_trajectories(
    source: Any,
    *,
    episode: Columns = None,
    time: str | None = None,
    state: Columns = None,
    action: Columns = None,
    reward: str | None = None,
    goal: Columns = None,
    propensity: str | None = None,
    eligible: str | None = None,
    cluster: str | None = None,
    weight: str | None = None,
    categorical: Columns = None,
    continuous: bool = False,
    next_state: Columns = None,
    terminal: str | None = None,
    timeout: str | None = None,
    sheet: str | None = None,
    max_steps: int | None = None,
    seed: int = 0,
) -> Trajectories:
    """Read a log from a path, a DataFrame, a mapping of flat arrays or a `HerReplayBuffer`.

    The options name columns, in any letter case. Those that take several take a sequence or
    comma-separated text, with wildcards. Formats that name their own fields need none.

    A log with over `max_steps` rows is sampled by whole episodes, using `seed`. The default is
    1,200,000, or less with over 40 columns in use. Nothing is imputed, and `notes` counts every
    row that was left out or not linked.
    """
    given = {
        "episode": episode, "time": time, "state": state, "action": action, "reward": reward,
        "goal": goal, "propensity": propensity, "eligible": eligible, "cluster": cluster,
        "categorical": categorical, "next_state": next_state, "terminal": terminal,
        "timeout": timeout, "weight": weight,
    }  # fmt: skip
    if isinstance(source, Trajectories):
        options = given | {"continuous": continuous or None, "sheet": sheet, "max_steps": max_steps}
        if named := [name for name, value in options.items() if value is not None]:
            raise InputError(
                f"{source.source} has been read already, so {brief(named)} cannot apply. "
                "Give column options with the file or table itself."
            )
        return source
    if max_steps is not None and max_steps < 2:
        raise InputError(f"A sample of {max_steps} steps is too small. Allow at least 2.")
    with opened(source, sheet) as tables:
        log, chunks, roles = _choose(tables, given)
        table = gather(
            log, chunks, roles, max_steps or min(MAX_STEPS, MAX_CELLS // len(roles.used)), seed
        )
    return assemble(log, table, roles, bool(continuous))


def read_table(path: PathLike, *, sheet: str | None = None) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or JSON Lines file, indexed by the file's row numbers.

    Columns that hold only numbers and missing values become numbers, and others trimmed text.
    """
    with opened(path, sheet) as tables:
        _only_one(tables)
        log, parts, size = tables[0], [], 0
        for chunk in _chunks(log):
            check_size(log.name, size := size + 8 * chunk.size, limit=MAX_WHOLE_BYTES)
            parts.append(chunk)
        table = pd.concat(parts)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{log.name}: two columns are called {name!r}. Rename one.")
    return pd.DataFrame({name: cells.typed(log.tidy(column)) for name, column in table.items()})


def _chunks(log: Source) -> Iterator[pd.DataFrame]:
    """A table's chunks, none of them empty, and at least one."""
    empty = True
    for chunk in filter(len, log.chunks):
        empty = False
        yield chunk
    if empty:
        why = "".join(f" {note.message}" for note in log.notes if note.fault)
        raise InputError(f"{log.name} has no rows of data.{why} Export it again.")


def _choose(
    tables: list[Source], given: Mapping[str, Columns]
) -> tuple[Source, Iterator[pd.DataFrame], Roles]:
    """The one table that has the columns of a log."""
    fitting, errors = [], []
    for log in tables:
        try:
            first = next(chunks := _chunks(log))
            fitting.append((log, chain([first], chunks), assign(log, list(first), given)))
        except InputError as error:
            errors.append(str(error))
    if not fitting:
        raise InputError("\n".join(errors[:5]))
    _only_one([log for log, _, _ in fitting])
    return fitting[0]


def _only_one(tables: list[Source]) -> None:
    if len(tables) > 1:
        raise InputError(
            f"Several sheets could hold the table: {brief(f'({log.name})' for log in tables)}. "
            "Name one with --sheet, or save it alone."
        )
