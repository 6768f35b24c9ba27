"""Simulated logs as tables, and their graphs as files, for the other commands to read."""

from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd
from ruamel.yaml import YAML

from causalgcrl.envs.rollouts import rollout
from causalgcrl.envs.simulator import Simulator
from causalgcrl.errors import InputError, suggest
from causalgcrl.files import PathLike, replacing

SIMULATORS = {"cg1": "CG1", "ig1": "IG1", "tumor": "Tumor", "icu": "ICU"}
MAX_VALUES = 100_000_000
"""The most cells in one table."""


def make_simulator(name: str, **settings: Any) -> Simulator[Any]:
    """Build a simulator by name.

    Parameters
    ----------
    name : {"cg1", "ig1", "tumor", "icu"}
        Which one.
    **settings
        Its own keywords.
    """
    if name not in SIMULATORS:
        raise InputError(f"Unknown simulator {name!r}. {suggest(name, SIMULATORS)}")
    kind = getattr(import_module("causalgcrl.envs"), SIMULATORS[name])
    for setting in settings.keys() - signature(kind).parameters.keys():
        raise InputError(f"{name} has no {setting} to set. Leave it out.")
    simulator: Simulator[Any] = kind(**settings)
    return simulator


def simulate(
    env: Simulator[Any], episodes: int = 1000, *, successful_only: bool = False, seed: int = 0
) -> pd.DataFrame:
    """A log of the behaviour policy, with columns named for their roles.

    An episode's last row holds only its final state.

    Parameters
    ----------
    env : Simulator
        What to simulate.
    episodes : int
        How many to run.
    successful_only : bool
        Whether to keep only those that succeeded, numbered afresh.
    seed : int
        Fixes the log.
    """
    width = len(env.state_names) + len(env.action_names) + len(env.goal_names) + 4
    most = MAX_VALUES // (width * (env.horizon + 1))
    if not 1 <= episodes <= most:
        raise InputError(f"Cannot simulate {episodes:,} episodes. Ask for 1 to {most:,} a file.")
    batch = rollout(env, episodes, seed=seed)
    log = batch.log()
    if successful_only:
        if not (kept := env.succeeded(batch.rewards)).any():
            raise InputError(
                f"None of {episodes:,} episodes succeeded. Simulate more, or lower the threshold."
            )
        log = log.select(kept)
    columns: dict[str, Any] = {"episode": log.episode, "step": log.step}
    roles = {"state": (log.state_names, log.states), "action": (log.action_names, log.actions)}
    if log.goal_names != log.state_names:
        roles["goal"] = log.goal_names, log.achieved
    for role, (names, values) in roles.items():
        kind = "Int64" if role == "action" and env.n_actions else float
        for name, column in zip(names, values.T, strict=True):
            columns[f"{role}.{name}"] = pd.Series(column, dtype=kind)
    columns["reward"] = log.rewards
    if log.propensity is not None:
        columns["propensity"] = log.propensity
    return pd.DataFrame(columns)


def write_log(table: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or Parquet, as the file's name says.

    Parameters
    ----------
    table : DataFrame
        The log.
    path : path-like
        Ends in .csv, .tsv or .parquet.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"{path}: end the name with .csv, .tsv or .parquet.")
    with replacing(path) as scratch:
        if suffix == ".parquet":
            table.to_parquet(scratch, index=False)
        else:
            table.to_csv(scratch, sep="," if suffix == ".csv" else "\t", index=False)


def write_graph(graph: "nx.DiGraph[str]", path: PathLike) -> None:
    """Write a simulator's graph as YAML, with every step spelled out.

    Parameters
    ----------
    graph : networkx.DiGraph
        The graph.
    path : path-like
        The file to write.
    """
    edges = [f"{', '.join(graph.pred[node])} -> {node}" for node in graph if graph.pred[node]]
    flagged = {
        flag: [node for node, marked in graph.nodes(data=flag) if marked]
        for flag in ("latent", "selection")
    }
    document = {"roles": graph.graph.get("roles"), "edges": edges, **flagged}
    yaml = YAML()
    yaml.width = 10_000
    with replacing(path) as scratch:
        yaml.dump({key: value for key, value in document.items() if value}, scratch)
