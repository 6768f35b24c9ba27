"""Spread arrays, lists and records over plain columns: `observations.0`, `observations.1`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalgcrl.data.source import check_size, chunk_rows, left_out
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError


def is_image(shape: Sequence[int], dtype: object) -> bool:
    """Whether one step's array is a picture: a large grid, or bytes with a colour axis."""
    return len(shape) >= 2 and (prod(shape) >= 1024 or (len(shape) > 2 and str(dtype) == "uint8"))


def without_images(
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


def leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested mappings, such as HDF5 groups, each under its dotted name."""
    for key, value in tree.items():
        name = prefix + str(key).replace("/", ".")
        if isinstance(value, Mapping):
            yield from leaves(value, f"{name}.")
        else:
            yield name, value


def numbered(name: str, width: int) -> list[str]:
    return [name] if width == 1 else [f"{name}.{i}" for i in range(width)]


def from_arrays(arrays: Mapping[str, Any], index: Any) -> pd.DataFrame:
    """A table of arrays that each have a row for every step."""
    columns: dict[str, Any] = {}
    for name, array in arrays.items():
        flat = array.reshape(len(array), prod(array.shape[1:]))
        columns |= dict(zip(numbered(name, flat.shape[1]), flat.T, strict=True))
    return pd.DataFrame(columns, index, copy=False)


def from_arrow(source: str, table: Any, index: Any) -> pd.DataFrame:
    """A table of an Arrow table or batch. A list that is too short is padded with nulls."""
    table.validate(full=True)
    pairs = zip(table.schema.names, table.columns, strict=True)
    spread = [pair for name, column in pairs for pair in _spread(source, name, column)]
    chunk_rows(source, len(spread))
    flat = pa.table([column for _, column in spread], names=[name for name, _ in spread])
    return flat.to_pandas(split_blocks=True, integer_object_nulls=True).set_axis(index)


def _spread(source: str, name: str, column: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if pa.types.is_struct(column.type):
        for field, part in zip(column.type, column.flatten(), strict=True):
            yield from _spread(source, f"{name}.{field.name}", part)
    elif hasattr(column.type, "value_field"):
        width = pc.max(pc.list_value_length(column)).as_py() or 0
        chunk_rows(f"{source}: {name!r}", width)
        if width and not pa.types.is_fixed_size_list(column.type):
            column = pc.list_slice(column, 0, width, return_fixed_size_list=True)
        for i, part in enumerate(numbered(name, width)):
            yield from _spread(source, part, pc.list_element(column, i))
    else:
        yield name, column


def from_frame(source: str, frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame with text for names, and with cells that hold lists or records spread out."""
    parts = []
    for key, column in frame.items():
        name = ".".join(str(part) for part in key if part != "") if type(key) is tuple else str(key)
        parts.append(column.rename(name))
        if isinstance(first_cell(column), dict | list | tuple | np.ndarray):
            with suppress(pa.ArrowException):  # Cells of mixed shapes stay as they are.
                cells = pa.array(column.map(_plain), from_pandas=True)
                parts[-1] = from_arrow(source, pa.table({name: cells}), frame.index)
    return pd.concat(parts, axis=1) if parts else frame


def frame_chunks(source: str, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A DataFrame in chunks, each as `from_frame` gives it."""
    size = chunk_rows(source, frame.shape[1])
    return (from_frame(source, frame.iloc[i : i + size]) for i in range(0, len(frame), size))


def first_cell(column: pd.Series) -> Any:
    """The first value in a column of Python objects, or None for a plain column."""
    plain = column.dtype.kind != "O" or isinstance(column.dtype, pd.StringDtype)
    return None if plain else next(iter(column.dropna()), None)


def _plain(cell: object) -> object:
    return cell.ravel() if isinstance(cell, np.ndarray) else cell


def arrow_images(fields: Any, prefix: str = "") -> dict[str, bool]:
    """For each field of a schema, with records opened up, whether it holds pictures."""
    found: dict[str, bool] = {}
    for field in fields:
        kind = getattr(field.type, "storage_type", field.type)
        shape: list[int] = []
        while hasattr(kind, "value_field"):
            kind, shape = kind.value_type, [*shape, getattr(kind, "list_size", 1)]
        if pa.types.is_struct(kind) and not shape and "bytes" not in [f.name for f in kind]:
            found |= arrow_images(kind, f"{prefix}{field.name}.")
        else:
            found[prefix + field.name] = "binary" in str(kind) or is_image(shape, kind)
    return found
