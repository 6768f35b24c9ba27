"""Read a log, or a plain table, from wherever it is kept."""

import logging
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
from causalgcrl.data.trajectories import Note, Trajectories
from causalgcrl.data.visits import find_layout, lengthen
from causalgcrl.errors import InputError, brief
from causalgcrl.files import PathLike

MAX_STEPS = 1_200_000
"""Room for a million steps and their final states."""
MAX_CELLS = 48_000_000
MAX_WARNINGS = 5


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
    wide: bool | None = None,
    sheet: str | None = None,
    max_steps: int | None = None,
    seed: int = 0,
) -> Trajectories:
    """Read a log of episodes from a file, a table, arrays or a replay buffer.

    Options name columns, in any letter case. Those that take several take a sequence or
    comma-separated text, with wildcards. A column that is not named is looked for under its
    conventional names, and `""` says that there is none.

    Parameters
    ----------
    source : path-like, DataFrame, mapping of arrays, MinariDataset, buffer or Trajectories
        A path may also be a downloaded Minari data set's id. A buffer is Stable-Baselines3's.
        `Trajectories` are returned as they are, and take no other option but `seed`.
    episode : str or sequence of str, optional
        The episode's id. Without one, episodes end at the flags.
    time : str, optional
        Numbers, dates or clock times that order an episode's rows.
    state : str or sequence of str, optional
        What was known before the action.
    action : str or sequence of str, optional
        The action. A row without one holds only a state.
    reward : str, optional
        The reward that followed.
    goal : str or sequence of str, optional
        The achieved goal; by default the state.
    propensity : str, optional
        The logged probability of the action taken.
    eligible : str, optional
        Whether there was a choice of action.
    cluster : str, optional
        A group of episodes that are not independent.
    weight : str, optional
        Each episode's known sampling weight, which is positive. It is never found by name.
    categorical : str or sequence of str, optional
        Columns whose numbers are labels.
    continuous : bool
        Whether actions are amounts, even if they are a few whole numbers.
    next_state : str or sequence of str, optional
        The state after the action, a column for each of `state`.
    terminal : str, optional
        Whether the action ended the task.
    timeout : str, optional
        Whether the episode was cut short after the action.
    wide : bool, optional
        Whether each row is a whole episode, with columns numbered by visit. The other options
        then name stems, as `CD4` does `CD4_0` and `CD4_1`. By default the table's shape decides.
    sheet : str, optional
        The sheet of a workbook, or the data frame of an R file.
    max_steps : int, optional
        A log with more rows is sampled by whole episodes. The default is 1,200,000, or less with
        over 40 columns in use.
    seed : int
        Fixes that sample.

    Returns
    -------
    Trajectories
        Nothing is imputed, and its `notes` count every row that was left out or not linked.
        The first few faults among them are also logged as warnings.

    Raises
    ------
    InputError
        If the log is ambiguous or damaged. The message names the place and the cure.
    """
    given = {
        "episode": episode, "time": time, "state": state, "action": action, "reward": reward,
        "goal": goal, "propensity": propensity, "eligible": eligible, "cluster": cluster,
        "categorical": categorical, "next_state": next_state, "terminal": terminal,
        "timeout": timeout, "weight": weight,
    }  # fmt: skip
    if isinstance(source, Trajectories):
        options: dict[str, object] = {**given} | {
            "continuous": continuous or None,
            "wide": wide or None,
        }
        options |= {"sheet": sheet, "max_steps": max_steps}
        if named := [name for name, value in options.items() if value is not None]:
            raise InputError(
                f"{source.source} has been read already, so {brief(named)} cannot apply. "
                "Give column options with the file or table itself."
            )
        return source
    if max_steps is not None and max_steps < 2:
        raise InputError(f"A sample of {max_steps} steps is too small. Allow at least 2.")
    with opened(source, sheet) as tables:
        chosen, chunks, roles = _choose(tables, given, wide)
        table = gather(
            chosen, chunks, roles, max_steps or min(MAX_STEPS, MAX_CELLS // len(roles.used)), seed
        )
    log = assemble(chosen, table, roles, bool(continuous))
    for note in [note for note in log.notes if note.fault][:MAX_WARNINGS]:
        logging.getLogger(__name__).warning("%s: %s", log.source, note.message)
    return log


def read_table(path: PathLike, *, sheet: str | None = None) -> pd.DataFrame:
    """Read a plain table, in any format that `read_trajectories` reads one from.

    Parameters
    ----------
    path : path-like
        A text, Excel, Parquet, JSON, Stata, SPSS, SAS or R file, or a folder of Parquet files.
    sheet : str, optional
        The sheet of a workbook, or the data frame of an R file.

    Returns
    -------
    DataFrame
        Indexed by the file's row numbers. Columns that hold only numbers and missing values
        become numbers, and others trimmed text. `attrs["notes"]` says what the reader met.
        For Stata and SPSS, `attrs["value_labels"]` gives each column's codes their meanings, and
        `attrs["categorical"]` names the columns of over two values that all have one.
    """
    with opened(path, sheet) as tables:
        _only_one(tables)
        chosen, parts, size = tables[0], [], 0
        for chunk in _chunks(chosen):
            check_size(chosen.name, size := size + 8 * chunk.size, limit=MAX_WHOLE_BYTES)
            parts.append(chunk)
        table = pd.concat(parts)
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"{chosen.name}: two columns are called {name!r}. Rename one.")
    table = pd.DataFrame({name: cells.typed(column) for name, column in chosen.tidy(table).items()})
    table.attrs["notes"] = [note.message for note in chosen.notes]
    if chosen.value_labels:
        table.attrs |= {"value_labels": chosen.value_labels, "categorical": chosen.categorical}
    return table


