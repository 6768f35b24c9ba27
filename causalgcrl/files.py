"""Telling what a user's file is, decoding its text, and writing files so that nothing is lost."""

import codecs
import hashlib
import io
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from causalgcrl.errors import InputError

PathLike = str | os.PathLike[str]
_UTF8 = rb"[\xc2-\xc5][\x80-\xbf]|\xe2\x80[\x80-\xbf]|([\xc6-\xef][\x80-\xbf]{1,2}){2}"
"""Bytes that are common in UTF-8, and all but unknown in Windows-1252."""
_BINARY = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": "an image",
    rb"(?s)RIFF.{4}(WAVE|AVI |WEBP)|\0...ftyp|\x1aE\xdf\xa3": "a video, sound or image file",
    rb"SQLite format 3": "an SQLite database",
    rb"(?s).{8}DUCK.\0": "a DuckDB database",
    rb"(?s)\0\x01\0\0Standard (Jet|ACE)": "an Access database",
    rb"MATLAB \d": "a MATLAB file",
    rb"\x93NUMPY": "a single NumPy array",
    rb"(?s).{4}\0{4}\{\"": "a safetensors file, such as a saved policy",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"PAR1[\0\x15]": "a Parquet file",
    rb"FEA1\0|\xff{4}": "an Arrow stream or an old Feather file",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x1f]": "an ORC file",
    rb"\x89MCAP|#ROSBAG": "a ROS recording",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "an Office document or a zip archive",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive",
    rb"\x04\x22\x4d\x18": "an LZ4 archive",
    rb"\x1f\x8b": "a gzip archive",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!": "a RAR archive",
    rb"(?s).{257}ustar": "a tar archive",
}


def binary_kind(start: bytes, path: PathLike) -> str | None:
    """Say what kind of file this is, if it is not text.

    Parameters
    ----------
    start : bytes
        The file's first kilobyte.
    path : path-like
        Its name, for a kind that its content does not show.
    """
    for magic, kind in _BINARY.items():
        if re.match(magic, start):
            return kind
    text = start.decode(_wide_encoding(start) or "latin_1", "replace")
    if len(re.findall(r"[\0-\x08\x0e-\x19]", text)) <= len(text) / 50:
        return None
    return f"a binary {Path(path).suffix or 'data'} file"


def _wide_encoding(start: bytes) -> str | None:
    """Which UTF-16 some text is in, by its byte order mark or its Latin letters' zero bytes."""
    marks = {
        rb"\xff\xfe|\xfe\xff": "utf_16",
        rb"[^\0]\0[^\0]\0": "utf_16_le",
        rb"\0[^\0]\0[^\0]": "utf_16_be",
    }
    return next((name for mark, name in marks.items() if re.match(mark, start)), None)


def decode(content: bytes, source: PathLike) -> str:
    """The text in a file saved as UTF-8, UTF-16 or Windows-1252.

    Parameters
    ----------
    content : bytes
        The whole file.
    source : path-like
        Its name, for errors.
    """
    if kind := binary_kind(content[:1024], source):
        raise InputError(f"{source}: this is not text, but {kind}.")
    decoder = Decoder(source)
    return decoder(decoder.open(io.BytesIO(content)).read())


