"""The files of statistical packages: Stata, SPSS, SAS and R. Rows count from 1."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from causalgcrl.data.readers.columns import frame_chunks
from causalgcrl.data.source import MAX_WHOLE_BYTES, Source, check_size, chunk_rows, pick_tables
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief

R_DATA = rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]|A\r?\n[23]\r?\n\d{6}\r?\n"
_PACKAGES = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "read_dta",
    rb"\$FL[23]": "read_sav",
    rb"\0{12}\xc2\xea\x81\x60": "read_sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "read_xport",
    rb"(?s).{40}ASCII SPSS PORT FILE": "read_por",
}


def package_reader(start: bytes) -> str | None:
    """The function of pyreadstat that reads a file that starts with these bytes, if any does."""
    return next((name for magic, name in _PACKAGES.items() if re.match(magic, start)), None)


def read_package(path: Path, reader: str) -> Source:
    """Values are the stored codes, not their labels. Declared missing values are missing.

    A column of over two values, each of which has a label, is categorical.
    """
    import pyreadstat

    read = getattr(pyreadstat, reader)
    _, about = read(str(path), metadataonly=True)
    chunk_rows(path, about.number_columns)
    size = max(8 * (about.number_rows or 0) * about.number_columns, path.stat().st_size)
    check_size(path, size, packed=path.stat().st_size, limit=MAX_WHOLE_BYTES)
    if reader == "read_dta":  # pandas is several times quicker at it.
        frame = pd.read_stata(path, convert_categoricals=False, compression=None)
    else:
        frame, _ = read(str(path), dates_as_pandas_datetime=True)
    source = _source(str(path), frame.replace("", None))
    labels, categorical = {}, []
    for name, known in about.variable_value_labels.items():
        if name not in frame or frame[name].dtype.kind not in "iuf":
            continue
        labels[name] = {code: text for code, text in known.items() if not isinstance(code, str)}
        codes = frame[name].dropna().unique()
        labelled = [code for code in codes if code in labels[name]]
        if len(codes) <= 2 or not labelled:
            continue
        if len(labelled) == len(codes):
            categorical.append(name)
        else:
            meanings = brief(f"{code:g} ({labels[name][code]})" for code in labelled)
            source.notes.append(Note(f"{name} was read as amounts, even {meanings}."))
    return replace(source, categorical=categorical, value_labels=labels)


def read_r(path: Path, file: IO[bytes], sheet: str | None) -> list[Source]:
    """Every data frame in an .rds or .RData file. rdata only parses: no R code is run."""
    import rdata

    parts: list[bytes] = []
    while part := file.read(2**24):
        parts.append(part)
        check_size(path, sum(map(len, parts)), packed=path.stat().st_size, limit=MAX_WHOLE_BYTES)
    classes = {"Date": _moments("D"), "POSIXct": _moments("s"), "integer64": _long_integers}
    try:
        with warnings.catch_warnings(action="ignore"):  # Of each class that it has no type for.
            parsed = rdata.parser.parse_data(b"".join(parts))
            known = {**rdata.conversion.DEFAULT_CLASS_MAP, **classes}
            content = rdata.conversion.convert(parsed, known, default_encoding="utf-8")
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} is an R file that could not be read ({type(error).__name__}: "
            f"{str(error)[:200]}). Save the data frame from R with write.csv."
        ) from error
    objects = content if isinstance(content, Mapping) else {"": content}
    frames = {str(key): item for key, item in objects.items() if isinstance(item, pd.DataFrame)}
    if not frames:
        raise InputError(f"{path} is an R file without a data frame. Save as.data.frame(x).")
    if len(frames) == 1:
        return [_source(str(path), frame) for frame in frames.values()]
    names = pick_tables(path, list(frames), sheet)
    return [_source(f"{path}, table {name!r}", frames[name]) for name in names]


def _moments(unit: str) -> Callable[[Any, Any], Any]:
    def convert(values: Any, _attributes: Any) -> Any:
        return pd.to_datetime(np.ma.filled(values.astype(float), np.nan), unit=unit).array

    return convert


def _long_integers(values: Any, _attributes: Any) -> Any:
    """bit64 keeps each in the bits of a double, and the least of them stands for NA."""
    whole = np.asarray(values, dtype=float).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)


def _source(name: str, frame: pd.DataFrame) -> Source:
    return Source(name, frame_chunks(name, frame.set_axis(range(1, len(frame) + 1))))
