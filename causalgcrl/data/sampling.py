"""Gather a source's chunks into one table, by whole episodes and in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from causalgcrl.data import cells
from causalgcrl.data.ends import divide, without_unfilled
from causalgcrl.data.roles import Roles
from causalgcrl.data.source import Source
from causalgcrl.data.trajectories import Note

EPISODE = "\0episode"
"""The added column that names each row's episode. No file has a column so called."""
_RANK = "\0rank"


def gather(
    source: Source, chunks: Iterable[pd.DataFrame], roles: Roles, max_rows: int, seed: int
) -> pd.DataFrame:
    """The columns in use, for all episodes or for a random sample with at most `max_rows` rows.

    A hash of its name ranks each episode, and the lowest ranks are kept. So an episode's rows may
    lie anywhere in the file, and the sample does not depend on their order.
    """
    salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    kept: list[pd.DataFrame] = []
    ceiling, total, cut = np.uint64(2**64 - 1), 0, False
    for chunk in _with_episodes(source, chunks, roles):
        total += len(chunk)
        codes, names = pd.factorize(chunk[EPISODE], use_na_sentinel=False)
        rank = pd.util.hash_array(pd.util.hash_array(names.to_numpy(object, na_value="")) ^ salt)
        kept.append(_beside(chunk, _RANK, rank[codes])[rank[codes] <= ceiling])
        if sum(map(len, kept)) > 1.25 * max_rows:
            ceiling, cut = _thin(kept, max_rows)
    if sum(map(len, kept)) > max_rows:
        _, cut = _thin(kept, max_rows)
    table = pd.concat(kept).drop(columns=_RANK)
    if len(table) < total:
        message = (
            f"The log has {total:,} rows, so episodes were drawn at random: "
            f"{table[EPISODE].nunique():,} of them, with {len(table):,} rows."
        )
        message += " One was too long, and only its first rows were kept." if cut else ""
        source.notes.append(Note(message, total - len(table)))
    return table


def _thin(kept: list[pd.DataFrame], max_rows: int) -> tuple[np.uint64, bool]:
    """Drop the highest-ranked episodes until the rest fit, and return the highest rank left.

    The first that does not fit is cut short instead, if without it over half the room is unused.
    """
    ranks = np.concatenate([chunk[_RANK].to_numpy() for chunk in kept])
    first_out = np.partition(ranks, max_rows)[max_rows]
    keep = ranks < first_out
    if cut := bool((room := max_rows - keep.sum()) > max_rows / 2):
        keep[np.flatnonzero(ranks == first_out)[:room]] = True
    for i, mask in enumerate(np.split(keep, np.cumsum(list(map(len, kept)))[:-1])):
        kept[i] = kept[i][mask]
    kept[:] = filter(len, kept)
    return first_out - np.uint64(not cut), cut


def _with_episodes(
    source: Source, chunks: Iterable[pd.DataFrame], roles: Roles
) -> Iterator[pd.DataFrame]:
    """Each chunk's columns in use, with every row's episode, from its name or from end flags."""
    names = {*roles["episode"], *roles["cluster"], *roles["categorical"]}
    names |= {after for name, after in roles.following.items() if name in names}

    def tidied(whole: pd.DataFrame) -> pd.DataFrame:
        chunk = whole if set(roles.used) <= set(whole) else whole.reindex(columns=roles.used)
        numbers = source.tidy(chunk[[name for name in roles.used if name not in names]])
        columns = {name: (chunk if name in names else numbers)[name] for name in roles.used}
        return pd.DataFrame(columns, copy=False)

    chunks = map(tidied, chunks)
    if source.native or not roles["episode"]:
        chunks = without_unfilled(source, chunks)
    if not roles["episode"]:
        for chunk, numbers in divide(source, chunks, roles):
            yield _beside(chunk, EPISODE, numbers)
        return
    for chunk in chunks:
        first, *others = (_names(chunk[name]).reset_index(drop=True) for name in roles["episode"])
        episode = first.str.cat(others, sep="/") if others else first
        yield _beside(chunk, EPISODE, episode.array)


def _beside(chunk: pd.DataFrame, name: str, values: object) -> pd.DataFrame:
    """The chunk with one more column. `assign` warns of a frame that was built column by column."""
    return pd.concat([chunk, pd.Series(values, chunk.index, name=name)], axis=1)


def _names(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    names = cells.identifiers(pd.Series(distinct)).array
    return pd.Series(names.take(codes, allow_fill=True), column.index)
