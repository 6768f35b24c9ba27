"""Arrays with a row for every step: D4RL, OGBench, and their kin."""

from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from causalgcrl.data.readers.buffers import STEPS, has_slots, read_slots
from causalgcrl.data.readers.columns import from_arrays, leaves, without_images
from causalgcrl.data.source import MAX_WHOLE_BYTES, Source, check_size, chunk_rows
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief


def read_flat(name: str, tree: Mapping[str, Any], packed: int = 0) -> Source:
    """Read arrays, which may lie on disk, a slice at a time. `packed` is their file's size."""
    arrays = {k: v if hasattr(v, "shape") else np.asarray(v) for k, v in leaves(tree)}
    if has_slots(arrays):
        source = read_slots(name, arrays, packed)
        if "dones" in arrays and arrays["actions"].dtype.kind == "f":
            message = "Actions are as stored, and Stable-Baselines3 scales them to [-1, 1]."
            source.notes.append(Note(f"{message} Pass the buffer itself to undo that."))
        return source
    arrays = {k: v for k, v in arrays.items() if v.shape and not k.startswith("metadata.")}
    arrays, notes = without_images(name, arrays, 1, packed)
    stems = {key: key.partition(".")[0] for key in arrays}
    length = arrays["actions" if "actions" in arrays else next(iter(arrays))].shape[0]
    if odd := [key for key, array in arrays.items() if array.shape[0] != length]:
        sizes = brief(f"{key} has {arrays[key].shape[0]:,}" for key in odd)
        if any(stems[key] in (*STEPS, "dones", "timeouts", "terminals") for key in odd):
            raise InputError(f"{name}: each array needs a row a step, {length:,}, but {sizes}.")
        notes.append(Note(f"Arrays without a row a step, {length:,}, were left out: {sizes}."))
        arrays = {key: array for key, array in arrays.items() if key not in odd}
    widths = {key: prod(array.shape[1:]) for key, array in arrays.items()}
    size = chunk_rows(name, sum(widths.values()))
    # OGBench's `terminals` only mark where recording stopped. Its tasks add rewards and `masks`.
    recorded = "terminals" in arrays and not {"timeouts", "episode_terminals"} & arrays.keys()
    recorded &= "rewards" not in arrays or "masks" in arrays

    def chunks() -> Iterator[pd.DataFrame]:
        for start in range(0, length, size):
            part = {key: np.asarray(array[start : start + size]) for key, array in arrays.items()}
            if {"terminals", "episode_terminals"} <= part.keys():  # d3rlpy 1 flags every end.
                part["timeouts"] = part.pop("episode_terminals") > part["terminals"]
            if recorded and "valids" in part:  # OGBench's compact form flags two rows an episode.
                part["terminals"] = part["valids"] == 0
            yield from_arrays(part, range(start, min(start + size, length)))

    defaults: dict[str, tuple[str, ...]] = {"timeout": ("terminals",)} if recorded else {}
    if widths.get("observations", 0) > widths.get("infos.goal", 0) == 2:
        defaults["goal"] = ("observations.0", "observations.1")
        notes.append(Note("As in D4RL's mazes, `infos/goal` is for the first two observations."))
    return Source(name, chunks(), notes, "actions" in stems.values(), defaults)


def read_npz(path: Path, archive: ZipFile) -> Source:
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    arrays = {name[:-4]: _Stored(f"{path}: {name[:-4]!r}", archive.open(name)) for name in names}
    return read_flat(str(path), arrays, path.stat().st_size)


class _Stored:
    """An array in an .npz file, unpacked only as its rows are asked for, in order."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        npy = np.lib.format
        old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        self.name, self.file = name, file
        self.shape, self.by_column, self.dtype = header
        self.whole: Any = None

    def __getitem__(self, rows: slice) -> Any:
        if self.dtype.hasobject:
            raise InputError(f"{self.name} is a pickle, which is never loaded. Save plain arrays.")
        if not self.shape:
            return np.frombuffer(self.file.read(), self.dtype)
        if not self.by_column:
            return self._next(len(range(self.shape[0])[rows]), "C")
        if self.whole is None:
            self.whole = self._next(self.shape[0], "F")
        return self.whole[rows]

    def _next(self, count: int, order: Any) -> Any:
        shape = (count, *self.shape[1:])
        check_size(self.name, size := prod(shape) * self.dtype.itemsize, limit=MAX_WHOLE_BYTES)
        return np.frombuffer(self.file.read(size), self.dtype).reshape(shape, order=order)
