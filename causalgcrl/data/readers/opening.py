"""Tell a source's format from its content, and word the failures of the library that reads it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from causalgcrl.data.readers import arrow, flat
from causalgcrl.data.readers.columns import first_cell, from_frame, is_image
from causalgcrl.data.readers.text import read_text
from causalgcrl.data.source import Source, chunk_rows, left_out
from causalgcrl.errors import InputError
from causalgcrl.files import text_stream

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_PICKLE = (
    "{} is a pickle, which is never loaded because it can run code. If you trust it, load it "
    "yourself and pass the buffer, DataFrame or arrays to read_trajectories."
)


@contextmanager
def opened(source: Any, sheet: str | None = None) -> Iterator[list[Source]]:
    """The tables in a source, readable within the block. Only a workbook has more than one."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        with ExitStack() as stack:
            yield _from_path(path, sheet, stack) if path else [_from_memory(source)]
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
    problem = "is not a regular file. Save it as one" if path.exists() else "does not exist"
    raise InputError(f"{path} {problem}.")


def _from_memory(source: Any) -> Source:
    if hasattr(type(source), "to_pandas"):  # Polars and Arrow.
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name and name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        frame = frame if frame.index.dtype.kind in "iu" else frame.reset_index(drop=True)
        firsts = {key: first_cell(column) for key, column in frame.items()}
        grids = {key: cell for key, cell in firsts.items() if isinstance(cell, np.ndarray)}
        images = [key for key, cell in grids.items() if is_image(cell.shape, cell.dtype)]
        frame = frame.drop(columns=images)
        size = chunk_rows("the table", frame.shape[1])
        parts = (frame.iloc[start : start + size] for start in range(0, len(frame), size))
        chunks = (from_frame("the table", part) for part in parts)
        return Source("the table", chunks, left_out(list(map(str, images))))
    if isinstance(source, Mapping):
        return flat.read_flat("the arrays", source)
    if hasattr(source, "ep_start"):
        return flat.read_buffer(source)
    raise InputError(
        f"A {type(source).__name__} cannot be read as a log. Give a path, a pandas DataFrame, "
        "a mapping of arrays or a HerReplayBuffer."
    )


def _from_folder(folder: Path, stack: ExitStack) -> Source:
    if (folder / "meta" / "info.json").is_file():
        return arrow.read_lerobot(folder)
    for data in (folder / "data", folder):
        if (data / "main_data.hdf5").is_file():
            return _from_hdf5(data / "main_data.hdf5", stack)
        if (data / "metadata.json").is_file() and (data / "0").is_dir():
            return arrow.read_minari_arrow(data)
    raise InputError(
        f"{folder} is a folder, but no Minari or LeRobot data set. "
        "Name a file, or the folder that holds the data set's data/."
    )


def _from_file(path: Path, sheet: str | None, stack: ExitStack) -> list[Source]:
    packed = stack.enter_context(path.open("rb"))
    file: Any = packed
    start = file.peek(8)
    if start.startswith(b"\x89HDF"):
        return [_from_hdf5(path, stack)]
    if start.startswith((b"PAR1", b"ARROW1")):
        return [arrow.read_arrow(path)]
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        archive = stack.enter_context(ZipFile(packed)) if start.startswith(b"PK") else None
        members = [m for m in archive.namelist() if not m.startswith("__MACOSX")] if archive else []
        if any(member.endswith((".pkl", ".pth")) for member in members):
            raise InputError(_PICKLE.format(path))
        if archive and any(member.endswith(".npy") for member in members):
            return [flat.read_npz(path, archive)]
        if not archive or len(members) > 1:
            from causalgcrl.data.readers.workbook import read_workbook

            return read_workbook(path, archive, sheet)
        file = stack.enter_context(archive.open(members[0]))
    for magic, module in _COMPRESSED.items():
        if start.startswith(magic):
            file = stack.enter_context(import_module(module).open(file))
    if file.peek(2)[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        raise InputError(_PICKLE.format(path))
    return [read_text(path, stack.enter_context(text_stream(file, path)), packed.tell)]


def _from_hdf5(path: Path, stack: ExitStack) -> Source:
    import h5py

    from causalgcrl.data.readers.hdf5 import read_hdf5

    return read_hdf5(path, stack.enter_context(h5py.File(path, locking=False)))
