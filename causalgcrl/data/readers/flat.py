"""Arrays with a row for every step: D4RL, OGBench, and Stable-Baselines3's hindsight buffer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from causalgcrl.data.readers.columns import from_arrays, is_image, leaves
from causalgcrl.data.source import MAX_WHOLE_BYTES, Source, check_size, chunk_rows, left_out
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief

_BUFFER = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_RING = ("ep_start", "ep_length")


def read_flat(name: str, tree: Mapping[str, Any], packed: int = 0) -> Source:
    """Read arrays, which may lie on disk, a slice at a time. `packed` is their file's size."""
    arrays = {k: v if hasattr(v, "shape") else np.asarray(v) for k, v in leaves(tree)}
    if all(key in arrays for key in _RING):
        return _read_ring(name, arrays, packed)
    arrays = {k: v for k, v in arrays.items() if v.shape and not k.startswith("metadata.")}
    arrays, notes = _without_images(name, arrays, 1, packed)
    stems = {key: key.partition(".")[0] for key in arrays}
    length = arrays["actions" if "actions" in arrays else next(iter(arrays))].shape[0]
    if odd := [key for key, array in arrays.items() if array.shape[0] != length]:
        sizes = brief(f"{key} has {arrays[key].shape[0]:,}" for key in odd)
        if any(stems[key] in (*_BUFFER, "terminals") for key in odd):
            raise InputError(f"{name}: each array needs a row a step, {length:,}, but {sizes}.")
        notes.append(Note(f"Arrays without a row a step, {length:,}, were left out: {sizes}."))
        arrays = {key: array for key, array in arrays.items() if key not in odd}
    widths = {key: prod(array.shape[1:]) for key, array in arrays.items()}
    size = chunk_rows(name, sum(widths.values()))

    def chunks() -> Iterator[pd.DataFrame]:
        for start in range(0, length, size):
            part = {key: np.asarray(array[start : start + size]) for key, array in arrays.items()}
            if {"terminals", "episode_terminals"} <= part.keys():  # d3rlpy 1 flags every end.
                part["timeouts"] = part.pop("episode_terminals") > part["terminals"]
            yield from_arrays(part, range(start, min(start + size, length)))

    defaults: dict[str, tuple[str, ...]] = {}
    if widths.get("observations", 0) > widths.get("infos.goal", 0) == 2:
        defaults["goal"] = ("observations.0", "observations.1")
        notes.append(Note("As in D4RL's mazes, `infos/goal` is for the first two observations."))
    return Source(name, chunks(), notes, "actions" in stems.values(), defaults)


def read_npz(path: Path, archive: ZipFile) -> Source:
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    arrays = {name[:-4]: _Stored(f"{path}: {name[:-4]!r}", archive.open(name)) for name in names}
    source = read_flat(str(path), arrays, path.stat().st_size)
    if "terminals" in arrays and not {"rewards", "timeouts"} & arrays.keys():
        # OGBench has no task, so its `terminals` only mark where recording stopped.
        return replace(source, defaults={"timeout": ("terminals",)})
    return source


def read_buffer(buffer: Any) -> Source:
    """A live `HerReplayBuffer`, or anything with its attributes."""
    source = read_flat("the buffer", {key: getattr(buffer, key) for key in _BUFFER + _RING})
    spaces = getattr(getattr(buffer, "observation_space", None), "spaces", {})
    spaces = {f"observations.{key}": space for key, space in spaces.items()}
    spaces["actions"] = getattr(buffer, "action_space", None)
    discrete = {key: space for key, space in spaces.items() if type(space).__name__ == "Discrete"}
    levels = {key: range(space.start, space.start + space.n) for key, space in discrete.items()}
    return replace(source, levels=levels)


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
        if not self.by_column:
            return self._next(len(range(self.shape[0])[rows]), "C")
        if self.whole is None:
            self.whole = self._next(self.shape[0], "F")
        return self.whole[rows]

    def _next(self, count: int, order: Any) -> Any:
        shape = (count, *self.shape[1:])
        check_size(self.name, size := prod(shape) * self.dtype.itemsize, limit=MAX_WHOLE_BYTES)
        return np.frombuffer(self.file.read(size), self.dtype).reshape(shape, order=order)


def _without_images(
    name: str, arrays: Mapping[str, Any], axes: int, packed: int
) -> tuple[dict[str, Any], list[Note]]:
    """The arrays that are not pictures after their first `axes` axes, if their size is sane."""
    images = [key for key, array in arrays.items() if is_image(array.shape[axes:], array.dtype)]
    kept = {key: array for key, array in arrays.items() if key not in images}
    if not kept:
        raise InputError(f"{name} holds no arrays of steps, such as observations and actions.")
    if packed:
        check_size(
            name, sum(prod(a.shape) * a.dtype.itemsize for a in kept.values()), packed=packed
        )
    return kept, left_out(images)


def _read_ring(name: str, arrays: Mapping[str, Any], packed: int) -> Source:
    """A ring of (slot, environment) arrays, where each row gives its episode's start and length."""
    arrays = {k: v for k, v in arrays.items() if k.partition(".")[0] in _BUFFER + _RING}
    kept, notes = _without_images(name, arrays, 2, packed)
    kept = {key: np.asarray(array[:]) for key, array in kept.items()}
    start, length = (kept.pop(key) for key in _RING)
    slots = len(length)
    slot, env = np.nonzero(length > 0)
    if unused := length.size - len(slot):
        message = "Rows of the buffer that are in no finished episode were left out."
        notes.append(Note(message, unused))
    if not len(slot):
        raise InputError(f"{name} holds no finished episode yet. Collect more steps first.")
    size = chunk_rows(name, sum(prod(array.shape[2:]) for array in kept.values()))

    def chunks() -> Iterator[pd.DataFrame]:
        for i in range(0, len(slot), size):
            at = slot[i : i + size], env[i : i + size]
            part = {key: array[at] for key, array in kept.items()}
            # The buffer calls a timeout done too.
            part["terminals"] = part.pop("dones") > part["timeouts"]
            part["episode"] = at[1] * slots + start[at]
            part["step"] = (at[0] - start[at]) % slots
            yield from_arrays(part, at[0])

    return Source(name, chunks(), notes, native=True)
