"""`fit_sem`: a linear model whose coefficients come from data, with their errors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sympy import Expr, Float, S, Symbol

from causalgcrl.errors import InputError, brief
from causalgcrl.graph.reading.converting import as_graph
from causalgcrl.intervals import Estimate, Z
from causalgcrl.sem.columns import idle_indicators, node_values
from causalgcrl.sem.exact import Quantity, approximate
from causalgcrl.sem.least_squares import Parameter, fit_equations, linear_form
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.moments import Equations, Moments
from causalgcrl.sem.rows import KeptRows, MeasuredMoments
from causalgcrl.sem.thresholds import Threshold

_STEP = 1e-30
_BATCH = 256


def fit_sem(
    graph: nx.DiGraph | LinearSEM,
    data: Any,
    *,
    episode: str | None = None,
    time: str | None = None,
    sheet: str | None = None,
) -> FittedSEM:
    """Fit a graph's linear model to a table.

    An edge without a coefficient, or with a name for one, is fitted. Edges that share a name share
    its value, and a written number stays. Each node is regressed on its parents by least squares.
    With latent nodes, all equations are fitted together by maximum likelihood.

    Parameters
    ----------
    graph : networkx.DiGraph or LinearSEM
        The model. Anything that `as_graph` takes will do.
    data : path, pandas.DataFrame or mapping of arrays
        Independent rows with a column for each measured node, where S[1] may be called S_1, S1 or
        S.1. Or a long table, with a row for each step of each episode.
    episode, time : str, optional
        The columns that identify a long table's rows. By default those with usual names, such as
        `id` and `visit`.
    sheet : str, optional
        Which sheet of a workbook to read.

    Returns
    -------
    FittedSEM
        A `LinearSEM` in the data's own units.

    Raises
    ------
    InputError
        If the rows are selected, if gaps would bias a regression, or if latent nodes leave a
        measured node's effect undetermined.

    Examples
    --------
    >>> model = fit_sem(build_graph(["age -> dose, pain", "dose -> pain"]), "trial.csv")
    >>> model.coefficients.loc["dose -> pain", ["estimate", "low", "high"]]
    """
    free = graph if isinstance(graph, LinearSEM) else LinearSEM(as_graph(graph), standardized=False)
    if free.standardized or free.threshold:
        raise InputError(
            "fit the model as the graph gives it: not standardised, and before `keep`."
        )
    values = node_values(free.graph, data, episode, time, sheet)
    graph = free.graph.copy()
    graph.remove_nodes_from(idle_indicators(graph))
    template = _template(graph, free.equations)
    labels = _labels(graph, template)
    unidentified: set[Symbol] = set()
    if values.shape[1] == len(graph):
        parameters = fit_equations(template, values)
    else:
        from causalgcrl.sem.likelihood import fit_with_latents

        parameters, unidentified = fit_with_latents(template, values, labels)
    return FittedSEM(graph, template, parameters, values, labels, unidentified)


def _template(graph: nx.DiGraph, equations: Equations) -> Equations:
    """The equations of the graph's nodes, with a symbol for each variance that is to be fitted."""
    parents = {node: row for node, row in equations.parents.items() if node in graph}
    noise = {node: value for node, value in (equations.noise or {}).items() if node in graph}
    symbols = _coefficient_symbols(Equations(parents, noise))
    if not symbols:
        cure = "Remove the numbers from the edges to fit, or write names in their place."
        raise InputError(f"the graph has no coefficient to fit. {cure}")
    for node, marks in graph.nodes.items():
        # A latent node has no unit but the one that a number on an edge of it gives.
        loadings = (parents[child].get(node, S.Zero) for child in graph.successors(node))
        has_unit = not marks.get("latent") or any(c.is_number and c != 0 for c in loadings)
        if "noise" not in marks and has_unit and not marks.get("bidirected"):
            noise[node] = Symbol(f"noise of {node}")
        if not (noise[node].is_number or noise[node].is_Symbol) or noise[node] in symbols:
            raise InputError(
                f"cannot fit {noise[node]}, the noise of {node}. Give it its own name."
            )
    return Equations(parents, noise)


