"""Covariances, slopes and effects of a linear model, in any arithmetic.

A model is V = B V + U with independent noises U of variances Ω, so the covariance matrix is
(I - B)⁻¹ Ω (I - B)⁻ᵀ. The graph is acyclic, so a row of (I - B)⁻¹ costs one sweep over the edges
and nothing is inverted. The same code runs on rationals, polynomials, sympy expressions and numpy
arrays: `lift` turns each coefficient into the caller's kind of number.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from sympy import Add, Expr, S

from causalgcrl.errors import InputError
from causalgcrl.graph.separation import closure

Value = Any
"""A number of whatever kind `lift` returns."""

MAX_PAIRS = 500_000
"""How many covariances of a standardised model may be held at once."""


@dataclass(frozen=True, eq=False)
class Equations:
    """The structural equations, with every node after its parents."""

    parents: Mapping[str, Mapping[str, Expr]]
    """Each node's parents, with their coefficients."""
    noise: Mapping[str, Expr] | None
    """Each node's noise variance, or None if the noise makes every variance 1."""
    proxy: str | None = None
    """A noisy copy of its one parent. Its entry in `noise` is a share of the parent's variance."""

    @cached_property
    def rank(self) -> dict[str, int]:
        return {node: place for place, node in enumerate(self.parents)}

    @cached_property
    def roots(self) -> dict[str, int]:
        """Each node's parentless ancestors, as a bit set."""
        roots: dict[str, int] = {}
        count = 0
        for node, parents in self.parents.items():
            roots[node] = 0 if parents else 1 << count
            count += not parents
            for parent in parents:
                roots[node] |= roots[parent]
        return roots

    def ancestors(self, *nodes: str) -> list[str]:
        """`nodes` and their ancestors, with every node after its parents."""
        return sorted(closure(nodes, self.parents.__getitem__), key=self.rank.__getitem__)

    def cut(self, nodes: Collection[str]) -> "Equations":
        """The equations without the edges that leave `nodes`."""
        kept = {
            child: {parent: value for parent, value in parents.items() if parent not in nodes}
            for child, parents in self.parents.items()
        }
        return replace(self, parents=kept)

    def substituted(self, values: Mapping[Expr, Expr]) -> "Equations":
        """The equations with some symbols replaced, less the edges that become 0."""

        def replaced(old: Mapping[str, Expr]) -> dict[str, Expr]:
            return {key: value.xreplace(values) for key, value in old.items()}

        parents = {
            node: {parent: c for parent, c in replaced(old).items() if c is not S.Zero}
            for node, old in self.parents.items()
        }
        return replace(self, parents=parents, noise=self.noise and replaced(self.noise))

    def with_proxy(self, name: str, node: str, correlation: Expr) -> "Equations":
        """The equations with one more node, of the same variance as `node` and so correlated."""
        noise = self.noise and {**self.noise, name: 1 - correlation**2}
        return Equations({**self.parents, name: {node: correlation}}, noise, name)

    def step_back(self, pair: tuple[str, str]) -> tuple[str, str, list[str]]:
        """Wright's step: the pair's later node, the other, and the parents that can join them."""
        other, later = sorted(pair, key=self.rank.__getitem__)
        return later, other, [p for p in self.parents[later] if self.roots[p] & self.roots[other]]


