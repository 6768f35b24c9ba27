"""Tell a source's format from its content, and word the failures of the library that reads it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from causalgcrl.data.readers import arrow, buffers, flat, statistical
from causalgcrl.data.readers.columns import first_cell, frame_chunks, is_image
from causalgcrl.data.readers.text import read_text
from causalgcrl.data.source import Source, left_out
from causalgcrl.errors import InputError, brief
from causalgcrl.files import binary_kind, minari_folder

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_SEEKING = rb"\x89HDF|PAR1|ARROW1|PK\x03\x04"
_PICKLE = (
    "{} is a pickle, which is never loaded because it can run code. If you trust it, load it "
    "yourself and pass the buffer, DataFrame or arrays to read_trajectories."
)


@contextmanager
def opened(source: Any, sheet: str | None = None) -> Iterator[list[Source]]:
    """The tables in a source, readable within the block. Workbooks and R files have several."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        with ExitStack() as stack:
            yield _from_path(path, sheet, stack) if path else [_from_memory(source, stack)]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Given a damaged file, these libraries raise almost anything.
        raise InputError(
            f"{path or 'The log'} could not be read ({type(error).__name__}: {str(error)[:200]}). "
            "If it is damaged or incomplete, copy or export it again."
        ) from error


def _from_path(path: Path, sheet: str | None, stack: ExitStack) -> list[Source]:
    if path.is_file():
        return _from_file(path, sheet, stack)
    if path.is_dir():
        return [_from_folder(path, stack)]
    if path.exists():
        raise InputError(f"{path} is not a regular file. Save it as one.")
    folder = minari_folder(path)
    if folder and folder.is_dir():
        return [_from_folder(folder, stack)]
    hint = f" If it is a Minari id, run: minari download {path.as_posix()}" if folder else ""
    raise InputError(f"{path} does not exist.{hint}")


def _from_memory(source: Any, stack: ExitStack) -> Source:
    if hasattr(type(source), "to_pandas"):  # Polars and Arrow.
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        frame = frame if frame.index.dtype.kind in "iu" else frame.reset_index(drop=True)
        firsts = {key: first_cell(column) for key, column in frame.items()}
        grids = {key: cell for key, cell in firsts.items() if isinstance(cell, np.ndarray)}
        images = [key for key, cell in grids.items() if is_image(cell.shape, cell.dtype)]
        chunks = frame_chunks("the table", frame.drop(columns=images))
        return Source("the table", chunks, left_out(list(map(str, images))))
    if isinstance(source, Mapping):
        return flat.read_flat("the arrays", source)
    if hasattr(source, "dones") and hasattr(source, "timeouts"):
        return buffers.read_buffer(source)
    if hasattr(source, "episode_indices"):  # A MinariDataset, which may be a part of its folder.
        whole = _from_folder(Path(source.storage.data_path), stack)
        chunks = (chunk[chunk["episode"].isin(source.episode_indices)] for chunk in whole.chunks)
        return replace(whole, chunks=chunks)
    raise InputError(
        f"A {type(source).__name__} cannot be read as a log. Give a path, a pandas DataFrame, "
        "a mapping of arrays, a MinariDataset or a Stable-Baselines3 replay buffer."
    )


def _from_folder(folder: Path, stack: ExitStack) -> Source:
    if (folder / "meta" / "info.json").is_file():
        return arrow.read_lerobot(folder)
    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").is_file():
            return _from_hdf5(data / "main_data.hdf5", stack)
        if (data / "metadata.json").is_file() and (data / "0").is_dir():
            return arrow.read_minari_arrow(data)
    parts = [path.relative_to(folder) for path in folder.rglob("*.parquet") if path.is_file()]
    # Writers keep unfinished parts and their own records under names that start with . or _.
    if files := [folder / p for p in parts if not any(name[0] in "._" for name in p.parts)]:
        return arrow.read_parquet_folder(folder, files)
    raise InputError(
        f"{folder} is a folder, but holds no Parquet files and no Minari or LeRobot data set. "
        "Name a file, or the folder that holds the data set's data/."
    )


def _from_file(path: Path, sheet: str | None, stack: ExitStack) -> list[Source]:
    packed = stack.enter_context(path.open("rb"))
    file: Any = packed
    start = file.peek(64)
    if start.startswith(b"\x89HDF"):
        return [_from_hdf5(path, stack)]
    if re.match(rb"PAR1(?![,;|\t\w])|ARROW1\0", start):
        return [arrow.read_arrow(path)]
    if reader := statistical.package_reader(start):
        return [statistical.read_package(path, reader)]
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        archive = stack.enter_context(ZipFile(packed)) if start.startswith(b"PK") else None
        names = archive.namelist() if archive else []
        members = [name for name in names if not re.search(r"^__MACOSX|/$", name)]
        if any(member.endswith((".pkl", ".pth")) for member in members):
            raise InputError(_PICKLE.format(path))
        if archive and any(member.endswith(".npy") for member in members):
            return [flat.read_npz(path, archive)]
        if not archive or any(re.match(r"xl/|content\.xml$", member) for member in members):
            from causalgcrl.data.readers.workbook import read_workbook

            return read_workbook(path, archive, sheet)
        if len(members) != 1:
            what = "a Word document" if "word/document.xml" in members else "a zip archive"
            raise InputError(f"{path} is {what} of {brief(members)}. Give the table itself.")
        file = stack.enter_context(archive.open(members[0]))
    for magic, module in _COMPRESSED.items():
        if start.startswith(magic):
            file = stack.enter_context(import_module(module).open(file))
    start = file.read(1024)
    file.seek(0)
    if re.match(rb"\x80[\x02-\x05]", start):
        raise InputError(_PICKLE.format(path))
    if re.match(statistical.R_DATA, start):
        return statistical.read_r(path, file, sheet)
    if file is not packed and (statistical.package_reader(start) or re.match(_SEEKING, start)):
        raise InputError(f"{path} is compressed, and only text is read that way. Unpack it first.")
    if kind := binary_kind(start, path):
        raise InputError(
            f"{path} is {kind}, which is not read. Export the table as CSV or Parquet."
        )
    return [read_text(path, file, packed.tell, stack)]


def _from_hdf5(path: Path, stack: ExitStack) -> Source:
    import h5py

    from causalgcrl.data.readers.hdf5 import read_hdf5

    return read_hdf5(path, stack.enter_context(h5py.File(path, locking=False)))
