"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from causalgcrl.data.readers import sheets
from causalgcrl.data.readers.decimals import Decimals
from causalgcrl.data.source import MAX_WHOLE_BYTES, Source, check_size, chunk_rows, pick_tables
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError, brief

MAX_CELLS = 30_000_000


def read_workbook(path: Path, archive: ZipFile | None, sheet: str | None) -> list[Source]:
    """The named sheet, or else every visible one that holds a table."""
    if archive:
        _check_archive(path, archive)
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if sheet is not None:
        names = pick_tables(path, book.sheet_names, sheet)
    label = str(path) if len(book.sheet_names) == 1 else None
    tables = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    unread = [name for name in book.sheet_names if name not in names and sheet is None]
    wanted = [table for table in tables if table.height > 1 and table.width > 1] or tables[:1]
    unread += [table.name for table in tables if table.height and table not in wanted]
    sources = [_read_sheet(label or f"{path}, sheet {table.name!r}", table) for table in wanted]
    for source in sources if unread else ():
        source.notes.append(
            Note(f"Sheets that are hidden or hold no table were not read: {brief(unread)}.")
        )
    return sources


def _check_archive(path: Path, archive: ZipFile) -> None:
    """A sheet is held as a full grid, so one stray cell in a far corner would fill the memory."""
    size = sum(member.file_size for member in archive.infolist())
    check_size(path, size, packed=path.stat().st_size, limit=MAX_WHOLE_BYTES)
    for member in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
            with archive.open(member) as file:
                stated = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            if stated and _area([stated.groups()]) <= MAX_CELLS:
                continue
            # Cells that are only formatted count in the stated size, but take no memory.
            places = re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(member))
            if (area := _area(place.groups() for place in places)) > MAX_CELLS:
                raise InputError(
                    f"{path}: a sheet spans {area:,} cells, and the limit is {MAX_CELLS:,}. "
                    "Delete stray cells far from the table, or save it as CSV."
                )


def _area(places: Any) -> int:
    """How many cells lie between A1 and the furthest of some (letters, row) pairs."""
    letters, height = b"", 0
    for column, row in places:
        letters = column if (len(column), column) > (len(letters), letters) else letters
        height = max(height, int(row))
    return height * sum((code - 64) * 26**i for i, code in enumerate(reversed(letters)))


def _read_sheet(name: str, sheet: Any) -> Source:
    rows = iter(sheet.iter_rows() if sheet.height else ())
    skipped = sheet.start[0] if sheet.height else 0
    head = list(islice(rows, skipped, skipped + sheets.HEAD_ROWS))
    top = sheets.find_header(head)
    notes: list[Note] = []

    def chunks() -> Iterator[pd.DataFrame]:
        if not head:
            return
        start = skipped + top + 2
        names = sheets.column_names(f"{name}, row {start - 1}", head[top])
        body = chain(head[top + 1 :], rows)
        while part := list(islice(body, chunk_rows(name, len(names)))):
            chunk = pd.DataFrame(part, range(start, start + len(part)), dtype=object)
            yield chunk.mask(chunk == "").dropna(how="all").infer_objects().set_axis(names, axis=1)
            start += len(part)

    tidy = Decimals(name, notes).hint(chain.from_iterable(head[top + 1 :]))
    return Source(name, chunks(), notes, tidy=tidy)
