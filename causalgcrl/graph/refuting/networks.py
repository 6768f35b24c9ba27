"""Counterexamples as pgmpy networks and BIF files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from causalgcrl.files import PathLike, replacing
from causalgcrl.graph.diagram import Diagram, Question
from causalgcrl.graph.refuting.contraction import Table
from causalgcrl.graph.refuting.counterexamples import answers
from causalgcrl.graph.refuting.twins import Model, Twins

FILE_NAMES = ("model1.bif", "model2.bif")


@dataclass(frozen=True)
class Counterexample:
    """Two models with the same data and different answers.

    Parameters
    ----------
    diagram : Diagram
        The graph of both.
    question : Question
        The query that they differ on.
    twins : pair of dict
        Each node's conditional table in each model. A node without one is a fair coin.
    """

    diagram: Diagram
    question: Question
    twins: Twins

    @cached_property
    def networks(self) -> tuple[Any, Any]:
        """Two `DiscreteBayesianNetwork`s over all the graph's nodes."""
        return self._network(self.twins[0]), self._network(self.twins[1])

    def disagreement(self) -> tuple[str, float, float]:
        """The entry of the query on which the models differ most, and its two values."""
        one, two = (answers(model, self.question) for model in self.twins)
        cell = np.unravel_index(np.abs(one.values - two.values).argmax(), one.values.shape)
        state = dict(zip(one.axes, cell, strict=True))
        outcome, do, given = (
            ", ".join(f"{self.diagram.names[node]}={state.get(node, 0)}" for node in sorted(part))
            for part in self.question
        )
        right = ", ".join(filter(None, [do and f"do({do})", given]))
        entry = f"P({outcome} | {right})" if right else f"P({outcome})"
        return entry, float(one.values[cell]), float(two.values[cell])

    def write(self, folder: PathLike) -> list[Path]:
        """Write both networks as BIF, or neither.

        Parameters
        ----------
        folder : path
            Where `model1.bif` and `model2.bif` go.
        """
        from pgmpy.readwrite import BIFWriter

        paths = [Path(folder) / name for name in FILE_NAMES]
        with replacing(paths[0]) as first, replacing(paths[1]) as second:
            for scratch, network in zip((first, second), self.networks, strict=True):
                scratch.write_text(str(BIFWriter(network)), encoding="utf-8")
        return paths

    def _network(self, model: Model) -> Any:
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        network, named = DiscreteBayesianNetwork(), self.diagram.named
        network.add_nodes_from(self.diagram.names)
        # Edges in order, and tables without add_cpds: its checks would take quadratic time.
        edges = [(parent, node) for node in sorted(model) for parent in model[node].axes[1:]]
        network.add_edges_from(tuple(named(edge)) for edge in edges)
        for node, name in enumerate(self.diagram.names):
            axes, values = model.get(node) or Table((node,), np.full(2, 0.5))
            columns = values.reshape(len(values), -1)
            network.cpds.append(
                TabularCPD(name, len(values), columns, named(axes[1:]), values.shape[1:])
            )
        return network