@dataclass
class Decoder:
    """Decodes a file a block of whole lines at a time, in one encoding throughout.

    The first block that is not ASCII shows the encoding, however late it comes.

    Parameters
    ----------
    source : path-like
        The file's name, for errors.
    """

    source: PathLike
    encoding: str | None = field(default=None, init=False)
    _lines: int = field(default=0, init=False)

    def open(self, file: IO[bytes]) -> IO[str]:
        """A stream of a binary `file`, whose blocks are text once this has been called on them."""
        start = file.read(8)
        file.seek(3 if start.startswith(codecs.BOM_UTF8) else 0)
        self.encoding = "utf_8" if file.tell() else _wide_encoding(start)
        if _wide_encoding(start):
            return io.TextIOWrapper(file, self.encoding, errors="replace")
        return io.TextIOWrapper(file, "latin_1")  # One character a byte, so nothing is decided yet.

    def __call__(self, block: str) -> str:
        before, self._lines = self._lines, self._lines + block.count("\n")
        if block.isascii() or str(self.encoding).startswith("utf_16"):
            return block
        from charset_normalizer import from_bytes

        content = block.encode("latin_1")
        # Either that can decode it will do, however odd the text, and Windows-1252 is last.
        found = from_bytes(content, cp_isolation=["utf_8", "cp1252"], threshold=math.inf)
        encoding = min((m.encoding for m in found), key="cp1252".__eq__, default=None)
        utf8 = re.search(_UTF8, content) if encoding != "utf_8" else None
        if encoding and not utf8 and self.encoding in (None, encoding):
            self.encoding = encoding
            return content.decode(encoding)
        lines = content.split(b"\n")
        invalid = (line.decode(errors="ignore").encode() != line for line in lines)
        odd = (not line.isascii() for line in lines) if encoding == "utf_8" else invalid
        number = before + next((i for i, bad in enumerate(odd, 1) if bad), 1)
        problem = (
            "mixes UTF-8 with another encoding"
            if utf8 or self.encoding
            else "is not in UTF-8, UTF-16 or Windows-1252"
        )
        raise InputError(
            f"{self.source}, line {number}: the file {problem}. Save all of it as UTF-8."
        )


def minari_folder(name: PathLike) -> Path | None:
    """Where Minari keeps a data set that it has downloaded.

    Parameters
    ----------
    name : path-like
        An id, such as `D4RL/door/human-v2`. Anything else gives None.
    """
    if not re.fullmatch(r"([\w-]+/)*[\w-]+-v\d+", Path(name).as_posix()):
        return None
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / name


@dataclass
class Ledger:
    """What one command has written, so that it replaces nothing else.

    Parameters
    ----------
    folder : Path
        Holds an entry for each path written: the command's name and a digest of the content.
    command : str
        The command that is running.
    force : bool
        Whether it may replace any file.
    inherited : Path, optional
        A folder of results that was begun without this ledger, as on another machine.
    """

    folder: Path
    command: str
    force: bool = False
    inherited: Path | None = None

    def knows(self, path: Path) -> bool:
        """Whether any command has written to `path`."""
        return os.access(self._entry(path), os.R_OK)

    def check(self, path: Path) -> None:
        """Raise `InputError` if writing to `path` would destroy somebody's work."""
        if not path.exists():
            return
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. Name another.")
        if self.force or not path.stat().st_size:
            return
        if not self.knows(path) or self._entry(path).read_text() != self._stamp(path):
            raise InputError(
                f"{path} exists and may hold your edits: it is not as `{self.command}` left it. "
                "Write elsewhere, or add --force to replace it."
            )

    def make_way(self, path: Path, new: Path) -> None:
        """Check that the file `new` may replace `path`, and keep a copy if that is in doubt."""
        if path.is_file() and _digest(path) == _digest(new):
            return
        unlisted = path.parent == self.inherited and path.is_file() and not self.knows(path)
        if unlisted and not self.force and _first_line(path) == _first_line(new):
            shutil.copyfile(path, path.with_stem(f"{path.stem}.old-{_digest(path)[:8]}"))
        else:
            self.check(path)

    def record(self, path: Path) -> None:
        """Note that the command wrote `path`, as it now stands."""
        with suppress(OSError):  # Without its entry, a file is merely safe from this command too.
            self.folder.mkdir(parents=True, exist_ok=True)
            self._entry(path).write_text(self._stamp(path))

    def _entry(self, path: Path) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()

    def _stamp(self, path: Path) -> str:
        return f"1 {self.command} {_digest(path) if path.is_file() else ''}"  # 1 is the version.


LEDGER: ContextVar[Ledger | None] = ContextVar("ledger", default=None)
"""The running command's ledger. A call from Python has none, and writes where it is told to."""


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(2**16)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Write a file so that a failure leaves the old one whole.

    Parameters
    ----------
    path : path-like
        The file to write. Within a command, its `Ledger` may refuse to replace it.

    Yields
    ------
    Path
        A scratch path of the same name, which becomes `path` only if the block succeeds.
    """
    target, ledger = Path(path).resolve(), LEDGER.get()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / Path(path).name
        yield scratch
        if ledger:
            ledger.make_way(target, scratch)
        scratch.replace(target)
    if ledger:
        ledger.record(target)