class Moments:
    """The second moments of `equations`, computed on demand and remembered."""

    def __init__(
        self, equations: Equations, lift: Callable[[Expr], Value], whole: "Moments | None" = None
    ) -> None:
        self.equations, self.lift, self._whole = equations, cache(lift), whole
        self.zero, self.one = lift(S.Zero), lift(S.One)
        self._rows: dict[str, dict[str, Value]] = {}
        self._pairs: dict[frozenset[str], Value] = {}
        self._partial: dict[tuple[str, ...], Value] = {}
        self._cuts: dict[Equations, Moments] = {}

    def within(self, cut: Equations) -> "Moments":
        """The moments of equations that lack some of these edges but keep the same noises."""
        if cut is self.equations:
            return self
        return self._cuts.setdefault(cut, Moments(cut, self.lift, whole=self))

    def effect(self, y: str, x: str, holding: Collection[str] = ()) -> Value:
        """The slope of E[y | do(x), do(holding)] in x."""
        return self._totals(y, {x, *holding}, self.equations.rank[x]).get(x, self.zero)

    def noise(self, node: str) -> Value:
        if self._whole:
            return self._whole.noise(node)
        if self.equations.noise is not None:
            variance = self.lift(self.equations.noise[node])
            if node == self.equations.proxy:
                [parent] = self.equations.parents[node]
                return variance * self.covariance(parent, parent)
            return variance
        explained = self._sum(
            self.lift(coefficient) * self.covariance(parent, node)
            for parent, coefficient in self.equations.parents[node].items()
        )
        return self.one - explained

    def covariance(self, x: str, y: str, given: Sequence[str] = ()) -> Value:
        """The covariance of x and y, once both are regressed on `given`."""
        if given:
            if (key := (x, y, *given)) not in self._partial:
                self._partial[key] = self._sweep([*given, x], [*given, y])[-1][0][0]
            return self._partial[key]
        if frozenset((x, y)) not in self._pairs:
            standardised = self.equations.noise is None and not self._whole
            (self._standardised if standardised else self._from_noise)(x, y)
        return self._pairs[frozenset((x, y))]

    def slope(self, y: str, x: str, given: Sequence[str] = ()) -> Value:
        return self.covariance(x, y, given) / self.covariance(x, x, given)

    def residual_variances(self, nodes: Sequence[str]) -> list[Value]:
        """The variance of each node given those before it: exactly 0 if they determine it."""
        return [matrix[0][0] for matrix in self._sweep(nodes, nodes)]

    def known(self) -> Collection[Value]:
        """The covariances computed so far."""
        return [*self._pairs.values(), *(v for cut in self._cuts.values() for v in cut.known())]

    def _sweep(self, rows: Sequence[str], columns: Sequence[str]) -> list[list[list[Value]]]:
        """A block of covariances, and what is left after regressing out each leading node."""
        matrices = [[[self.covariance(a, b) for b in columns] for a in rows]]
        for _ in rows[1:]:
            (pivot, *top), *rest = matrices[-1]
            if (pivot == self.zero) is True:
                matrices.append([row[1:] for row in rest])
            else:
                weights = [b / pivot for b in top]
                matrices.append(
                    [[v - a * w for v, w in zip(row, weights, strict=True)] for a, *row in rest]
                )
        return matrices[: len(rows)]

    def _totals(self, node: str, held: Collection[str] = (), first: int = 0) -> dict[str, Value]:
        """The total effect on `node` of each ancestor from rank `first`, avoiding `held`."""
        terms, totals = {node: [self.one]}, {}
        for child in reversed(self.equations.ancestors(node)):
            if child in terms and self.equations.rank[child] >= first:
                totals[child] = total = self._sum(terms.pop(child))
                if child not in held:
                    for parent, coefficient in self.equations.parents[child].items():
                        terms.setdefault(parent, []).append(self.lift(coefficient) * total)
        return totals

    def _from_noise(self, x: str, y: str) -> None:
        """Each noise adds its variance times its total effects on x and on y."""
        for node in {x, y} - self._rows.keys():
            self._rows[node] = self._totals(node)
        on_x, on_y = self._rows[x], self._rows[y]
        self._pairs[frozenset((x, y))] = self._sum(
            self.noise(node) * total * on_y[node] for node, total in on_x.items() if node in on_y
        )

    def _standardised(self, x: str, y: str) -> None:
        """Replace the later node by its parents until the two meet, where the variance is 1."""
        waiting = [(x, y)]
        while waiting:
            later, other, parents = self.equations.step_back(waiting[-1])
            if later == other:
                self._pairs[frozenset(waiting.pop())] = self.one
            elif new := [(p, other) for p in parents if frozenset((p, other)) not in self._pairs]:
                waiting += new
            else:
                coefficients = self.equations.parents[later]
                self._pairs[frozenset(waiting.pop())] = self._sum(
                    self.lift(coefficients[p]) * self._pairs[frozenset((p, other))] for p in parents
                )
            if len(self._pairs) > MAX_PAIRS:
                raise InputError(
                    f"standardising this model takes over {MAX_PAIRS:,} covariances. "
                    "Shorten the horizon, or give noise variances instead."
                )

    def _sum(self, values: Iterable[Value]) -> Value:
        terms = list(values)
        if isinstance(self.zero, Expr):
            return Add(*terms)  # One call, where repeated + would sort the terms each time.
        return sum(terms[1:], terms[0]) if terms else self.zero
