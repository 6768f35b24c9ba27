"""Wright's path tracing: a covariance as a sum over open paths.

A path without colliders climbs from x to one highest node and descends to y. It adds the product
of its coefficients and that node's variance [1].

Conditioning on Z makes its nodes constants, so the edges that leave them carry nothing. In the
model without those edges, Cov(x, y | Z) = Cov(x, y) - Cov(x, Z) Var(Z)⁻¹ Cov(Z, y). The first term
is the paths that Z leaves open. The second is the walks that Z opens: one path from x to a node of
Z, and another on to y, weighted by minus an entry of Var(Z)⁻¹. The halves may share nodes.

References
----------
.. [1] Wright (1934). The method of path coefficients. Annals of Mathematical Statistics 5(3).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, pairwise, product
from operator import mul
from typing import Any, Literal

from sympy import Expr

from causalgcrl.graph.separation import Names, path_text
from causalgcrl.sem.exact import generic
from causalgcrl.sem.model import LinearSEM
from causalgcrl.sem.moments import Equations, Moments, Value
from causalgcrl.sem.printing import as_text, in_full, latex_rows

_Trek = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class OpenPath:
    """An open path and what it adds to the covariance."""

    nodes: tuple[str, ...]
    kind: Literal["causal", "back door", "reverse causal", "collider"]
    text: str
    """The path with its arrows. `~` joins two given nodes that are correlated."""
    product: Expr


@dataclass(frozen=True, slots=True)
class Tracing:
    """The open paths between two nodes, shortest first.

    Parameters
    ----------
    paths : tuple of OpenPath
        Each has its `nodes`, `kind`, `text` and `product`.
    complete : bool
        Whether these are all of them, so that their products add up to the covariance.
    """

    paths: tuple[OpenPath, ...]
    complete: bool

    def __iter__(self) -> Iterator[OpenPath]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON's types."""
        paths = [{"path": p.text, "kind": p.kind, "product": in_full(p.product)} for p in self]
        return {"paths": paths, "complete": self.complete}

    def __str__(self) -> str:
        lines = [f"{path.kind:<10} {path.text}:  {as_text(path.product)}" for path in self]
        return "\n".join(lines + ["and more paths"] * (not self.complete)) or "No path is open."

    def latex(self) -> str:
        """The same as a LaTeX formula."""
        rows: list[tuple[str, Any]] = [(f"{p.text} ({p.kind})", p.product) for p in self]
        return latex_rows(rows + ["and more paths"] * (not self.complete) or ["No path is open."])

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def trace_paths(
    model: LinearSEM, x: str, y: str, given: Names = (), *, most: int = 1000
) -> Tracing:
    """Up to `most` of the open paths from x to y, whose products sum to Cov(x, y | given).

    Parameters
    ----------
    model : LinearSEM
        The linear model.
    x, y : str
        Where the paths start and end.
    given : str or iterable of str
        The nodes conditioned on.
    most : int
        How many paths to list.

    Returns
    -------
    Tracing
    """
    regressors = model.regressors(given, x, y)
    cut = model.equations.cut(regressors) if regressors else model.equations
    # A given node without noise or other parents is constant here, and opens nothing.
    variances = generic(model.equations).within(cut).residual_variances(regressors)
    sinks = [node for node, variance in zip(regressors, variances, strict=True) if variance != 0]
    found = list(islice(_walks(model.equations, cut, x, y, sinks), most + 1))
    walks = sorted(found[:most], key=lambda walk: sum(map(len, walk)))
    products = model.evaluate(*(partial(_product, cut, sinks, walk) for walk in walks))
    paths = (_path(model, walk, value) for walk, value in zip(walks, products, strict=True))
    return Tracing(tuple(paths), complete=len(found) <= most)


def _walks(
    whole: Equations, cut: Equations, x: str, y: str, sinks: list[str]
) -> Iterator[tuple[_Trek, ...]]:
    """Each path without colliders, then each pair of them that meet in given nodes."""
    yield from ((trek,) for trek in _treks(cut, x, y))
    probe = generic(whole).within(cut)
    near = [[sink for sink in sinks if cut.roots[sink] & cut.roots[end]] for end in (x, y)]
    for left, right in product(*near):
        if _precision(probe, sinks, left, right) != 0:
            for first in _treks(cut, x, left):
                yield from ((first, second) for second in _treks(cut, right, y))


def _treks(equations: Equations, x: str, y: str) -> Iterator[_Trek]:
    """The paths without colliders. Always extending the later end keeps the two sides apart."""
    waiting: list[tuple[_Trek, _Trek]] = [((x,), (y,))]
    while waiting:
        left, right = waiting.pop()
        later, other, parents = equations.step_back((left[-1], right[0]))
        if later == other:
            yield left + right[1:]
            continue
        # The earliest parent is tried first, which finds short paths early.
        for parent in sorted(parents, key=equations.rank.__getitem__, reverse=True):
            waiting.append(
                ((*left, parent), right) if later == left[-1] else (left, (parent, *right))
            )


def _precision(moments: Moments, nodes: list[str], a: str, b: str) -> Value:
    """An entry of the inverse of the covariance matrix of `nodes`."""
    diagonal = moments.one / moments.covariance(a, a, [node for node in nodes if node != a])
    if a == b:
        return diagonal
    return moments.zero - diagonal * moments.slope(a, b, [n for n in nodes if n not in (a, b)])


def _product(cut: Equations, sinks: list[str], walk: tuple[_Trek, ...], whole: Moments) -> Value:
    moments = whole.within(cut)
    factors = []
    for trek in walk:
        for edge in pairwise(trek):
            parent, child = sorted(edge, key=cut.rank.__getitem__)
            factors.append(moments.lift(cut.parents[child][parent]))
        top = min(trek, key=cut.rank.__getitem__)
        factors.append(moments.covariance(top, top))
    if len(walk) == 2:
        factors.append(moments.zero - _precision(moments, sinks, walk[0][-1], walk[1][0]))
    return reduce(mul, factors)


def _path(model: LinearSEM, walk: tuple[_Trek, ...], value: Expr) -> OpenPath:
    first, last = walk[0], walk[-1]
    if len(walk) == 1:
        top = min(first, key=model.equations.rank.__getitem__)
        kind: Any = {first[0]: "causal", first[-1]: "reverse causal"}.get(top, "back door")
        return OpenPath(first, kind, path_text(model.graph, list(first)), value)
    if first[-1] == last[0]:
        nodes = first + last[1:]
        return OpenPath(nodes, "collider", path_text(model.graph, list(nodes)), value)
    text = " ~ ".join(path_text(model.graph, list(trek)) for trek in walk)
    return OpenPath(first + last, "collider", text, value)
