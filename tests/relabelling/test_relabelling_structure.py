from typing import get_args

import networkx as nx
import pytest

import causalgcrl as cg
from causalgcrl.data import Strategy
from causalgcrl.gift.relabelling import audit_structure, relabelling_graph, structure_table


@pytest.mark.parametrize("strategy", get_args(Strategy))
@pytest.mark.parametrize("step", [1, 2, 4])
def test_the_audit_agrees_with_networkx_and_the_checker(strategy, step):
    graph = relabelling_graph(strategy, step=step, horizon=5)
    state, action, luck, following = f"S[{step}]", f"A[{step}]", f"U[{step}]", f"S[{step + 1}]"
    imitation, bellman = (
        audit_structure(strategy, learner, step=step, horizon=5)
        for learner in ("imitation", "bellman")
    )
    dynamics = cg.check_recoverability(graph, f"P({following} | {state}, {action})")

    assert imitation.biased != nx.is_d_separator(graph, action, luck, {state, "G"})
    assert bellman.biased == (dynamics.verdict == "not_recoverable") == (strategy != "random")
    assert {imitation.collider, bellman.collider} == {following if bellman.biased else None}


def test_the_collider_and_the_path_are_named():
    assert "A[2] -> (S[3]) <- U[2]" in str(audit_structure("future", "bellman"))
    assert audit_structure("final", "bellman").path == ("U[2]", "S[3]", "S[4]", "G")


def test_a_neighbors_goal_opens_no_path():
    table = structure_table().set_index("strategy")
    assert table.biased["neighbor"].tolist() == [False, False]
    graph = relabelling_graph("neighbor")
    assert cg.check_recoverability(graph, "P(S[3] | S[2], A[2])").verdict == "recoverable"


def test_deterministic_dynamics_are_safe():
    assert structure_table().biased.sum() == 8
    assert not structure_table(stochastic=False).biased.any()


@pytest.mark.parametrize("keys", [{"strategy": "futur"}, {"learner": "q"}, {"step": 4}])
def test_bad_arguments(keys):
    with pytest.raises(cg.InputError):
        audit_structure(**{"strategy": "future", **keys})
