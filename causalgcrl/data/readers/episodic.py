"""What formats that store each episode apart share: Minari, d3rlpy and robomimic."""

import json
from collections.abc import Iterable, Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.data.readers.columns import from_arrays, is_image, numbered
from causalgcrl.data.source import Source, chunk_rows, left_out
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import brief

Episode = tuple[int, dict[str, Any]]
FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")


def minari_spaces(metadata: Mapping[str, Any]) -> tuple[dict[str, range], set[str]]:
    """The values of the discrete columns in Minari's spaces, and the names of the images."""
    levels: dict[str, range] = {}
    images = set()
    roots = {"observations": "observation_space", "actions": "action_space"}
    todo = [(name, json.loads(metadata[key])) for name, key in roots.items() if key in metadata]
    for name, space in todo:
        parts = space.get("subspaces", [])
        pairs = parts.items() if isinstance(parts, dict) else enumerate(parts)
        todo += [(f"{name}.{key}", part) for key, part in pairs]
        if space["type"] in ("Discrete", "MultiDiscrete"):
            counts = np.ravel(space.get("nvec", space.get("n")))
            starts = np.broadcast_to(np.ravel(space.get("start", 0)), counts.shape)
            ranges = map(range, starts, starts + counts)
            levels |= dict(zip(numbered(name, len(counts)), ranges, strict=True))
        elif is_image(space.get("shape", ()), space.get("dtype")):
            images.add(name)
    return levels, images


def from_episodes(
    name: str,
    episodes: Iterable[Episode],
    images: set[str],
    levels: Mapping[str, range],
    *,
    final_state: bool,
) -> Source:
    """Stack episodes into chunks. A row's number is its step within its episode."""
    notes = left_out(sorted(images))

    def chunks() -> Iterator[pd.DataFrame]:
        batch: list[Episode] = []
        short: list[tuple[int, int]] = []
        unfit: list[tuple[int, int]] = []
        held = size = 0
        for number, arrays in episodes:
            steps = len(next(array for key, array in arrays.items() if key.startswith("actions")))
            rows = steps + final_state
            due = {key: rows if key.startswith("observations") else steps for key in arrays}
            wrong = {len(array) for key, array in arrays.items() if len(array) != due[key]}
            if wrong - {steps}:
                unfit.append((number, steps))
                continue
            if wrong:
                short.append((number, 1))
                rows = steps
            size = size or chunk_rows(name, sum(prod(a.shape[1:]) for a in arrays.values()))
            if rows:
                batch.append((number, arrays | {"step": np.arange(rows)}))
            if (held := held + rows) >= size:
                yield _stack(batch)
                batch, held = [], 0
        notes.extend(_faults(short, "The final observation is missing"))
        notes.extend(_faults(unfit, "Steps were left out because their arrays' lengths disagree"))
        if batch:
            yield _stack(batch)

    return Source(name, chunks(), notes, native=True, levels=levels)


def _faults(episodes: list[tuple[int, int]], problem: str) -> Iterator[Note]:
    """One note for all the episodes, each given with its count of rows, that share a problem."""
    if labels := tuple(str(number) for number, _ in episodes):
        rows = sum(count for _, count in episodes)
        yield Note(f"{problem} (episode {brief(labels)}).", rows, fault=True, episodes=labels)


def _stack(batch: list[Episode]) -> pd.DataFrame:
    """Episodes one after another, with nothing in the rows that an array is too short to fill."""
    lengths = [len(arrays["step"]) for _, arrays in batch]
    step = np.concatenate([arrays["step"] for _, arrays in batch])
    stacked = {"episode": np.repeat([number for number, _ in batch], lengths)}
    for key in batch[0][1]:
        parts = [arrays[key][:rows] for (_, arrays), rows in zip(batch, lengths, strict=True)]
        stacked[key] = values = np.concatenate(parts)
        if len(values) < len(step):
            kind = object if values.dtype.kind in "OSU" else float
            stacked[key] = np.full((len(step), *values.shape[1:]), np.nan, kind)
            stacked[key][step < np.repeat(list(map(len, parts)), lengths)] = values
    return from_arrays(stacked, step)
