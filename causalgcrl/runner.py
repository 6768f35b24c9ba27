"""The one Monte Carlo runner: independent jobs, on any number of workers, saved as they end.

A job is a dictionary of JSON values that decides its result alone, seed included. So results do
not depend on who ran the job or when, and a saved result is reused only for an identical job.
"""

import hashlib
import json
import re
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from causalgcrl.arrays import Rng
from causalgcrl.errors import InputError, require
from causalgcrl.files import PathLike

Job = Mapping[str, Any]
Task = Callable[..., Sequence[Mapping[str, Any]]]
STORE = "jobs.sqlite"
MODULE = re.compile(r'(?<=^\[")[^"]*\.')
"""The first release put the task's module before its name in each key."""


def stream(*keys: object) -> Rng:
    """The random numbers named by some JSON values: the same in every process."""
    digest = hashlib.sha256(_dump(keys).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


@dataclass(frozen=True, slots=True)
class Runner:
    """Where and how to run jobs. Nothing here changes a job's result.

    Parameters
    ----------
    out : path-like, optional
        The folder that keeps finished jobs, in `jobs.sqlite`. Without one, nothing is kept.
    workers : int, optional
        By default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler, to use instead of this machine.
    minutes : float, optional
        Start no job this long after the runner was made. With 0, only collect saved results.
    progress : bool
        Whether to show a progress bar on standard error.
    """

    out: PathLike | None = None
    workers: int | None = None
    scheduler: str | None = None
    minutes: float | None = None
    progress: bool = True
    started: float = field(default_factory=time.monotonic, init=False)

    def run(
        self,
        task: Task,
        jobs: Sequence[Job],
        *,
        version: int | Callable[[Job], int] = 1,
        seconds: Callable[[Job], float] | None = None,
        threads: bool = False,
    ) -> pd.DataFrame:
        """The rows that `task(**job)` returns, each beside its job's settings, in `jobs`' order.

        Parameters
        ----------
        task : function
            A module's function, which runs on one thread. Its jobs are saved under its bare name,
            so it may move to another module.
        jobs : sequence of dict
            Its keywords for each job.
        version : int or function
            Raise it whenever the task's results change. A function gives each job's own.
        seconds : function, optional
            Guesses a job's cost on one core, for the time estimate.
        threads : bool
            Whether this machine's workers are threads. They suit jobs that wait for a GPU, which
            runs the work of several threads at once, but that of several processes in turn.
        """
        version_of = version if callable(version) else lambda _: version
        named = {_dump([task.__name__, version_of(job), job]): job for job in jobs}
        with self._store() as store:
            stored = store.execute("SELECT job, rows FROM jobs_v1")
            saved = {key: rows for job, rows in stored if (key := MODULE.sub("", job)) in named}
            waiting = {key: job for key, job in named.items() if key not in saved}
            if waiting and self._in_time():
                for key, rows in self._results(task, waiting, len(saved), seconds, threads):
                    with store:
                        store.execute("INSERT OR REPLACE INTO jobs_v1 VALUES (?, ?)", (key, rows))
                    saved[key] = rows
        if len(saved) < len(named):
            self._say(f"Out of time after {len(saved):,} of {len(named):,} jobs. Rerun to go on.")
        done = [(job, json.loads(saved[key])) for key, job in named.items() if key in saved]
        return pd.DataFrame([{**job, **row} for job, rows in done for row in rows])

    def _in_time(self) -> bool:
        return self.minutes is None or time.monotonic() - self.started < 60 * self.minutes

    def _results(
        self,
        task: Task,
        jobs: dict[str, Job],
        saved: int,
        seconds: Callable[[Job], float] | None,
        threads: bool,
    ) -> Iterator[tuple[str, str]]:
        cost = {key: seconds(job) if seconds else 1.0 for key, job in jobs.items()}
        total = sum(cost.values())
        in_time = takewhile(lambda _: self._in_time(), jobs.items())
        work = _work if threads and self.scheduler is None else _work_on_one_thread
        with self._backend(threads) as workers:
            estimate = f": about {_duration(total / workers)}" if seconds else ""
            self._say(f"{len(jobs):,} jobs to run, {saved:,} saved, {workers} workers{estimate}.")
            parallel = joblib.Parallel(
                workers, return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs + 1"
            )
            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            pause = 0.1 if sys.stderr.isatty() else 10
            with tqdm(
                total=total, bar_format=layout, mininterval=pause, disable=not self.progress
            ) as bar:
                for key, rows in parallel(joblib.delayed(work)(task, *job) for job in in_time):
                    yield key, rows
                    bar.update(min(cost[key], total - bar.n))

    @contextmanager
    def _backend(self, threads: bool) -> Iterator[int]:
        """Point joblib at the workers, and yield their number."""
        if self.scheduler is None and threads:
            # The limit holds for the whole process, so the jobs must not each set and lift it.
            with joblib.parallel_config("threading"), threadpool_limits(1):
                yield self.workers or joblib.cpu_count()
            return
        if self.scheduler is None:
            try:
                with joblib.parallel_config("loky", inner_max_num_threads=1):
                    yield self.workers or joblib.cpu_count()
            except BrokenExecutor as error:
                raise ChildProcessError(
                    "A worker was killed, perhaps for want of memory. Finished jobs are saved: "
                    "rerun to go on, with fewer --workers."
                ) from error
            return
        require("distributed", "cluster")
        from distributed import Client

        try:
            client = Client(self.scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler!r} ({error}). "
                "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
            ) from error
        with client, joblib.parallel_config("dask") as config:
            workers = self.workers or sum(client.nthreads().values()) or 1
            # Told of a cluster with one thread, joblib would run the jobs here instead.
            config["backend"].effective_n_jobs = lambda _: max(2, workers)
            yield workers

    @contextmanager
    def _store(self) -> Iterator[sqlite3.Connection]:
        path = ":memory:" if self.out is None else Path(self.out) / STORE
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=60)) as store:
                store.execute(
                    "CREATE TABLE IF NOT EXISTS jobs_v1 (job TEXT PRIMARY KEY, rows TEXT)"
                )
                yield store
        except sqlite3.Error as error:
            raise InputError(
                f"{path}: cannot keep results here ({error}). Name another --out folder."
            ) from error

    def _say(self, message: str) -> None:
        if self.progress:
            print(message, file=sys.stderr)


def _work(task: Task, key: str, job: Job) -> tuple[str, str]:
    return key, json.dumps(list(task(**job)), default=_plain)


def _work_on_one_thread(task: Task, key: str, job: Job) -> tuple[str, str]:
    with threadpool_limits(1):
        return _work(task, key, job)


def _dump(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist()


def _duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{max(seconds / size, 1):,.0f} {unit}"
