"""Text files, compressed or not, as blocks of whole rows; and those that hold JSON."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.json

from causalgcrl.data.readers.columns import from_arrow, from_frame
from causalgcrl.data.readers.separated import read_separated
from causalgcrl.data.source import Source, check_size
from causalgcrl.errors import InputError
from causalgcrl.files import Decoder

BLOCK = 2**23
"""How many characters are parsed at once, and the most in a line."""
START = 1024
"""How many characters tell JSON from a table."""
MAX_JSON_ARRAY = 2**27


def read_text(path: Path, file: IO[bytes], consumed: Callable[[], int], stack: ExitStack) -> Source:
    """`consumed` counts the file's own bytes read so far, so that a bomb shows itself early."""
    decode = Decoder(path)
    text = stack.enter_context(decode.open(file))
    start = text.read(START)
    if not start.strip():
        raise InputError(f"{path} is empty. Export the table again.")
    if re.match(r"\s*\[\s*\{", start):
        return Source(str(path), [_json_array(path, decode(start + text.read(MAX_JSON_ARRAY)))])
    blocks = map(decode, _blocks(path, start, text, consumed))
    if start.lstrip().startswith("{") or re.search(r"\.(nd)?json", path.name.lower()):
        return Source(str(path), _json_lines(path, blocks))
    head = next(blocks)
    return read_separated(str(path), head, chain([head], blocks))


def _blocks(path: Path, start: str, text: IO[str], consumed: Callable[[], int]) -> Iterator[str]:
    total = 0
    while block := start + text.read(BLOCK):
        lines, quotes = [block], block.count('"')
        # Finish the line, and any quoted cell that runs over several.
        while len(lines) == 1 or (quotes % 2 and len(lines) < 1000):
            lines.append(text.readline(BLOCK))
            quotes += lines[-1].count('"')
            if len(lines[-1]) == BLOCK:
                raise InputError(
                    f"{path} has a line of over {BLOCK:,} characters. Save a row a line."
                )
        block, start = "".join(lines), ""
        check_size(path, total := total + len(block), packed=consumed())
        yield block


def _json_lines(path: Path, blocks: Iterable[str]) -> Iterator[pd.DataFrame]:
    start = 1
    for block in blocks:
        lines = block.removesuffix("\n").split("\n")
        rows = [i for i, line in enumerate(lines, start) if line and not line.isspace()]
        table = _uniform(block) if rows else None
        if table is not None and len(table) == len(rows):
            yield from_arrow(str(path), table, rows)
        elif rows:
            yield _records(path, [_parse(path, lines[i - start], i) for i in rows], rows)
        start += len(lines)


def _uniform(block: str) -> Any:
    """Arrow's quick reading, which needs every line well formed and each key of one type."""
    data = block.encode()
    options = pa.json.ReadOptions(use_threads=False, block_size=len(data))
    try:
        return pa.json.read_json(pa.BufferReader(data), options)
    except pa.ArrowInvalid:
        return None


def _json_array(path: Path, text: str) -> pd.DataFrame:
    check_size(path, len(text), limit=MAX_JSON_ARRAY)
    records = _parse(path, text, 1)
    return _records(path, records, list(range(1, len(records) + 1)))


def _parse(path: Path, text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {line + error.lineno - 1}, column {error.colno}: {error.msg}. "
            "Write one JSON object a line, for each step."
        ) from None


def _records(path: Path, records: list[Any], rows: list[int]) -> pd.DataFrame:
    for row, record in zip(rows, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {row}: this is not an object. Write one for each step.")
    return from_frame(str(path), pd.DataFrame(records, rows))
