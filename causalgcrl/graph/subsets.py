"""List the subsets of a set, or shrink it while it keeps a property."""

from collections.abc import Callable, Iterator, Sequence, Set
from itertools import combinations
from typing import TypeVar

T = TypeVar("T")


def subsets(items: Set[int]) -> Iterator[frozenset[int]]:
    """Every subset, the smallest first."""
    for count in range(len(items) + 1):
        yield from map(frozenset, combinations(sorted(items), count))


def shrinking(items: Sequence[T], holds: Callable[[frozenset[T]], bool]) -> Iterator[frozenset[T]]:
    """Ever smaller subsets for which `holds`, from all the items to a minimal set.

    Early items go first, and in halves, so that k items are picked from n in O(k log n) tests.
    """
    yield (kept := frozenset(items))
    chunks = [items]
    while chunks:
        chunk = chunks.pop()
        if holds(fewer := kept.difference(chunk)):
            yield (kept := fewer)
        elif len(chunk) > 1:
            chunks += [chunk[len(chunk) // 2 :], chunk[: len(chunk) // 2]]


def minimal(items: Sequence[T], holds: Callable[[frozenset[T]], bool]) -> frozenset[T]:
    return min(shrinking(items, holds), key=len)
