"""Decoding users' text, and writing files so that a failure leaves the old one whole."""

import hashlib
import io
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from causalgcrl.errors import InputError

PathLike = str | os.PathLike[str]


def decode(content: bytes, source: PathLike) -> str:
    """The text in a file saved as UTF-8, UTF-16 or Windows-1252."""
    return content.decode(_encoding(content, source))


def text_stream(file: IO[bytes], source: PathLike) -> IO[str]:
    """The text of a file too large to decode at once, with every line end as a newline.

    Its first lines decide the encoding. A later byte that does not fit is kept, as `\\xe9`.
    """
    head = file.read(2**16)
    cut = bool(file.read(1))
    file.seek(0)
    # End on a whole character, whether it takes one byte, two or more.
    while cut and len(head) > 2 and head[-1] >= 0x80:
        head = head[:-2]
    return io.TextIOWrapper(file, _encoding(head, source), errors="backslashreplace")


def _encoding(content: bytes, source: PathLike) -> str:
    from charset_normalizer import from_bytes

    # Any of the three that can decode it will do, however odd the text, and Windows-1252 is last.
    found = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=math.inf)
    match = min(found, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{source}: this is not text. Save it as UTF-8.")
    return "utf_8_sig" if match.encoding in ("utf_8", "ascii") else match.encoding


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
