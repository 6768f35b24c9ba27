"""Selection by a threshold, such as keeping the top quarter of returns.

Keep the share q of rows in which a standardised normal node G is highest. With z = Φ⁻¹(1 - q) and
λ = φ(z) / q, its variance falls by r² = λ(λ - z). By the Pearson-Aitken formula [1], the
covariance of any X and Y falls by r² Cov(X, G) Cov(G, Y). Regressing on a noisy copy of G, whose
correlation with it is r, does just the same. So a threshold is one more given node.

References
----------
.. [1] Aitken (1935). Note on selection from a multivariate normal population. Proceedings of the
   Edinburgh Mathematical Society 4(2).
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from statistics import NormalDist

import networkx as nx

from causalgcrl.errors import InputError
from causalgcrl.graph.names import Text, clip, fault, place_of
from causalgcrl.graph.queries import parse_query

NORMAL = NormalDist()
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_FRACTIONS = {"half": 1 / 2, "third": 1 / 3, "quarter": 1 / 4, "fifth": 1 / 5, "tenth": 1 / 10}
_SHARE = re.compile(
    rf"(?:the )?(?P<side>top|bottom) (?P<size>{_NUMBER}|{'|'.join(_FRACTIONS)}) ?(?P<percent>%)?"
    r"(?: of (?P<node>.+))?",
    re.IGNORECASE,
)
_CUT = re.compile(
    rf"(?P<node>.*?) ?(?P<side>[<>]=?|[≤≥]|\babove|\bbelow) ?(?P<cut>{_NUMBER})", re.IGNORECASE
)
_SIGNS = {"above": ">", "below": "<", "≥": ">=", "≤": "<="}
_EXAMPLES = 'Write it as "top 25% of R[T]" or "R[T] > 2".'
_RAREST = 1e-9


@dataclass(frozen=True, slots=True)
class Threshold:
    """Which rows are kept: a `share` at one end of a node's values, or those past a `cut`."""

    node: str
    sign: str
    """One of >, >=, < and <=."""
    share: float | None = None
    cut: float | None = None

    @classmethod
    def parse(cls, graph: nx.DiGraph, written: str, selection: tuple[str, ...]) -> Threshold:
        """Read a rule. One that names no node is about the graph's selection node."""
        text = " ".join(str(written).replace("−", "-").split())
        if not (match := _SHARE.fullmatch(text) or _CUT.fullmatch(text)):
            raise fault(written, f"cannot read the threshold {clip(written)}. {_EXAMPLES}")
        if len(selection) > 1:
            raise fault(written, "a threshold cannot stand for several selection nodes. Keep one.")
        if not (match["node"] or selection):
            raise fault(written, f"{clip(written)} names no node. {_EXAMPLES}")
        nodes = selection
        if match["node"]:
            nodes = parse_query(graph, Text.at(f"P({match['node']})", place_of(written))).variables
        if len(nodes) > 1:
            raise fault(written, f"{clip(written)} names several nodes. {_EXAMPLES}")
        side = match["side"].lower()
        if match.re is _CUT:
            return cls(nodes[0], _SIGNS.get(side, side), cut=float(match["cut"]))
        size = _FRACTIONS.get(match["size"].lower()) or float(match["size"])
        share = size / 100 if match["percent"] else size
        if not 0 < share < 1:
            raise fault(written, f"the share must lie between 0% and 100%. {_EXAMPLES}")
        return cls(nodes[0], ">=" if side == "top" else "<=", share=share)

    @property
    def upper(self) -> bool:
        return self.sign.startswith(">")

    def __str__(self) -> str:
        if self.share is None:
            return f"{self.node} {self.sign} {self.cut:g}"
        return f"{'top' if self.upper else 'bottom'} {100 * self.share:g}% of {self.node}"

    def correlation(self, share: float, *, binary: bool = False) -> float:
        """The r of the node's noisy copy, when this `share` of the rows is kept.

        A `binary` node only records whether an unseen normal one passed. Its correlation with that
        one is φ(z) / √(q(1 - q)), which r makes up for, and so r may exceed 1.
        """
        if not _RAREST < share < 1 - _RAREST:
            raise InputError(f"{self} holds in {'no' if share < 0.5 else 'every'} row. Move it.")
        z = NORMAL.inv_cdf(1 - share)
        density = NORMAL.pdf(z)
        mills = density / share
        squared = mills * (mills - z)
        if binary:
            squared *= share * (1 - share) / density**2
        return float(squared**0.5)
