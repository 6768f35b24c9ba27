"""Run every snippet and command in the README and the docs, and the example scripts."""

import inspect
import re
import runpy
import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest

from causalgcrl.cli.main import main

ROOT = Path(__file__).parents[1]
MANUAL = sorted(page for page in (ROOT / "docs").rglob("*.md") if page.parent.name != "reference")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.M | re.S)
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(block, prompt):
    """Each command of ours in a block, with the output shown beneath it."""
    pattern = rf"^{prompt}causalgcrl (.*)\n((?:(?!\$ ).*\n)*)" if prompt else r"^causalgcrl (.*)()"
    for line, shown in re.findall(pattern, block.replace("\\\n", " "), re.M):
        yield shlex.split(line, comments=True), shown


def check_options(words):
    """A command that is too slow to run must at least name real options."""
    command = main
    while isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    known = {flag for option in command.params for flag in option.opts + option.secondary_opts}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help"}


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pages
def test_snippets_run_and_print_what_the_page_shows(page, run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    names = {"__name__": "__docs__"}
    for language, title, block in re.findall(BLOCK, page.read_text("utf-8")):
        if title:
            Path(title).write_text(block, "utf-8")
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        for words, _ in commands(block, "") if language == "sh" else ():
            check_options(words)
        for words, shown in commands(block, r"\$ ") if language == "console" else ():
            result = run(*words)
            assert result.exit_code in (0, int("--strict" in words)), result.output
            # Figures vary in their last digits between machines, and "..." marks a cut.
            for piece in re.split(r"\.\.\.|\n", shown):
                assert shows(result.output, piece), (words, piece)


NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?"


def shows(output, piece):
    """Whether `piece` is in the output: whole numbers exactly, and decimals within 0.03 or 3%."""
    piece = " ".join(piece.split())
    pattern = f"({NUMBER})".join(map(re.escape, re.split(NUMBER, piece)))

    def near(shown, printed):
        one, other = (float(text.replace(",", "")) for text in (shown, printed))
        return one == pytest.approx(other, rel=0.03, abs=0.03) if "." in shown else one == other

    whole = r"(?<![\d.,-])" if re.match(NUMBER, piece) else ""
    matches = re.finditer(f"(?={whole}{pattern})", " ".join(output.split()))
    return any(all(map(near, re.findall(NUMBER, piece), match.groups())) for match in matches)


def test_a_wrong_figure_is_noticed():
    assert shows("success  0.834 [0.813, 0.855]", "success 0.84 [0.81, 0.86]")
    assert not shows("success 0.834 [0.813, 0.855]", "success 0.001 [0.813, 0.855]")
    assert not shows("of 2,000 episodes", "of 2,001 episodes")


@pages
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_sites_menu_has_every_page():
    menu = (ROOT / "zensical.toml").read_text("utf-8")
    listed = set(re.findall(r'"(?!reference/)([\w/-]+\.md)"', menu))
    assert listed == {page.relative_to(ROOT / "docs").as_posix() for page in MANUAL}


def public_objects():
    """Every function and class that a package exports, and those classes' own public methods."""
    for stub in (ROOT / "causalgcrl").rglob("__init__.pyi"):
        package = import_module(".".join(stub.parent.relative_to(ROOT).parts))
        for found in (getattr(package, name) for name in package.__all__):
            if inspect.isfunction(found) or inspect.isclass(found):
                yield found.__qualname__, vars(found).get("__doc__", found.__doc__)
            for name, member in vars(found).items() if inspect.isclass(found) else ():
                if name[0] != "_" and (inspect.isroutine(member) or type(member) is property):
                    yield f"{found.__qualname__}.{name}", inspect.getdoc(getattr(found, name))


def test_every_public_name_has_a_docstring():
    pytest.importorskip("torch")
    # A dataclass or a named tuple without one is given its signature instead.
    bare = {name for name, text in public_objects() if not text or text.startswith(f"{name}(")}
    assert bare == set()


def script(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_the_demo(monkeypatch, capsys):
    output = script("demo.py", monkeypatch, capsys, "400")
    assert "is not recoverable" in output and "hindsight: FOUND" in output
    success = {k: float(v) for k, v in re.findall(r"(\w+) +succeeds in ([\d.]+)%", output)}
    assert success["repaired"] > 3 * max(success["behaviour"], success["hindsight"])


def test_the_trial_example(monkeypatch, capsys):
    output = script("heartsteps.py", monkeypatch, capsys)
    assert "hindsight: FOUND" in output
    assert "contradicted" not in output
    effects = [float(x) for x in re.findall(r"Effect of sending.*: (\S+)", output)]
    assert effects[0] == pytest.approx(0.13, abs=0.1)
    assert effects[2] < effects[0]


def test_the_minari_example(monkeypatch, capsys):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", "")
    output = script("frozen_lake.py", monkeypatch, capsys, "1200")
    assert "hindsight: FOUND" in output
    success = {k: float(v) for k, v in re.findall(r"(\w+) +reaches the goal in ([\d.]+)%", output)}
    assert success["FQI"] > max(success["behaviour"], success["GCRLSL"])
