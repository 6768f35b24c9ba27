"""Parquet and Arrow tables, and the Minari and LeRobot data sets that are folders of them."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from causalgcrl.data.readers.columns import arrow_images, from_arrow, is_image, numbered
from causalgcrl.data.readers.episodic import FIELDS, Episode, from_episodes, minari_spaces
from causalgcrl.data.source import Source, check_size, chunk_rows, left_out
from causalgcrl.errors import InputError, brief

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_arrow(path: Path) -> Source:
    images: set[str] = set()
    next(_batches(path, images), None)  # The first batch shows which fields are images.
    return Source(str(path), _chunks(str(path), [path], images), left_out(sorted(images)))


def read_parquet_folder(folder: Path, files: list[Path]) -> Source:
    """The parts of one table. `file` names each row's, and a folder `site=3` gives a column."""
    images: set[str] = set()
    files = sorted(files, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))
    fields = set(_wanted(pq.read_schema(files[0]), images))

    def chunks() -> Iterator[pd.DataFrame]:
        start = 0
        for path in files:
            if odd := sorted(fields ^ set(_wanted(pq.read_schema(path), images))):
                raise InputError(
                    f"Only one of {files[0]} and {path} has {brief(odd)}. Keep one table in a "
                    "folder, or name a file."
                )
            place = path.relative_to(folder)
            keys = dict(unquote(part).split("=", 1) for part in place.parent.parts if "=" in part)
            added = {k: None if v == _HIVE_NULL else v for k, v in keys.items()}
            added["file"] = place.as_posix()
            for chunk in _chunks(str(path), [path], images):
                new = {key: value for key, value in added.items() if key not in chunk}
                yield chunk.assign(**new).set_axis(chunk.index + start)
            start += pq.read_metadata(path).num_rows

    return Source(str(folder), chunks(), left_out(sorted(images)))


def read_minari_arrow(folder: Path) -> Source:
    """A folder for each episode, where all but the observations end in a row of padding."""
    levels, images = minari_spaces(json.loads((folder / "metadata.json").read_bytes()))

    def episode(number: int) -> Episode:
        files = sorted((folder / str(number)).glob("part-*"), key=lambda p: (len(p.name), p))
        table = pa.concat_tables(pa.table(b) for f in files for b in _batches(f, images.copy()))
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        arrays = {}
        for key, column in zip(table.schema.names, table.combine_chunks().columns, strict=True):
            if key.partition(".")[0] in FIELDS:
                values = column.chunk(0)
                values = values.flatten() if hasattr(values.type, "value_field") else values
                array = values.to_numpy(zero_copy_only=False).reshape(len(table), -1)
                arrays[key] = array if key.startswith("observations") else array[:-1]
        return number, arrays

    numbers = sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())
    return from_episodes(str(folder), map(episode, numbers), images, levels, final_state=True)


def read_lerobot(folder: Path) -> Source:
    """Versions 2 and 3. `next.done` does not tell success from timeout, so it is not used."""
    features = json.loads((folder / "meta" / "info.json").read_bytes())["features"]
    images = set()
    names: dict[str, str] = {}
    fields = {}
    for key, feature in features.items():
        if feature["dtype"] in ("image", "video") or is_image(feature["shape"], feature["dtype"]):
            images.add(key)
        elif (parts := _part_names(feature)) and len(parts) > 1:
            columns = tuple(f"{key}.{part}" for part in parts)
            if not features.keys() & columns:
                names |= dict(zip(numbered(key, len(parts)), columns, strict=True))
                fields[key] = columns
    files = sorted((folder / "data").rglob("*.parquet"))
    if not files:
        raise InputError(f"{folder} has no Parquet files under data/. Download the whole data set.")
    chunks = (chunk.rename(columns=names) for chunk in _chunks(str(folder), files, images))
    return Source(str(folder), chunks, left_out(sorted(images)), native=True, fields=fields)


def _part_names(feature: Mapping[str, Any]) -> list[str]:
    """The name of each entry in a vector, which may be listed under a heading such as `motors`."""
    names = feature.get("names") or []
    if isinstance(names, dict):
        names = [name for part in names.values() if isinstance(part, list) for name in part]
    return names if [len(set(map(str, names)))] == list(feature["shape"]) == [len(names)] else []


def _batches(path: Path, images: set[str]) -> Iterator[Any]:
    """A file's record batches, without the fields in `images`, to which it adds those it finds."""
    with pa.memory_map(str(path)) as file:
        if file.read(4) != b"PAR1":
            reader = pa.ipc.open_file(file)
            names = _wanted(reader.schema, images)
            for i in range(reader.num_record_batches):
                table = pa.table(reader.get_batch(i))
                while not set(names) <= set(table.schema.names):
                    table = table.flatten()
                yield table.select(names)
            return
    with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as reader:
        names, meta = _wanted(reader.schema_arrow, images), reader.metadata
        check_size(path, 8 * meta.num_rows * len(names))
        check_size(path, meta.num_rows, packed=path.stat().st_size)
        first = next(reader.iter_batches(1, columns=names), None)
        if first is not None:
            size = chunk_rows(path, from_arrow(str(path), first, [0]).shape[1])
            yield from reader.iter_batches(size, columns=names)


def _wanted(schema: Any, images: set[str]) -> list[str]:
    fields = arrow_images(schema)
    images.update(name for name, image in fields.items() if image)
    return [name for name in fields if name not in images]


def _chunks(source: str, files: Collection[Path], images: set[str]) -> Iterator[pd.DataFrame]:
    start = 0
    for path in files:
        for batch in _batches(path, images):
            yield from_arrow(source, batch, pd.RangeIndex(start, start + len(batch)))
            start += len(batch)
