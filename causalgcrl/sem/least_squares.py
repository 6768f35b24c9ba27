"""Fit each node's equation by least squares, pooling those that share a coefficient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS
from sympy import Expr, Symbol

from causalgcrl.arrays import Bools, Floats
from causalgcrl.errors import InputError, brief
from causalgcrl.sem.moments import Equations

_ROUNDING = 1e-10
"""A residual this small, as a share of its node's largest value, is floating-point error."""


class Parameter(NamedTuple):
    """An estimate, and each row's share of its error. Their squares add up to its variance."""

    value: float
    influence: Floats


def linear_form(coefficient: Expr) -> tuple[float, dict[Symbol, float]]:
    """The constant and the weights of a coefficient such as 1 - 2*a."""
    if coefficient.is_Symbol:
        return 0.0, {coefficient: 1.0}
    weights = {symbol: coefficient.diff(symbol) for symbol in coefficient.free_symbols}
    if not all(weight.is_number for weight in weights.values()):
        raise InputError(f"cannot fit {coefficient}, which is not linear. Give it one name.")
    constant = coefficient.subs(dict.fromkeys(weights, 0))
    return float(constant), {symbol: float(weight) for symbol, weight in weights.items()}


def fit_equations(equations: Equations, values: pd.DataFrame) -> dict[Symbol, Parameter]:
    """Every symbol of the measured nodes' equations. Parents without a column are left out.

    Each equation has an intercept of its own. Errors are HC3 (MacKinnon and White, 1985), summed
    over the equations of a row.
    """
    assert equations.noise is not None
    fitted: dict[Symbol, Parameter] = {}
    squares: dict[Symbol, list[tuple[Floats, Bools]]] = {}
    for nodes, symbols in _groups(equations, values):
        columns = np.zeros((1 + len(symbols), len(nodes), len(values)))
        usable = [_fill(columns[:, i], equations, values, n, symbols) for i, n in enumerate(nodes)]
        parameters, residuals = _pooled(nodes, symbols, columns, np.array(usable))
        fitted.update(parameters)
        for node, residual, rows in zip(nodes, residuals, usable, strict=True):
            if (noise := equations.noise[node]).is_Symbol:
                exact = np.abs(residual).max() < _ROUNDING * np.nanmax(np.abs(values[node]))
                squares.setdefault(noise, []).append((0 * residual if exact else residual**2, rows))
    return fitted | {noise: _mean(*zip(*pairs, strict=True)) for noise, pairs in squares.items()}


def _groups(equations: Equations, values: pd.DataFrame) -> Iterator[tuple[list[str], list[Symbol]]]:
    """The sets of nodes that shared symbols tie together, each with its symbols."""
    ties = nx.Graph()
    for node in values:
        ties.add_node(node)
        for parent, coefficient in equations.parents[node].items():
            if parent in values:
                ties.add_edges_from((node, symbol) for symbol in coefficient.free_symbols)
    for group in nx.connected_components(ties):
        symbols = {member for member in group if isinstance(member, Symbol)}
        yield sorted(group - symbols, key=equations.rank.__getitem__), sorted(symbols, key=str)


def _fill(
    columns: Floats, equations: Equations, values: pd.DataFrame, node: str, symbols: list[Symbol]
) -> Bools:
    """Write the node less its fixed terms, then what each symbol multiplies, all centred.

    Returns the rows without gaps. The others are left 0, where they have no say in a regression.
    """
    columns[0] = values[node].to_numpy()
    for parent, coefficient in equations.parents[node].items():
        if parent in values:
            column = values[parent].to_numpy()
            constant, weights = linear_form(coefficient)
            columns[0] -= constant * column
            for symbol, weight in weights.items():
                columns[1 + symbols.index(symbol)] += weight * column
    usable: Bools = ~np.isnan(columns[0])
    if (count := usable.sum()) < (needed := len(equations.parents[node]) + 3):
        raise InputError(f"{node} and its parents are in {count} rows, and need {needed}.")
    columns -= columns[:, [usable.argmax()]]  # This makes a constant column exactly 0.
    columns[:, ~usable] = 0
    columns -= columns.sum(axis=1, keepdims=True) / count
    columns[:, ~usable] = 0
    return usable


def _pooled(
    nodes: list[str], symbols: list[Symbol], columns: Floats, usable: Bools
) -> tuple[dict[Symbol, Parameter], Floats]:
    """One regression on the stacked equations, and residuals scaled to their noise's variance."""
    leverage = usable / usable.sum(axis=1, keepdims=True)  # The intercepts'.
    if not symbols:
        return {}, columns[0] / np.sqrt(1 - leverage)
    design = columns[1:].reshape(len(symbols), -1)
    scales = np.sqrt(np.einsum("ij,ij->i", design, design))
    design /= np.where(scales > 0, scales, 1)[:, None]
    if np.linalg.eigvalsh(design @ design.T)[0] < _ROUNDING:
        raise InputError(
            f"cannot tell the coefficients of {brief(nodes)} apart: a parent is constant, or the"
            " other parents determine it. Remove its edge, or write a number on it."
        )
    result = OLS(columns[0].ravel(), design.T, hasconst=False).fit()
    pull = result.normalized_cov_params @ design
    leverage += np.einsum("ij,ij->j", pull, design).reshape(usable.shape)
    # A row that alone decides a coefficient has leverage 1, and no residual.
    spare = np.maximum(1 - leverage, _ROUNDING)
    residuals = result.resid.reshape(usable.shape)
    influences = np.einsum("snr,nr->sr", pull.reshape(-1, *usable.shape), residuals / spare)
    parameters = map(Parameter, result.params / scales, influences / scales[:, None])
    return dict(zip(symbols, parameters, strict=True)), residuals / np.sqrt(spare)


def _mean(squares: Sequence[Floats], usable: Sequence[Bools]) -> Parameter:
    """The mean square over the usable rows of all the nodes that share a variance."""
    totals, counts = np.sum(squares, axis=0), np.sum(usable, axis=0)
    value = float(totals.sum() / counts.sum())
    return Parameter(value, (totals - value * counts) / counts.sum())
