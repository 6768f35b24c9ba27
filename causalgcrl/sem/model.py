"""`LinearSEM`: each node is a weighted sum of its parents, plus independent noise."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from math import isnan
from typing import Any, Self

import networkx as nx
from sympy import Expr, Float, Rational, S, Symbol, sign, sqrt

from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.names import clip, fault
from causalgcrl.graph.reading.converting import as_graph
from causalgcrl.graph.separation import Dag, Names, known_nodes, topological_order
from causalgcrl.intervals import Estimate
from causalgcrl.sem.coefficients import to_exact
from causalgcrl.sem.exact import Quantity, approximate, exact, generic
from causalgcrl.sem.moments import Equations
from causalgcrl.sem.printing import as_latex, as_text, latex_name
from causalgcrl.sem.thresholds import NORMAL, Threshold

MAX_NODES = 50_000
MAX_GIVEN = 60

_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_ROUNDING = 1e-6


class InvalidModelError(InputError):
    """No distribution has these coefficients: `node` would need the negative noise `variance`.

    Attributes
    ----------
    node : str
        The first such node.
    variance : sympy.Expr
        The variance that its noise would need.
    """

    node: str
    variance: Expr


class LinearSEM:
    """A linear structural equation model on a DAG, whose answers are exact sympy expressions.

    Parameters
    ----------
    graph : networkx.DiGraph
        An edge's `coefficient` and a node's `noise` variance are numbers, text such as "beta[2]" or
        sympy expressions. By default each edge has a symbol of its own and each noise is 1.
        Decimals are read as rationals. Anything that `as_graph` takes will do.
    standardized : bool, optional
        Whether every node has variance 1, with noise that makes up what its parents leave. By
        default, as the graph says.

    Raises
    ------
    InvalidModelError
        If a noise variance would be negative.
    """

    threshold: Threshold | None = None

    def __init__(self, graph: nx.DiGraph, standardized: bool | None = None) -> None:
        graph = as_graph(graph)
        order = topological_order(graph)
        if len(order) > MAX_NODES:
            raise InputError(f"a linear model may have {MAX_NODES:,} nodes. Lower the horizon.")
        self.graph = graph
        self.standardized = _says_standardized(graph) if standardized is None else standardized
        noise = None
        if not self.standardized:
            noise = {
                node: to_exact(graph.nodes[node].get("noise", 1), f"the noise of {node}")
                for node in order
            }
        self.equations = Equations(_coefficients(graph, order), noise)
        self._check_validity()

    def covariance(self, x: str, y: str, given: Names = ()) -> Expr:
        """The covariance of x and y, once both are regressed on `given`.

        Parameters
        ----------
        x, y : str
            Two nodes, or one node twice for its variance.
        given : str or iterable of str
            The nodes that the regression adjusts for.

        Returns
        -------
        sympy.Expr
        """
        x, y, *_ = self.nodes(x) + self.nodes(y)
        regressors = self.regressors(given, *{x, y})
        return self.evaluate(lambda moments: moments.covariance(x, y, regressors))[0]

    def slope(self, y: str, x: str, given: Names = ()) -> Expr:
        """The coefficient of x when y is regressed on x and `given`.

        Parameters
        ----------
        y, x : str
            The outcome and the action.
        given : str or iterable of str
            The nodes that the regression adjusts for.

        Returns
        -------
        sympy.Expr
        """
        regressors = self.regressors(given, x, y)
        self.require_variation(x, regressors)
        if self.closes_back_doors(y, x, regressors):
            return self.effect(y, x)
        return self.evaluate(lambda moments: moments.slope(y, x, regressors))[0]

    def effect(self, y: str, x: str, holding: Names = ()) -> Expr:
        """The slope of E[y | do(x)], with the nodes in `holding` also set from outside.

        Parameters
        ----------
        y, x : str
            The outcome and the action.
        holding : str or iterable of str
            Other nodes that are set from outside.

        Returns
        -------
        sympy.Expr
        """
        held = self.nodes(holding, x, y)
        return self.evaluate(lambda moments: moments.effect(y, x, held))[0]

    def noise(self, node: str) -> Expr:
        """The variance of a node's own noise.

        Parameters
        ----------
        node : str
            A node of the graph.

        Returns
        -------
        sympy.Expr
        """
        self.nodes((), node)
        return self.evaluate(lambda moments: moments.noise(node))[0]

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """The free coefficients and variances, in order of name."""
        values = {v for parents in self.equations.parents.values() for v in parents.values()}
        values.update((self.equations.noise or {}).values())
        return tuple(sorted(set().union(*(value.free_symbols for value in values)), key=str))

    def symbol(self, name: str | Symbol) -> Symbol:
        """The free coefficient of that name: "beta[2]" and "beta_2" are the same.

        Parameters
        ----------
        name : str or sympy.Symbol
            Its name.

        Returns
        -------
        sympy.Symbol
        """
        symbols = {symbol.name: symbol for symbol in self.symbols}
        if str(name) in symbols:
            return symbols[str(name)]
        if (spelt := str(to_exact(name, "a coefficient's name"))) in symbols:
            return symbols[spelt]
        cure = suggest(spelt, symbols) if symbols else "Write a name in place of a number."
        raise InputError(f"the model has no free coefficient {clip(name)}. {cure}")

    def subs(self, values: Mapping[Any, object]) -> LinearSEM:
        """A copy of the model with some free coefficients set.

        Parameters
        ----------
        values : mapping
            From a symbol or its name to a number or an expression.

        Returns
        -------
        LinearSEM
        """
        new = {self.symbol(k): to_exact(v, f"the value of {k}") for k, v in values.items()}
        model = copy(self)
        vars(model).pop("symbols", None)
        model.equations = self.equations.substituted(new)
        model._check_validity()
        return model

    @property
    def selection(self) -> tuple[str, ...]:
        """The nodes to add to `given` for an answer about the selected data."""
        return tuple(node for node, flag in self.graph.nodes(data="selection") if flag)

    def keep(self, rule: str) -> Self:
        """The model in which the selected rows are those that pass a threshold.

        An exact model takes its nodes to be jointly normal. A fitted one measures those rows.

        Parameters
        ----------
        rule : str
            Such as "top 25% of R[T]", "bottom half of cost" or "R[T] > 2". One that names no node
            is about the selection node. Unless the model is fitted, every node has mean 0.

        Returns
        -------
        LinearSEM
            A copy whose `selection` is one new node, named after the rule.
        """
        if self.threshold:
            raise InputError(f"the model keeps {self.threshold} already, and takes one threshold.")
        threshold = Threshold.parse(self.graph, rule, self.selection)
        self.require_variation(self.nodes([threshold.node])[0], [])
        model = copy(self)
        model.threshold, model.graph = threshold, self.graph.copy()
        nx.set_node_attributes(model.graph, dict.fromkeys(self.selection, False), "selection")
        model.graph.add_edge(threshold.node, str(threshold))
        model.graph.nodes[str(threshold)]["selection"] = True
        model._add_proxy(threshold)
        return model

    def evaluate(self, *quantities: Quantity) -> list[Expr]:
        """Each function of the moments: exact, but a decimal in a model with a threshold.

        Parameters
        ----------
        *quantities : callable
            Each takes the model's `Moments` and returns a value.
        """
        values = exact(self.equations, *quantities)
        if not self.threshold:
            return values
        return [Float(v, 15) if v.is_Rational and not v.is_Integer else v for v in values]

    def intervals(self, quantities: Mapping[str, Quantity]) -> dict[str, Estimate]:
        """Each quantity with its 95% interval, if the model was fitted to data.

        Parameters
        ----------
        quantities : mapping of str to callable
            Functions of the model's `Moments`, by name.
        """
        return {}

    def fit_summary(self) -> dict[str, Any] | None:
        """The number of rows and the fitted parameters as JSON's types, if the model has any."""
        return None

    def is_binary(self, node: str) -> bool:
        """Whether the model was fitted to data in which the node has just two values.

        Parameters
        ----------
        node : str
            A node of the graph.
        """
        return False

    def nodes(self, names: Names, *others: str) -> list[str]:
        """`names` as a list of nodes, after checking that they and `others` are distinct nodes.

        Parameters
        ----------
        names : str or iterable of str
            The nodes to return.
        *others : str
            Nodes that must not be among them.
        """
        nodes = known_nodes(self.graph, names)
        if len(known_nodes(self.graph, [*nodes, *others])) < len(nodes) + len(others):
            raise InputError(f"{brief([*others, *nodes])} must be different nodes.")
        return nodes

    def regressors(self, given: Names, *others: str) -> list[str]:
        """The nodes of `given`, less any that those before it determine.

        Parameters
        ----------
        given : str or iterable of str
            The nodes to return.
        *others : str
            Nodes that must not be among them.
        """
        nodes = self.nodes(given, *others)
        if len(nodes) > MAX_GIVEN:
            raise InputError(f"a regression may be given {MAX_GIVEN} nodes, not {len(nodes):,}.")
        if not nodes or self._noisy:
            return nodes
        variances = generic(self.equations).residual_variances(nodes)
        return [node for node, variance in zip(nodes, variances, strict=True) if variance != 0]

    def varies(self, node: str, given: Iterable[str] = ()) -> bool:
        """Whether `node` has any variance left once `given` is known.

        Parameters
        ----------
        node : str
            A node of the graph.
        given : iterable of str
            The nodes that are known.
        """
        return self._noisy or generic(self.equations).residual_variances([*given, node])[-1] != 0

    def closes_back_doors(self, y: str, x: str, given: Iterable[str]) -> bool:
        """Whether `given` meets the back-door criterion, so that the slope is the effect.

        Parameters
        ----------
        y, x : str
            The outcome and the action.
        given : sequence of str
            The other regressors.
        """
        dag, nodes = Dag.of(self.graph), set(given)
        blocked = dag.cut(out_of={x}).separated([x], [y], nodes)
        return blocked and nodes.isdisjoint(dag.descendants([x]))

    def require_variation(self, node: str, given: list[str]) -> None:
        """Raise `InputError` unless `node` varies once `given` is known.

        Parameters
        ----------
        node : str
            A node of the graph.
        given : iterable of str
            The nodes that are known.
        """
        if not self.varies(node, given):
            raise InputError(
                f"{node} does not vary given {brief(given) or 'nothing'}, so nothing has a slope "
                "on it. Give it some noise, or condition on less."
            )

    def __repr__(self) -> str:
        kind = "standardised, " * self.standardized
        return f"LinearSEM({kind}{len(self.graph):,} nodes, free: {brief(self.symbols) or 'none'})"

    def _repr_latex_(self) -> str:
        lines = []
        for node, parents in list(self.equations.parents.items())[:30]:
            terms = [
                (f"({as_latex(c)})" if c.is_Add else as_latex(c)) + rf"\,{latex_name(parent)}"
                for parent, c in parents.items()
            ]
            right = " + ".join([*terms, f"U_{{{latex_name(node)}}}"]).replace("+ -", "-")
            lines.append(f"{latex_name(node)} &= {right}")
        lines += [r"&\vdots"] * (len(self.graph) > len(lines))
        return r"$$\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}$$"

    @property
    def _noisy(self) -> bool:
        """Whether every node has noise of its own, so that no nodes determine another."""
        return self.equations.noise is not None and S.Zero not in self.equations.noise.values()

    def _add_proxy(self, threshold: Threshold) -> None:
        share = threshold.share
        if share is None:
            variance = self.covariance(threshold.node, threshold.node)
            if not variance.is_number:
                cure = "Fix them, or keep a share such as the top 25%."
                raise InputError(f"the share with {threshold} depends on free coefficients. {cure}")
            below = NORMAL.cdf(float(threshold.cut / sqrt(variance.evalf())))
            share = 1 - below if threshold.upper else below
        # Rationals keep a long model's arithmetic stable, and floats keep a formula readable.
        number = Float if self.symbols else Rational
        correlation = number(f"{threshold.correlation(share):.15f}")
        self.equations = self.equations.with_proxy(str(threshold), threshold.node, correlation)

    def _check_validity(self) -> None:
        """Refuse a negative noise variance. Floats pick the suspects, and exact values decide."""
        rough = approximate(self.equations, {})
        suspects = []
        for node in self.equations.parents:
            variance = rough.noise(node)
            if variance < _ROUNDING or (isnan(variance) and not self.symbols):
                suspects.append(node)
            if variance < -_ROUNDING:
                break
        quantities = [lambda moments, node=node: moments.noise(node) for node in suspects]
        for node, variance in zip(suspects, exact(self.equations, *quantities), strict=True):
            if variance.is_negative:
                raise self._invalid(node, variance)

    def _invalid(self, node: str, variance: Expr) -> InvalidModelError:
        if self.standardized:
            message = (
                f"no standardised model has these coefficients: {node} would need a noise "
                f"variance of {as_text(variance)}, as its parents alone give it a variance above "
                "1. Shrink the coefficients into it, or do not standardise."
            )
        else:
            message = f"the noise of {node} is {as_text(variance)}. Give a variance, 0 or more."
        written = self.graph.nodes[node].get("noise", self.graph.graph.get("standardized"))
        error = InvalidModelError(*fault(written, message).args)
        error.node, error.variance = node, variance
        return error


