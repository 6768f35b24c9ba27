"""Whether a relabelled goal conditions on a collider, read from the graph of an episode.

The collider shows once a transition's noise U[t] is a node: A[t] -> S[t+1] <- U[t]. A goal G that
is drawn from the episode's later states descends from it, so among the rows that carry one goal,
the action and the luck that followed it are dependent.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Literal, get_args

import networkx as nx

from causalgcrl.data.relabelling import Strategy
from causalgcrl.errors import InputError, suggest
from causalgcrl.graph.reading.building import build_graph
from causalgcrl.graph.separation import colliders, open_path, path_text

if TYPE_CHECKING:
    import pandas as pd

Learner = Literal["imitation", "bellman"]
Relabelling = Literal[Strategy, "neighbor"]
GOAL = "G"


@dataclass(frozen=True, slots=True)
class Structure:
    """What the graph says about one strategy and one learner.

    Parameters
    ----------
    strategy, learner : str
        The question.
    needs : str
        The independence that keeps luck out of what the learner fits.
    path : tuple of str or None
        An open path that breaks it, or None if there is none.
    collider : str or None
        The collider that conditioning on the goal opens.
    reason : str
        The answer in words.
    graph : networkx.DiGraph
        The graph that it was read from.
    """

    strategy: Relabelling
    learner: Learner
    needs: str
    path: tuple[str, ...] | None
    collider: str | None
    reason: str
    graph: nx.DiGraph = field(repr=False, compare=False)

    @property
    def biased(self) -> bool:
        """Whether the graph allows a bias. Only a measurement tells its size."""
        return self.path is not None

    def __str__(self) -> str:
        return f"{self.strategy} goals, {self.learner} learner: needs {self.needs}. {self.reason}"


def relabelling_graph(
    strategy: Relabelling, *, step: int = 2, horizon: int = 4, stochastic: bool = True
) -> nx.DiGraph:
    """An MDP of `horizon` states, and the goal G that `strategy` gives the transition at `step`.

    U[t] is the noise of the transition from S[t]. G is marked as the selection node: the rows that
    carry one goal are a selection of the log.

    Parameters
    ----------
    strategy : {"final", "future", "episode", "random", "return", "neighbor"}
        Where the goal comes from.
    step : int
        The transition, counted from 1.
    horizon : int
        The number of states in an episode.
    stochastic : bool
        Whether the dynamics have noise.
    """
    if strategy not in get_args(Relabelling):
        raise InputError(
            f"Unknown relabelling {strategy!r}. {suggest(strategy, get_args(Relabelling))}"
        )
    if not 1 <= step < horizon:
        raise InputError(f"The step must be from 1 to {horizon - 1}, before the last state.")
    later = range(step + 1, horizon + 1)
    sources = {
        "final": ["S[T]"],
        "future": [f"S[{t}]" for t in later],
        "episode": [f"S[{t}]" for t in range(2, horizon + 1)],
        "random": ["another episode"],
        "neighbor": ["another episode", f"S[{step}]", f"A[{step}]"],
        "return": [f"R[{t - 1}]" for t in later],
    }[strategy]
    edges = ["S[t] -> A[t]", "S[t], A[t] -> S[t+1]", *(f"{node} -> {GOAL}" for node in sources)]
    edges += ["U[t] -> S[t+1]"] * stochastic
    edges += ["S[t], A[t], S[t+1] -> R[t]"] * (strategy == "return")
    return build_graph(edges, horizon=horizon, selection=GOAL, latent=["U"] * stochastic)


def audit_structure(
    strategy: Relabelling,
    learner: Learner = "bellman",
    *,
    step: int = 2,
    horizon: int = 4,
    stochastic: bool = True,
) -> Structure:
    """Name the collider and the open path that relabelling exposes a learner to, if any.

    Imitation fits P(A | S, G), and credits the action with luck unless the two are independent
    given S and G. A Bellman backup averages over P(S' | S, A, G), which is the true dynamics only
    if the luck is independent of G given S and A.

    Parameters
    ----------
    strategy, step, horizon, stochastic
        As for `relabelling_graph`.
    learner : {"bellman", "imitation"}
        What is fitted to the relabelled rows.
    """
    if learner not in get_args(Learner):
        raise InputError(f"Unknown learner {learner!r}. {suggest(learner, get_args(Learner))}")
    graph = relabelling_graph(strategy, step=step, horizon=horizon, stochastic=stochastic)
    state, action, luck = f"S[{step}]", f"A[{step}]", f"U[{step}]"
    x, y, given = (action, luck, GOAL) if learner == "imitation" else (luck, GOAL, action)
    needs = f"{x} ⟂ {y} | {state}, {given}"
    path = open_path(graph, x, y, [state, given]) if stochastic else None
    if path is None:
        proof = "No path is open." if stochastic else "The dynamics have no noise to select on."
        return Structure(strategy, learner, needs, None, None, proof, graph)
    opened = open_path(graph, action, luck, [state, GOAL]) or []
    [collider] = colliders(graph, opened)
    reason = f"{path_text(graph, path)} is open: {GOAL} descends from the collider {collider}" + (
        "." if path == opened else f" of {path_text(graph, opened)}."
    )
    return Structure(strategy, learner, needs, tuple(path), collider, reason, graph)


def structure_table(*, stochastic: bool = True) -> pd.DataFrame:
    """`audit_structure` for every strategy and learner.

    Parameters
    ----------
    stochastic : bool
        Whether the dynamics have noise.
    """
    import pandas as pd

    pairs = product(get_args(Relabelling), get_args(Learner))
    audits = [audit_structure(*pair, stochastic=stochastic) for pair in pairs]
    return pd.DataFrame(
        {
            "strategy": audit.strategy,
            "learner": audit.learner,
            "biased": audit.biased,
            "collider": audit.collider or "",
            "open_path": path_text(audit.graph, list(audit.path)) if audit.path else "",
        }
        for audit in audits
    )
