import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pandas as pd
import pytest

from causalgcrl.errors import InputError
from causalgcrl.experiments.outputs import summarise
from causalgcrl.runner import Runner, stream

JOBS = [{"seed": seed, "scale": 2.0} for seed in range(7)]


@pytest.fixture
def draw():
    # A closure travels by value, so that workers need not import this file.
    def draw(seed, scale):
        return [{"x": scale * x, "pid": os.getpid()} for x in stream(seed).normal(size=2)]

    return draw


def test_results_do_not_depend_on_the_workers(draw):
    serial, parallel = (Runner(workers=workers).run(draw, JOBS) for workers in (1, 2))
    assert os.getpid() not in set(parallel.pid)
    assert serial.x.nunique() == 14
    pd.testing.assert_frame_equal(serial.drop(columns="pid"), parallel.drop(columns="pid"))


def test_threads_give_the_same_results_and_run_at_once(draw):
    both = threading.Barrier(2, timeout=30)

    def together(seed, scale):
        both.wait()
        return draw(seed, scale)

    threaded = Runner(workers=2).run(together, JOBS[:6], threads=True)
    pd.testing.assert_frame_equal(threaded, Runner(workers=1).run(draw, JOBS[:6]))


def test_a_dask_cluster_gives_the_same_results(draw):
    distributed = pytest.importorskip("distributed")
    local = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        host="127.0.0.1", n_workers=1, threads_per_worker=1, **local
    ) as cluster:
        remote = Runner(scheduler=cluster.scheduler_address).run(draw, JOBS)
    assert os.getpid() not in set(remote.pid)
    assert remote.x.equals(Runner(workers=1).run(draw, JOBS).x)


def test_only_identical_jobs_are_reused(tmp_path):
    calls = []

    def task(seed, scale):
        calls.append(seed)
        return [{"x": seed * scale}]

    runner = Runner(tmp_path, workers=1)
    runner.run(task, JOBS[:3])
    assert runner.run(task, JOBS[1:4]).x.tolist() == [2, 4, 6]
    assert calls == [0, 1, 2, 3]
    assert runner.run(task, [{"seed": 1, "scale": 5.0}]).x.tolist() == [5]
    runner.run(task, JOBS[:1], version=2)
    assert calls == [0, 1, 2, 3, 1, 0]
    runner.run(task, JOBS[:3], version=lambda job: 3 if job["seed"] == 2 else 1)
    assert calls[6:] == [2]
    assert len(Runner(tmp_path, minutes=0).run(task, JOBS)) == 4


def test_a_killed_run_loses_nothing(tmp_path):
    script = """
import os, signal, sys
from causalgcrl.experiments import Runner

def task(i):
    if i == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    print("ran", i, flush=True)
    return [{"square": i * i}]

print(Runner(sys.argv[1], workers=1).run(task, [{"i": i} for i in range(4)]).square.tolist())
"""
    first, second = (
        subprocess.run([sys.executable, "-c", script, tmp_path, at], capture_output=True, text=True)
        for at in ("2", "-1")
    )
    assert first.returncode == -signal.SIGKILL
    assert second.stdout.splitlines() == ["ran 2", "ran 3", "[0, 1, 4, 9]"]


def test_a_killed_worker_is_reported_without_a_traceback():
    with pytest.raises(OSError, match="worker was killed"):
        Runner(workers=2).run(lambda i: os._exit(1), [{"i": 0}, {"i": 1}])


def test_a_foreign_file_is_left_alone(tmp_path, draw):
    (tmp_path / "jobs.sqlite").write_text("notes " * 100)
    with pytest.raises(InputError, match=r"jobs\.sqlite"):
        Runner(tmp_path).run(draw, JOBS)
    assert (tmp_path / "jobs.sqlite").read_text() == "notes " * 100


def test_summary_has_standard_errors_and_counts():
    runs = pd.DataFrame({"method": list("aaab"), "x": [1.0, 2.0, 3.0, 5.0]})
    first = summarise(runs, ["method"], "x").iloc[0]
    assert (first["mean"], first["se"], first["count"]) == (2, pytest.approx(3**-0.5), 3)


def test_jobs_that_were_saved_under_a_module_are_found(tmp_path, draw):
    runner = Runner(tmp_path, workers=1)
    first = runner.run(draw, JOBS)
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as store, store:
        store.execute("""UPDATE jobs_v1 SET job = replace(job, '["', '["an.old.module.')""")
    assert Runner(tmp_path, minutes=0).run(draw, JOBS).equals(first)
