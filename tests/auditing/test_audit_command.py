"""The command, its report, and a graph beside the checks."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import causalgcrl as cg

NASTY = "<script>document.title='run'</script>$x_{"
MDP = ["S[t] -> A[t]", "S[t], A[t] -> S[t+1]", "S[t+1] -> R[t]"]


@pytest.fixture
def path(table, tmp_path):
    table.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_json_is_complete_and_repeatable(run, path):
    first, second = (
        run("audit", path, "--target", "1,0", "--horizon", 2, "--format", "json") for _ in range(2)
    )
    assert first.stdout == second.stdout
    report = json.loads(first.stdout)
    assert [report["data"][key] for key in ("episodes", "steps", "transitions")] == [
        150,
        1200,
        1200,
    ]
    assert len(report["checks"]) == 9
    for check in report["checks"].values():
        assert check["interval"][0] <= check["effect"] <= check["interval"][1]
        assert check["summary"] and check["advice"] and check["threshold"] is not None


def test_strict_exits_1_only_on_a_finding(run, path):
    result = run("audit", path, "--strict", "--horizon", 3)
    assert (result.exit_code, "hindsight: FOUND" in result.stdout) == (1, True)
    assert len(result.stdout.splitlines()) <= 30 and "Advice" not in result.stdout
    passed = run("audit", path, "--strict", "--relabel", "random", "--horizon", 1, "--details")
    assert (passed.exit_code, passed.stdout.count("Advice:")) == (0, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "1"], "the goal has 2 columns"),
        (["--target", "1,high"], "'high' is not one"),
        (["--gamma", "0.5"], "at least 1"),
        (["--state", "state.z", "--action", "action.a"], "state.z"),
        (["--radius", "0"], "positive number"),
        (["--report", "log.txt"], "must end in .html"),
    ],
)
def test_bad_options_exit_2(run, path, options, message):
    result = run("audit", path, *options)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_report_never_replaces_the_log(run, path):
    before = path.read_bytes()
    assert run("audit", path, "--report", path).exit_code == 2
    assert path.read_bytes() == before


def test_a_graph_is_set_beside_the_checks_and_tested(scenario):
    log = scenario("back_door", 2400).log
    wrong = cg.audit(log, checks="confounding", graph=cg.build_graph(MDP, horizon=8))
    assert wrong.beside("confounding") == "The state closes every back door."
    assert wrong.structure.fit("A[t] ⊥ A[t-1] | S[t]") == "contradicted"

    edges = [*MDP, "A[t] -> A[t+1]", "U -> S[t]"]
    right = cg.audit(
        log, checks="confounding", graph=cg.build_graph(edges, horizon=8, latent=["U"])
    )
    assert "U" in right.structure.path
    assert {*map(right.structure.fit, right.structure.independences)} == {"consistent"}
    assert ("P(A[1] | S[1]) to P(A[8] | S[8])", "recoverable") in right.structure.ranges()


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page(run, table, root, tmp_path):
    table.loc[3, "state.y"] = None
    table["episode"] = NASTY + table.episode.astype(str)
    table.rename(columns={"state.y": f"state.{NASTY}"}).to_csv(tmp_path / "log.csv", index=False)
    graph, page = root / "examples/figure1b_selected.yaml", tmp_path / "report.html"
    options = "--target", "1,0", "--graph", graph, "--report", page
    assert run("audit", tmp_path / "log.csv", *options).exit_code == 0
    return page


def check_page(text):
    found = Tags(text)
    images = [attributes["src"] for tag, attributes in found.tags if tag == "img"]
    assert len(images) == 9  # Attrition and overlap have nothing to draw.
    assert all(source.startswith("data:image/png") for source in images)
    assert not {"script", "link"} & {tag for tag, _ in found.tags}
    assert NASTY in found.text


def test_the_page_stands_alone_and_keeps_text_as_text(page, tmp_path):
    check_page(page.read_text(encoding="utf-8"))
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/c"]
    shown = subprocess.run([*command, page.as_uri()], capture_output=True, timeout=120, check=True)
    check_page(shown.stdout.decode())
    assert "<title>Audit of" in shown.stdout.decode()


def test_a_notebook_shows_the_same_page(table):
    report = cg.audit(table, checks="overlap")
    frames = [attributes for tag, attributes in Tags(report._repr_html_()).tags if tag == "iframe"]
    assert frames[0]["srcdoc"] == report.to_html()
