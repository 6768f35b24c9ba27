"""Every script derives its claim, and the docs give the verdict that it prints."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "paper_checks"


@pytest.mark.parametrize("script", sorted(FOLDER.glob("[!_]*.py")), ids=lambda path: path.stem)
def test_the_docs_give_each_scripts_verdict(script, root, capsys, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    runpy.run_path(script, run_name="__main__")
    [verdict] = re.findall(r"^Verdict: ([a-z ]+)\.", capsys.readouterr().out, re.MULTILINE)
    page = (root / "docs/results/claims.md").read_text(encoding="utf-8")
    assert f"| {verdict} | `{script.stem}` |" in page


def test_a_script_runs_alone_from_any_folder(tmp_path):
    command = [sys.executable, FOLDER / "proposition_1.py"]
    assert b"Verdict: holds." in subprocess.check_output(command, cwd=tmp_path)


def test_a_broken_derivation_exits_with_an_error():
    with pytest.raises(SystemExit, match="breaks at: 1 = 2"):
        runpy.run_path(FOLDER / "_report.py")["step"](False, "1 = 2")
