"""The options of every command that uses the Monte Carlo runner."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from causalgcrl.cli.options import OUTPUT_FOLDER
from causalgcrl.files import LEDGER


def runner_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the runner's options, and pass the command `out` and a `runner` built from them.

    Parameters
    ----------
    function : callable
        The command's function.
    """

    @click.option(
        "--out",
        type=OUTPUT_FOLDER,
        default="results",
        help="Folder for tables, figures and finished jobs. A rerun resumes from it.",
    )
    @click.option(
        "--workers", type=click.IntRange(1, 1024), help="Jobs at a time.  [default: one a core]"
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
    @click.option(
        "--minutes",
        type=click.FloatRange(0),
        help="Start no job after this long, and report those that finished.",
    )
    @wraps(function)
    def command(
        out: Path, workers: int | None, scheduler: str | None, minutes: float | None, **rest: Any
    ) -> None:
        from causalgcrl.runner import STORE, Runner

        if ledger := LEDGER.get():
            if not (out / STORE).exists():
                ledger.record(out / STORE)
            elif not ledger.knows(out / STORE):
                ledger.inherited = out.resolve()
        function(out=out, runner=Runner(out, workers, scheduler, minutes), **rest)

    return command