def _says_standardized(graph: nx.DiGraph) -> bool:
    written = graph.graph.get("standardized", False)
    if (answer := _SWITCH.get(str(written).casefold())) is None:
        raise fault(written, f"standardized must be true or false, not {clip(written)}.")
    if answer and nx.get_node_attributes(graph, "noise"):
        raise fault(written, "a standardised model sets its own noise. Remove one of the two keys.")
    return answer


def _coefficients(graph: nx.DiGraph, order: list[str]) -> dict[str, dict[str, Expr]]:
    """Each node's parents and their coefficients. An edge without one gets a new symbol."""
    written: dict[tuple[str, ...], Expr] = {
        (parent, node): to_exact(value, f"the coefficient of {parent} -> {node}")
        for parent, node, value in graph.edges(data="coefficient")
        if value is not None
    }
    for node, covariance in graph.nodes(data="covariance"):
        if covariance is not None and graph.nodes[node].get("bidirected"):
            written.update(_loadings(graph, node, covariance))
    taken = {str(symbol) for value in set(written.values()) for symbol in value.free_symbols}

    def new_symbol(*edge: str) -> Symbol:
        name = "_".join(["b", *(re.sub(r"[\W_]", "", str(node)) for node in edge)])
        while name in taken:
            name += "_"
        taken.add(name)
        return Symbol(name)

    def coefficient(*edge: str) -> Expr:
        return written[edge] if edge in written else new_symbol(*edge)

    return {n: _nonzero({p: coefficient(p, n) for p in graph.predecessors(n)}) for n in order}


def _loadings(graph: nx.DiGraph, node: str, written: object) -> dict[tuple[str, ...], Expr]:
    """The edges of the hidden cause in `X <-> Y`, which give the two this covariance."""
    covariance = to_exact(written, f"the covariance of {node}")
    if not covariance.is_number:
        cure = "For a name, add a latent node and give each of its edges a coefficient."
        raise fault(written, f"the covariance of {node} must be a number. {cure}")
    root = sqrt(abs(covariance))
    edges = graph.out_edges(node)
    return dict(zip(edges, (root, sign(covariance) * root), strict=False))


def _nonzero(coefficients: dict[str, Expr]) -> dict[str, Expr]:
    return {parent: value for parent, value in coefficients.items() if value is not S.Zero}
