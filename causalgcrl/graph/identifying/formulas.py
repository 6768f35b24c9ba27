"""Formulas over the data: products of powers of probabilities and sums, kept simplified."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from causalgcrl.graph.diagram import NONE, Nodes

# A sum over more variables than this is left flat: tidying it would take quadratic time.
_MOST_TIDIED = 40


class Probability(NamedTuple):
    """P(head | given), in the selected rows or else in the external data.

    A negative number `~node` on either side is the event that this indicator is 1.
    """

    head: Nodes
    given: Nodes
    selected: bool

    @property
    def free(self) -> Nodes:
        return self.head | self.given


class Sum(NamedTuple):
    over: Nodes
    body: Formula
    free: Nodes


Factor = Probability | Sum
Formula = frozenset[tuple[Factor, int]]
ONE: Formula = frozenset()


def probability(head: Nodes, given: Nodes, *, selected: bool) -> Formula:
    return frozenset({(Probability(head, given, selected), 1)}) if head else ONE


def as_ones(indicators: Nodes) -> Nodes:
    """The events that these indicators are 1."""
    return frozenset([~node for node in indicators])


def ones_in(nodes: Nodes) -> Nodes:
    """The indicators that one side of a term holds at 1."""
    return frozenset([~node for node in nodes if node < 0])


def variables_in(nodes: Nodes) -> Nodes:
    """The variables on one side of a term."""
    return frozenset([node for node in nodes if node >= 0])


def at_one(indicators: Nodes, formula: Formula) -> Formula:
    """The formula where these indicators are 1."""
    parts = []
    for factor, exponent in formula:
        if isinstance(factor, Sum):
            fixed = indicators & factor.free
            body = at_one(fixed, factor.body) if fixed else factor.body
            part: Factor = Sum(factor.over, body, free_in(body) - factor.over)
        else:
            head, given = ((side - indicators) | as_ones(side & indicators) for side in factor[:2])
            part = Probability(head, given, factor.selected)
        parts.append(frozenset({(part, exponent)}))
    return product(parts)


def terms_of(formula: Formula) -> Iterator[Probability]:
    for factor, _ in formula:
        yield from terms_of(factor.body) if isinstance(factor, Sum) else [factor]


def free_in(formula: Formula) -> Nodes:
    return NONE.union(*(factor.free for factor, _ in formula))


def size(formula: Formula) -> int:
    """How many names it takes to write the formula."""
    return sum(
        len(factor.over) + size(factor.body) if isinstance(factor, Sum) else len(factor.free) + 1
        for factor, _ in formula
    )


def product(formulas: Iterable[Formula]) -> Formula:
    powers: Counter[Factor] = Counter()
    for formula in formulas:
        for factor, exponent in formula:
            powers[factor] += exponent
    return frozenset(item for item in powers.items() if item[1])


def power(formula: Formula, exponent: int) -> Formula:
    return frozenset((factor, own * exponent) for factor, own in formula)


def ratio(numerator: Formula, denominator: Formula) -> Formula:
    return product([numerator, power(denominator, -1)])


def mentioning(nodes: Nodes, formula: Formula) -> Formula:
    return frozenset(item for item in formula if not nodes.isdisjoint(item[0].free))


def normalized(head: Nodes, formula: Formula) -> Formula:
    """The distribution of `head` that is proportional to the formula."""
    part = mentioning(head, formula)
    if (only := _only_probability(part)) and head <= only.head:
        return probability(head, only.free - head, selected=only.selected)
    return ratio(part, total(head, part))


def total(over: Nodes, formula: Formula) -> Formula:
    """The sum of the formula over the values of some variables."""
    if len(over) > _MOST_TIDIED:
        part = mentioning(over, formula)
        return product([formula - part, _flat_sum(over, part)])
    for node in sorted(over, reverse=True):
        part = mentioning(frozenset({node}), formula)
        formula = product([formula - part, _sum_one(node, part)])
    return formula


def _sum_one(node: int, body: Formula) -> Formula:
    """Merge the inner sums whose variables clash with nothing, then try to sum the node to 1."""
    this, inner = frozenset({node}), NONE
    for item in sorted(body, key=lambda item: reading_order(item[0])):
        factor, exponent = item
        clashes = inner | this | free_in(body)
        if isinstance(factor, Sum) and exponent == 1 and factor.over.isdisjoint(clashes):
            inner, body = inner | factor.over, product([body - {item}, factor.body])
    part = mentioning(this, body)
    if (only := _only_probability(part)) and node in only.head:
        rest = probability(only.head - this, only.given, selected=only.selected)
        return total(inner, product([body - part, rest]))
    return _flat_sum(inner | this, body)


def _flat_sum(over: Nodes, body: Formula) -> Formula:
    if (only := _only_probability(body)) and over <= only.head:
        return probability(only.head - over, only.given, selected=only.selected)
    return frozenset({(Sum(over, body, free_in(body) - over), 1)})


def _only_probability(formula: Formula) -> Probability | None:
    if len(formula) != 1:
        return None
    [(factor, exponent)] = formula
    return factor if isinstance(factor, Probability) and exponent == 1 else None


def reading_order(factor: Factor) -> tuple[bool, list[int], list[int], int]:
    """A sort key that puts effects before their causes, and sums last."""
    if isinstance(factor, Sum):
        return True, sorted(factor.over), sorted(factor.free), hash(factor)
    return False, [-max(factor.head), *sorted(factor.head)], sorted(factor.given), factor.selected
