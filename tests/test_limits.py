"""The real command, in a process whose memory or disk is capped."""

import gzip
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


def capped(kind, limit, *words):
    code = f"import resource as r; r.setrlimit(r.{kind}, ({limit}, {limit})); "
    code += "from causalgcrl.cli.main import main; main()"
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def laughs():
    levels = (f"  - &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12))
    return "edges:\n  - &a0 [X -> Y]\n" + "".join(levels)


GRAPHS = {
    "horizon.yaml": ("horizon: 1000000000\nedges:\n  - S[t] -> S[t+1]\n", "200,000"),
    "nodes.yaml": (
        "horizon: 200000\nedges:\n" + "".join(f"  - X{i}[t] -> Y[t]\n" for i in range(99)),
        "1,000,000",
    ),
    "nesting.yaml": ("edges: " + "[" * 100_000 + "]" * 100_000, "nest"),
    "nesting.dagitty": ("dag " + "{" * 10_000 + "a" + "}" * 10_000, "nest"),
    "aliases.yaml": (laughs(), "alias"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_past_a_limit_is_refused_within_256_mib(name, tmp_path):
    text, cause = GRAPHS[name]
    (tmp_path / name).write_text(text)
    result = capped("RLIMIT_DATA", 2**28, "check-recoverability", tmp_path / name)
    assert result.returncode == 2
    assert cause in result.stderr.rpartition(name)[2].lower()


def test_a_compression_bomb_is_refused_within_1_gib(tmp_path):
    rows = gzip.compress(b"1,1,1\n" * 2**22)
    (path := tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"episode,s0,a0\n") + rows * 400)
    result = capped("RLIMIT_DATA", 2**30, "audit", path)
    assert (result.returncode, "unpack" in result.stderr.lower()) == (2, True), result.stderr


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_full_disk_leaves_the_old_file(name, tmp_path):
    (path := tmp_path / name).write_text("old")
    result = capped("RLIMIT_FSIZE", 10_000, "simulate", "cg1", "--out", path, "--force")
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