def _coefficient_symbols(equations: Equations) -> set[Symbol]:
    coefficients = {c for parents in equations.parents.values() for c in parents.values()}
    return {symbol for coefficient in coefficients for symbol in coefficient.free_symbols}


def _labels(graph: nx.DiGraph, template: Equations) -> dict[Symbol, str]:
    """What to call each symbol, in the graph's order: its name, or its edge if it was unnamed."""
    labels = {}
    for node, parents in template.parents.items():
        for parent, coefficient in parents.items():
            named = graph.edges[parent, node].get("coefficient") is not None
            for symbol in sorted(coefficient.free_symbols, key=str):
                labels[symbol] = symbol.name if named else f"{parent} -> {node}"
    return labels | {v: v.name for v in (template.noise or {}).values() if v.is_Symbol}


class FittedSEM(LinearSEM):
    """A `LinearSEM` whose answers are decimals with errors. `fit_sem` makes one.

    Effects and paths come from the fitted equations. Covariances and slopes are measured in the
    rows that hold their nodes, except for a slope that the graph makes equal to the effect. Errors
    are robust to unequal variances and to data that are not normal.

    Parameters
    ----------
    graph : networkx.DiGraph
        The model's graph, which gains each edge's `coefficient` and `error` and each node's
        `noise`. `fit_sem` passes a copy, without the indicators that cause no other node.
    template : Equations
        The equations, with a symbol for each parameter.
    parameters : mapping of sympy.Symbol to Parameter
        Each symbol's estimate, and each row's influence on it.
    values : pandas.DataFrame
        The data, with a column for each measured node.
    labels : mapping of sympy.Symbol to str
        What the tables call each symbol, with the coefficients first.
    unidentified : set of sympy.Symbol
        The symbols of latent nodes for which other values would fit as well.

    Attributes
    ----------
    coefficients : pandas.DataFrame
        Each fitted coefficient's `estimate`, standard `error`, and 95% interval from `low` to
        `high`. The error is NaN where other values for a latent node would fit as well.
    variances : pandas.DataFrame
        The same for each fitted noise variance.
    notes : list of str
        What was met in reading the table.
    """

    def __init__(
        self,
        graph: nx.DiGraph,
        template: Equations,
        parameters: Mapping[Symbol, Parameter],
        values: pd.DataFrame,
        labels: Mapping[Symbol, str],
        unidentified: set[Symbol],
    ) -> None:
        self.values, self.standardized = values, False
        self.notes: list[str] = values.attrs.pop("notes", [])
        # A variance of exactly 0 stays 0, so that a node that others determine is known as such.
        variances = parameters.keys() & (template.noise or {}).values()
        zeros = {symbol: S.Zero for symbol in variances if parameters[symbol].value == 0}
        self._template, self._parameters = template.substituted(zeros), parameters
        numbers = {symbol: Float(parameter.value) for symbol, parameter in parameters.items()}
        self.equations = self._template.substituted(numbers)
        table = pd.DataFrame(index=list(labels.values()))
        table["estimate"] = [parameters[symbol].value for symbol in labels]
        table["error"] = [self._error({symbol: 1.0}, unidentified) for symbol in labels]
        table["low"] = table["estimate"] - Z * table["error"]
        table["high"] = table["estimate"] + Z * table["error"]
        count = len(_coefficient_symbols(template))
        self.coefficients, self.variances = table.iloc[:count], table.iloc[count:]
        self.graph = graph
        self.graph.graph.pop("standardized", None)
        for node, parents in template.parents.items():
            self.graph.nodes[node].pop("missing", None)
            self.graph.nodes[node]["noise"] = float((self.equations.noise or {})[node])
            for parent, coefficient in parents.items():
                edge = self.graph.edges[parent, node]
                edge["coefficient"] = float(coefficient.xreplace(numbers))
                edge["error"] = self._error(linear_form(coefficient)[1], unidentified)

    def evaluate(self, *quantities: Quantity) -> list[Expr]:
        """Each quantity as a decimal.

        Parameters
        ----------
        *quantities : callable
            Each takes the model's `Moments` and returns a value.
        """
        moments = self._moments(dict(self._parameters), {})
        values = (quantity(moments) for quantity in quantities)
        return [Float(value) if value else S.Zero for value in values]

    def intervals(self, quantities: Mapping[str, Quantity]) -> dict[str, Estimate]:
        """Each quantity with its 95% interval, from derivatives taken by complex steps.

        Parameters
        ----------
        quantities : mapping of str to callable
            Functions of the model's `Moments`, by name.
        """
        parameters = dict(self._parameters)
        moments = self._moments(parameters, {})
        values = [quantity(moments) for quantity in quantities.values()]
        keys = list(parameters)
        influences = {name: np.zeros(len(self.values)) for name in quantities}
        for first in range(0, len(keys), _BATCH):
            batch = keys[first : first + _BATCH]
            steps = dict(zip(batch, 1j * _STEP * np.eye(len(batch)), strict=True))
            moments = self._moments(parameters, steps)
            rows = np.stack([parameters[key].influence for key in batch])
            for name, quantity in quantities.items():
                gradient = np.broadcast_to(np.imag(quantity(moments)) / _STEP, len(batch))
                influences[name] += gradient @ rows
        return {
            name: Estimate.normal(value, float(np.linalg.norm(influences[name])))
            for name, value in zip(quantities, values, strict=True)
        }

    def nodes(self, names: str | Iterable[str], *others: str) -> list[str]:
        """As for any model. A latent node is refused, since the data do not fix its scale.

        Parameters
        ----------
        names : str or iterable of str
            The nodes to return.
        *others : str
            Nodes that must not be among them.
        """
        nodes = super().nodes(names, *others)
        if hidden := [n for n in (*nodes, *others) if self.graph.nodes[n].get("latent")]:
            raise InputError(f"{brief(hidden)} is latent. Ask a fitted model about measured nodes.")
        return nodes

    def fit_summary(self) -> dict[str, Any]:
        """The number of rows and the fitted parameters, as JSON's types."""
        summary: dict[str, Any] = {"rows": len(self.values)}
        for key, table in {"coefficients": self.coefficients, "variances": self.variances}.items():
            summary[key] = table.astype(object).where(table.notna(), None).to_dict("index")
        return summary

    def is_binary(self, node: str) -> bool:
        """Whether the node has just two values in the data.

        Parameters
        ----------
        node : str
            A node of the graph.
        """
        return node in self.values and self.values[node].nunique() == 2

    def __repr__(self) -> str:
        return f"FittedSEM({len(self.graph):,} nodes, {len(self.values):,} rows)"

    def __str__(self) -> str:
        table = self.coefficients.to_string(float_format="{:.4g}".format, na_rep="-", max_rows=40)
        return (
            f"Fitted to {len(self.values):,} rows, in their own units, with 95% intervals:\n{table}"
        )

    def _error(self, weights: Mapping[Symbol, float], unidentified: set[Symbol]) -> float:
        if not unidentified.isdisjoint(weights):
            return np.nan
        influence = sum(w * self._parameters[symbol].influence for symbol, w in weights.items())
        return float(np.linalg.norm(influence))

    def _moments(self, parameters: dict[Any, Parameter], steps: Mapping[object, Any]) -> Moments:
        """The moments in floats, with `steps` added. Measured covariances join `parameters`."""

        def value(key: Any) -> Any:
            if key not in parameters:
                parameters[key] = self._measure(*key)
            return parameters[key].value + steps.get(key, 0)

        moments = approximate(self._template, {key: value(key) for key in parameters})
        return MeasuredMoments(moments, value)

    def _measure(self, seen: str, x: str, y: str, *given: str) -> Parameter:
        rest = [node for node in given if node != self.equations.proxy]
        rows = self._kept if len(rest) < len(given) else KeptRows(self.values)
        return rows.covariance(x, y, rest, seen)

    def _add_proxy(self, threshold: Threshold) -> None:
        """The proxy's correlation serves only the paths, which need a model of the threshold."""
        self._kept = KeptRows(self.values, threshold)
        share, binary = self._kept.passed.mean(), self.is_binary(threshold.node)
        proxy = str(threshold), threshold.node, Float(threshold.correlation(share, binary=binary))
        self._template = self._template.with_proxy(*proxy)
        self.equations = self.equations.with_proxy(*proxy)
