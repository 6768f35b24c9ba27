"""HDF5 files: which layout they hold, and the guards on reading them."""

import json
import re
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from causalgcrl.data.readers.columns import is_image
from causalgcrl.data.readers.episodic import FIELDS, Episode, from_episodes, minari_spaces
from causalgcrl.data.readers.flat import read_flat
from causalgcrl.data.source import MAX_WHOLE_BYTES, Source, check_size
from causalgcrl.errors import InputError


def read_hdf5(path: Path, file: h5py.File) -> Source:
    keys = list(file)
    if numbers := sorted(int(key[8:]) for key in keys if re.fullmatch(r"episode_\d+", key)):
        return _read_minari(path, file, numbers)
    if "num_episodes" in keys and "actions_0" in keys:
        return _read_d3rlpy(path, file, keys)
    demos = file["data"] if isinstance(file.get("data"), h5py.Group) else ()
    if numbers := sorted(int(key[5:]) for key in demos if re.fullmatch(r"demo_\d+", key)):
        return _read_robomimic(path, file, numbers)
    if "PYTABLES_FORMAT_VERSION" in file.attrs and "actions" not in keys:
        raise InputError(f"{path} is a pandas or PyTables store. Save the table as Parquet.")
    arrays = _arrays(file)
    for array in arrays.values():
        _check_inside(path, array.id)
    return read_flat(str(path), arrays, path.stat().st_size)


def _read_minari(path: Path, file: h5py.File, numbers: list[int]) -> Source:
    beside = path.with_name("metadata.json")
    metadata = json.loads(beside.read_bytes()) if beside.is_file() else file.attrs
    levels, images = minari_spaces(metadata)
    keys = {}
    for key, array in _arrays(file[f"episode_{numbers[0]}"]).items():
        name = key.replace("/_index_", "/").replace("/", ".")
        if name.partition(".")[0] not in FIELDS:
            continue
        if name in images or is_image(array.shape[1:], array.dtype):
            images.add(name)
        else:
            keys[name] = key, array.dtype.kind in "OS"
    read = _Reader(path, file)
    episodes = (
        (n, {name: read(f"episode_{n}/{key}", text=text) for name, (key, text) in keys.items()})
        for n in numbers
    )
    return from_episodes(str(path), episodes, images, levels, final_state=True)


def _read_robomimic(path: Path, file: h5py.File, numbers: list[int]) -> Source:
    """`dones` may mark success, the last step or both, so it is not used."""
    arrays = _arrays(file[f"data/demo_{numbers[0]}"])
    roots = {key.partition("/")[0] for key in arrays}
    root = "obs" if "obs" in roots else "states"  # Raw demonstrations have only the simulator's.
    seen = {key: array for key, array in arrays.items() if key.partition("/")[0] == root}
    names = {key: "observations" + key.removeprefix(root).replace("/", ".") for key in seen}
    images = {names.pop(key) for key, a in seen.items() if is_image(a.shape[1:], a.dtype)}
    final_state = bool(names) and all(f"next_{key}" in arrays for key in names)
    read = _Reader(path, file)

    def episode(number: int) -> Episode:
        demo = f"data/demo_{number}"
        found: dict[str, Any]
        found = {key: read(f"{demo}/{key}") for key in arrays if key in ("actions", "rewards")}
        for key, name in names.items():
            found[name] = read(f"{demo}/{key}")
            if final_state:
                found[name] = np.concatenate([found[name], read(f"{demo}/next_{key}")[-1:]])
        return number, found

    if "actions" not in arrays:
        raise InputError(f"{path} has robomimic's layout, but its demonstrations have no actions.")
    return from_episodes(str(path), map(episode, numbers), images, {}, final_state=final_state)


def _read_d3rlpy(path: Path, file: h5py.File, keys: list[str]) -> Source:
    """`observations_3` is episode 3's array, and `observations_3_1` a part of a tuple."""
    templates, images = {}, set()
    for key in keys:
        if match := re.fullmatch(r"(observations|actions|rewards)_0(|_\d+)", key):
            name = match[1] + match[2].replace("_", ".")
            if is_image(file[key].shape[1:], file[key].dtype):
                images.add(name)
            else:
                templates[name] = f"{match[1]}_{{}}{match[2]}"
    read = _Reader(path, file)

    def episode(number: int) -> Episode:
        arrays = {name: read(template.format(number)) for name, template in templates.items()}
        last = np.arange(len(arrays["actions"]))[::-1] == 0
        ended = bool(read(f"terminated_{number}"))
        return number, arrays | {"terminations": last & ended, "truncations": last & (not ended)}

    episodes = map(episode, range(int(read("num_episodes"))))
    return from_episodes(str(path), episodes, images, {}, final_state=False)


def _arrays(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """The data sets under a group, each once, without following links."""
    found: dict[str, Any] = {}
    group.visititems(found.__setitem__)
    return {key: item for key, item in found.items() if isinstance(item, h5py.Dataset)}


def _check_inside(path: Path, stored: Any) -> None:
    settings = stored.get_create_plist()
    if settings.get_external_count() or settings.get_layout() == h5py.h5d.VIRTUAL:
        raise InputError(f"{path} keeps an array in another file. Save it with its arrays inside.")


class _Reader:
    """Reads whole data sets by h5py's low-level calls, which cost far less for small ones."""

    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self.file = path, file.id
        self.packed, self.total = path.stat().st_size, 0

    def __call__(self, key: str, *, text: bool = False) -> Any:
        stored = h5py.h5d.open(self.file, key.encode())
        _check_inside(self.path, stored)
        # Looking up each array's own type would take a third of the time.
        dtype, kind = (stored.dtype, None) if text else (np.dtype(float), h5py.h5t.NATIVE_DOUBLE)
        shape = stored.shape
        self.total += (size := prod(shape) * dtype.itemsize)
        check_size(self.path, size, limit=MAX_WHOLE_BYTES)
        check_size(self.path, self.total, packed=self.packed)
        array = np.empty(shape, dtype)
        stored.read(h5py.h5s.ALL, h5py.h5s.ALL, array, kind)
        return array
