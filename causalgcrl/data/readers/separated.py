"""CSV, TSV and their kin."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median_high
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from causalgcrl.data import cells
from causalgcrl.data.readers import sheets
from causalgcrl.data.readers.decimals import Decimals
from causalgcrl.data.source import Source, chunk_rows
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief


def read_separated(name: str, head: str, blocks: Iterable[str]) -> Source:
    """Read blocks of whole rows, of which `head` is the first."""
    separator, rows = _dialect(head)
    top = sheets.find_header(rows)
    header, body = rows[top], [row for row in rows[top + 1 :] if sheets.filled(row)]
    chunk_rows(name, len(header))
    # R's write.table gives its row names no heading.
    longer = all(len(row) == len(header) + 1 and row[-1] for row in body)
    if longer and 1 < len(body) == len({row[0] for row in body}):
        header = ["", *header]
    if separator == " " and header[:1] == ["#"]:  # As numpy writes it.
        header = header[1:]
    names = sheets.column_names(f"{name}, row {top + 1}", header)
    notes: list[Note] = []
    sample = islice(chain.from_iterable(islice(_rows(head, separator), top + 1, None)), 5000)
    tidy = Decimals(name, notes, separator).hint(sample)
    return Source(name, _chunks(name, blocks, separator, top + 1, names, notes), notes, tidy=tidy)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    """The rows at the start of some text, as far as the csv module's limit on a cell allows."""
    start = text[: max(csv.field_size_limit(), text.find("\n") + 1)]
    return csv.reader(io.StringIO(start), delimiter=separator, skipinitialspace=True)


def _dialect(head: str) -> tuple[str, list[list[str]]]:
    """The separator that splits the header into the most names, and the first rows so split."""
    stated = re.match(r'"?sep=([\t;,|:~^ ])', head, re.IGNORECASE)
    best: tuple[float, str, list[list[str]]] = (-1, ",", [])
    for mark in stated[1] if stated else ",\t;| ":
        if mark in head[: 2**16] or best[0] < 0:
            rows = list(islice(_rows(head, mark), sheets.HEAD_ROWS))
            top = sheets.find_header(rows)
            widths = [len(row) for row in rows[top:] if row] or [0]
            # Spaces occur in names, so they separate only where nothing else does.
            most = 1.5 if mark == " " else np.inf
            score = min(sheets.names_in(rows[top]), median_high(widths), most)
            best = max(best, (score, mark, rows), key=lambda reading: reading[0])
    return best[1:]


def _chunks(
    name: str, blocks: Iterable[str], separator: str, top: int, names: list[str], notes: list[Note]
) -> Iterator[pd.DataFrame]:
    """The rows after row `top` as text, so that no guess at a type can change an id or a label."""
    start, short = 1, []
    # Each column of each chunk has a fixed cost, so a wide table takes several blocks at once.
    blocks, together = iter(blocks), min(1 + len(names) // 200, 8)
    while block := "".join(islice(blocks, together)):
        chunk, ragged = _parse(block, separator, len(names), start)
        count = len(chunk) + len(ragged)
        start += count
        mended = {}
        for number, line in ragged.items():
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if number <= top or not sheets.filled(row) or line.startswith(("# ", "```")):
                continue
            if sheets.filled(row[len(names) :]):
                raise InputError(
                    f"{name}, row {number}: {len(row)} cells, but the header has {len(names)}. "
                    f"Put quotes around any cell that holds {separator!r}, or name every column."
                )
            short += [number] if len(row) < len(names) else []
            mended[number] = [None if c in cells.MISSING else c for c in row] + [None] * len(names)
        if mended:
            extra = pd.DataFrame([row[: len(names)] for row in mended.values()], list(mended))
            chunk = pd.concat([chunk, extra.astype(cells.TEXT)]).sort_index()
        chunk = chunk.loc[top + 1 :].set_axis(names, axis=1)
        if '"' in block and block.count("\n") > count:
            _check_quotes(name, chunk, separator)
        yield chunk.dropna(how="all")
    if short:
        message = f"Rows with too few cells were taken to end in empty ones (rows {brief(short)})."
        notes.append(Note(message, len(short)))


def _parse(block: str, separator: str, width: int, start: int) -> tuple[Any, dict[int, str]]:
    """A block's rows of the right width, and the text of the others, by their row numbers."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[start + row.number - 1] = row.text
        return "skip"

    keys, data = [str(i) for i in range(width)], block.encode()
    table = pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(column_names=keys, block_size=len(data) + 1, use_threads=False),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.large_string()),
            null_values=cells.MISSING,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    numbers = np.arange(start, start + len(table) + len(ragged))
    index = np.delete(numbers, np.array(list(ragged), dtype=int) - start)
    columns = {i: pd.array(column, cells.TEXT) for i, column in enumerate(table.columns)}
    return pd.DataFrame(columns, index, copy=False), ragged


def _check_quotes(name: str, chunk: pd.DataFrame, separator: str) -> None:
    """Refuse a cell that holds a whole row, which a quote left open has swallowed."""
    for _, column in chunk.items():
        long = column[column.str.contains("\n", regex=False).fillna(False)]
        swallowed = [
            any(line.count(separator) == chunk.shape[1] - 1 for line in cell.split("\n")[1:])
            for cell in long
        ]
        if any(swallowed):
            raise cells.refuse(name, long, swallowed, "runs on over later rows. Close its quote.")
