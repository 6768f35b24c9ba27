import json

import numpy as np
import pytest

import causalgcrl as cg
from causalgcrl.envs import rollout
from causalgcrl.envs.logs import make_simulator


@pytest.mark.parametrize(
    ("name", "suffix"), [("cg1", "csv"), ("ig1", "parquet"), ("tumor", "tsv"), ("icu", "csv")]
)
def test_a_log_and_its_graph_read_back_with_no_options(run, tmp_path, name, suffix):
    log, graph = tmp_path / f"log.{suffix}", tmp_path / "graph.yaml"
    assert run("simulate", name, "--episodes", 12, "--out", log, "--graph", graph).exit_code == 0
    env = make_simulator(name)
    read, true = cg.read_trajectories(log), rollout(env, 12).log()
    for field in ("episode", "states", "actions", "achieved", "rewards", "linked"):
        assert np.allclose(getattr(read, field), getattr(true, field), equal_nan=True), field
    assert (read.propensity is None) == (true.propensity is None)
    assert set(cg.read_graph(graph).edges) == set(env.graph().edges)


def test_keeping_successes_makes_the_last_reward_unrecoverable(run, tmp_path):
    def verdict(*options):
        printed = run("simulate", "cg1", "--graph", tmp_path / "g.yaml", *options).stdout
        query = "--query", "P(R[6] | do(A[6]), S[6])", "--format", "json"
        answer = json.loads(run("check-recoverability", tmp_path / "g.yaml", *query).stdout)
        last = {row.split(",")[4] for row in printed.splitlines() if row.split(",")[1] == "5"}
        return last, answer["results"][0]["verdict"]

    assert verdict() == ({"0.0", "1.0"}, "recoverable")
    assert verdict("--successful-only") == ({"1.0"}, "not_recoverable")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("cg1 --kappa 2", "has no kappa"),
        ("tumor --sigma 1", "has no sigma"),
        ("cg1 --episodes 0", "Ask for 1 to"),
        ("icu --episodes 1000000000", "Ask for 1 to"),
        ("cg1 --behavior 1,2", "three numbers"),
        ("cg1 --threshold 99 --successful-only", "None of"),
    ],
)
def test_bad_options_leave_the_old_file(run, tmp_path, options, message):
    (out := tmp_path / "log.csv").write_text("old")
    result = run("simulate", *options.split(), "--out", out, "--force")
    assert (result.exit_code, out.read_text()) == (2, "old")
    assert message in result.stderr
