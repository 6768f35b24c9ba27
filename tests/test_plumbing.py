"""What every command relies on."""

import errno
import os
import shutil
import subprocess
import sys
from inspect import signature

import click
import pandas as pd
import pytest

from causalgcrl.cli.options import log_options
from causalgcrl.data import read_trajectories
from causalgcrl.files import replacing


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "The disk is full")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault):
    (path := tmp_path / "out.txt").write_text("old")
    with pytest.raises(type(fault)), replacing(path) as scratch:
        scratch.write_text("half")
        raise fault
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("words", [["--help"], ["audit", "--help"], ["reproduce", "gift", "--bad"]])
def test_help_and_usage_errors_load_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "causalgcrl", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "networkx", "pandas", "sympy", "torch"}


def test_greek_letters_survive_a_windows_pipe():
    command = [sys.executable, "-m", "causalgcrl", "example", "figure1b"]
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "ε" in subprocess.check_output(command, env=settings).decode()


def test_a_command_replaces_only_what_it_wrote(run, tmp_path):
    log, graph = tmp_path / "log.csv", tmp_path / "graph.yaml"
    words = "simulate", "ig1", "--episodes", 3, "--out", log, "--graph", graph
    graph.write_text("edges: [X -> Y]\n")
    assert "--force" in run(*words).stderr
    assert (graph.read_text(), log.exists()) == ("edges: [X -> Y]\n", False)
    assert run(*words, "--force").exit_code == 0
    first = log.read_text()
    assert (run(*words, "--seed", 1).exit_code, log.read_text() != first) == (0, True)
    log.write_text(first + "my note")
    assert (run(*words).exit_code, log.read_text()) == (2, first + "my note")


def test_another_command_s_file_is_not_replaced(run, tmp_path):
    run("example", "figure1b", "--out", graph := tmp_path / "graph.yaml")
    assert run("simulate", "ig1", "--graph", graph).exit_code == 2


def test_not_even_force_replaces_an_input(run, tmp_path):
    (log := tmp_path / "log.html").write_text("episode,s,a\n0,1,1\n")
    assert "is an input" in run("audit", log, "--report", log, "--force").stderr


def test_reproduce_keeps_a_user_s_table_and_resumes_a_moved_folder(run, tmp_path, monkeypatch):
    from causalgcrl.experiments.outputs import write_table
    from causalgcrl.experiments.returns import studies

    def study(out, seed, **_):
        (out / "jobs.sqlite").touch()
        write_table(pd.DataFrame({"mean": [seed]}), out / "returns.csv")

    def status(folder, *options):
        return run("reproduce", "returns", "--out", folder, *options).exit_code

    monkeypatch.setattr(studies, "reproduce_returns", study)
    (here := tmp_path / "here").mkdir()
    (here / "returns.csv").write_text("mean\n7\n")
    assert (status(here), status(here), (here / "returns.csv").read_text()) == (2, 2, "mean\n7\n")
    assert (status(here, "--force"), status(here, "--seed", 1)) == (0, 0)

    moved = shutil.copytree(here, tmp_path / "moved")
    assert status(moved, "--seed", 2) == 0
    assert sorted(path.read_text() for path in moved.glob("*.csv")) == ["mean\n1\n", "mean\n2\n"]
    other = shutil.copytree(here, tmp_path / "other")
    (other / "returns.csv").write_text("my own")
    assert (status(other), (other / "returns.csv").read_text()) == (2, "my own")


def test_the_log_s_options_are_the_reader_s():
    command = click.command()(log_options(lambda **_: None))
    keywords = signature(read_trajectories).parameters.keys() - {"source", "seed"}
    assert {param.name for param in command.params} == keywords
