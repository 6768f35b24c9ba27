import importlib
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from causalgcrl.cli.main import main

# The tests run in several processes, which would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory):
    """Commands record what they wrote in the user's settings, which tests must leave alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("settings")))
        yield


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """Outside data and reference cases, which the project does not ship."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def run():
    """Run the command line in this process. An uncaught exception fails the test."""
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


@pytest.fixture
def benchmarks(monkeypatch):
    """Import a module of benchmarks/, for its simulated logs."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module