def _chunks(source: Source) -> Iterator[pd.DataFrame]:
    """A table's chunks, none of them empty, and at least one, without a last row of totals."""
    last = None
    for chunk in filter(len, source.chunks):
        if last is not None:
            yield last
        last = chunk
    if last is None:
        why = "".join(f" {note.message}" for note in source.notes if note.fault)
        raise InputError(f"{source.name} has no rows of data.{why} Export it again.")
    if len(last) > 1 and last.size and cells.SUMMARY.fullmatch(str(last.iloc[-1, 0]).strip()):
        others = last.iloc[:-1, 0]
        # Among labels that repeat, `average` may be one more.
        if others.is_unique or not cells.parse(others)[1].any():
            source.notes.append(Note(f"Row {last.index[-1]} is a summary, and was left out.", 1))
            last = last.iloc[:-1]
    yield last


def _choose(
    tables: list[Source], given: Mapping[str, Columns], wide: bool | None
) -> tuple[Source, Iterator[pd.DataFrame], Roles]:
    """The one table that has the columns of a log."""
    fitting, reasons = [], []
    for source in tables:
        try:
            first, options = next(chunks := _chunks(source)), given
            if layout := find_layout(source, first, given, wide):
                source, options = lengthen(source, chain([first], chunks), layout, given)
                first = next(chunks := iter(source.chunks))
            fitting.append((source, chain([first], chunks), assign(source, list(first), options)))
        except InputError as error:
            reasons.append(str(error))
    if not fitting:
        raise InputError("\n".join(reasons[:5]))
    _only_one([source for source, _, _ in fitting])
    chosen, chunks, roles = fitting[0]
    chosen.notes.extend(Note(f"A sheet was not read. {reason}") for reason in reasons)
    return chosen, chunks, roles


def _only_one(tables: list[Source]) -> None:
    if len(tables) > 1:
        raise InputError(
            f"Several sheets could hold the table: {brief(f'({t.name})' for t in tables)}. "
            "Name one with --sheet, or save it alone."
        )
