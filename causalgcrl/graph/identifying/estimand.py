"""A formula over the available data, tidied for people, as text and as LaTeX."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from causalgcrl.graph.diagram import Diagram, Nodes
from causalgcrl.graph.identifying.formulas import (
    Factor,
    Formula,
    Probability,
    Sum,
    as_ones,
    free_in,
    ones_in,
    power,
    probability,
    product,
    reading_order,
    total,
    variables_in,
)
from causalgcrl.graph.names import spell, variable_and_step

_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}


class _Style(NamedTuple):
    bar: str
    sum: str
    fraction: str
    group: str


_TEXT = _Style("|", "Σ_{{{}}} {}", "{} / {}", "[{}]")
_LATEX = _Style(r"\mid", r"\sum_{{{}}} {}", r"\frac{{{}}}{{{}}}", r"\left[{}\right]")


@dataclass(frozen=True, repr=False)
class Estimand:
    """A formula over the data, which prints as text and, in a notebook, as mathematics.

    A term that names the selection node comes from the selected rows. A term such as
    P(Y | R=1) comes from the rows in which the indicator R is 1.

    Parameters
    ----------
    formula : frozenset
        Its factors, each with its power.
    diagram : Diagram
        The graph whose nodes the factors name by number.
    variables : frozenset of int
        The query's nodes.
    """

    formula: Formula
    diagram: Diagram
    variables: Nodes

    @property
    def arbitrary(self) -> Nodes:
        """Variables that the formula needs, though each of their values gives the same answer."""
        return variables_in(free_in(self.formula)) - self.variables

    def __str__(self) -> str:
        spare = spell(self.diagram.named(sorted(self.arbitrary)))
        return self._whole(_TEXT) + f", at any value of {spare}" * bool(spare)

    def __repr__(self) -> str:
        return f"<Estimand {self}>"

    def latex(self) -> str:
        """The formula in LaTeX, without dollar signs."""
        return self._whole(_LATEX)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"

    def _whole(self, style: _Style) -> str:
        return self._formula(self.formula, Counter(self.variables | self.arbitrary), style)

    def _formula(self, formula: Formula, uses: Counter[int], style: _Style) -> str:
        """`uses` counts the bindings of each variable: an inner one is told apart by primes."""
        ordered = sorted(formula, key=lambda item: reading_order(item[0]))
        above = [factor for factor, exponent in ordered for _ in range(exponent)]
        below = [factor for factor, exponent in ordered for _ in range(-exponent)]
        top, bottom = (self._product(factors, uses, style) for factors in (above, below))
        if below and style is _TEXT:
            top = style.group.format(top) if above and isinstance(above[-1], Sum) else top
            plain = len(below) == 1 and isinstance(below[0], Probability)
            bottom = bottom if plain else style.group.format(bottom)
        return style.fraction.format(top, bottom) if below else top

    def _product(self, factors: list[Factor], uses: Counter[int], style: _Style) -> str:
        """A sum reaches to the end of its product, so all but the last are put in brackets."""
        texts = []
        for position, factor in enumerate(factors, start=1):
            if isinstance(factor, Sum):
                inner = uses + Counter(factor.over)
                over = self._names(factor.over, inner, style)
                text = style.sum.format(over, self._formula(factor.body, inner, style))
                texts.append(text if position == len(factors) else style.group.format(text))
            else:
                texts.append(self._probability(factor, uses, style))
        return " ".join(texts) or "1"

    def _probability(self, factor: Probability, uses: Counter[int], style: _Style) -> str:
        selection = sorted(self.diagram.selection) if factor.selected else []
        conditions = [self._names(factor.given, uses, style)] * bool(factor.given)
        conditions += [f"{self._name(node, 0, style)}=1" for node in selection]
        head = self._names(factor.head, uses, style)
        return f"P({head} {style.bar} {', '.join(conditions)})" if conditions else f"P({head})"

    def _names(self, nodes: Nodes, uses: Counter[int], style: _Style) -> str:
        names = [self._name(node, uses[node] - 1, style) for node in sorted(variables_in(nodes))]
        names += [f"{self._name(node, 0, style)}=1" for node in sorted(ones_in(nodes))]
        return ", ".join(names)

    def _name(self, node: int, primes: int, style: _Style) -> str:
        if style is _TEXT:
            return spell([self.diagram.names[node]]) + "'" * primes
        variable, step = variable_and_step(self.diagram.names[node])
        if not (len(variable) == 1 and variable.isascii() and variable.isalpha()):
            escaped = re.sub(
                r"[\\^~#$%&_{}]", lambda m: _LATEX_ESCAPES.get(m[0], "\\" + m[0]), variable
            )
            variable = rf"\text{{{escaped}}}"
        return variable + "'" * primes + ("" if step is None else f"_{{{step}}}")


def tidy(formula: Formula, diagram: Diagram) -> Formula:
    """Merge terms by the chain rule, and drop the conditions that the graph makes idle."""
    parts = []
    for factor, exponent in _chained(formula):
        if isinstance(factor, Sum):
            part = total(factor.over, tidy(factor.body, diagram))
        else:
            part = _without_idle_conditions(factor, diagram)
        parts.append(power(part, exponent))
    return product(parts)


def _without_idle_conditions(term: Probability, diagram: Diagram) -> Formula:
    """An idle indicator stays if one of the term's variables is not seen without it."""
    head, given = (variables_in(side) | ones_in(side) for side in (term.head, term.given))
    held = given | diagram.selection if term.selected else given
    target = diagram.target(head, held, diagram.ancestors(head | held))
    needed = given & (target.given | target.inputs)
    ones = needed | diagram.indicators_of(head | needed)
    return probability(term.head, term.given & (needed | as_ones(ones)), selected=term.selected)


def _chained(formula: Formula) -> Formula:
    """Write each conditional as a ratio of margins, cancel, and pair the rest up again."""
    others, margins = list[Formula](), Counter[tuple[bool, Nodes]]()
    for factor, exponent in formula:
        if isinstance(factor, Sum):
            others.append(frozenset({(factor, exponent)}))
        else:
            margins[factor.selected, factor.free] += exponent
            margins[factor.selected, factor.given] -= exponent
    order = sorted(margins, key=lambda key: (-len(key[1]), key[0], sorted(key[1])))
    for selected, nodes in order:
        while nodes and (count := margins[selected, nodes]):
            sign = 1 if count > 0 else -1
            inside = (
                k for s, k in order if s == selected and k < nodes and margins[s, k] * sign < 0
            )
            given = next(inside, frozenset())
            margins[selected, nodes] -= sign
            margins[selected, given] += sign
            others.append(power(probability(nodes - given, given, selected=selected), sign))
    return product(others)
