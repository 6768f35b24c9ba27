"""Tables of numbers over discrete variables, and their contraction one variable at a time.

NaN stands for a probability that the data leave undefined. It counts only where its weight is
not zero. Infinity stands for a division by such a number or by zero, and always counts.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from causalgcrl.arrays import Floats
from causalgcrl.errors import InputError

MAX_CELLS = 20_000_000


class Table(NamedTuple):
    axes: tuple[int, ...]
    values: Floats

    def along(self, axes: Sequence[int]) -> Floats:
        """The values, shaped to broadcast against a table with these axes."""
        order = sorted(range(len(self.axes)), key=lambda i: axes.index(self.axes[i]))
        lengths = dict(zip(self.axes, self.values.shape, strict=True))
        return self.values.transpose(order).reshape([lengths.get(axis, 1) for axis in axes])


def check_size(lengths: Collection[int]) -> None:
    if prod(lengths) > MAX_CELLS or len(lengths) > 60:
        raise InputError(
            f"the formula needs a table over {len(lengths)} variables with more than"
            f" {MAX_CELLS:,} cells. Group continuous columns into a few bins."
        )


def multiply(tables: Collection[Table]) -> Table:
    lengths = {
        a: n for table in tables for a, n in zip(table.axes, table.values.shape, strict=True)
    }
    check_size(lengths.values())
    axes = tuple(sorted(lengths))
    result: Floats = np.ones([1] * len(axes))
    for table in tables:
        values = table.along(axes)
        with np.errstate(invalid="ignore"):
            plain = result * values
        if np.isnan(plain).any():
            plain = np.where((result == 0) | (values == 0), 0, plain)
            plain = np.where(np.isinf(result) | np.isinf(values), np.inf, plain)
        result = plain
    return Table(axes, np.asarray(result))


def contract(tables: Iterable[Table], over: Iterable[int]) -> Table:
    """The product of the tables, summed over some axes. Takes the smallest product first."""
    pool = dict(enumerate(tables))
    users: defaultdict[int, set[int]] = defaultdict(set)
    for key, table in pool.items():
        for axis in table.axes:
            users[axis].add(key)

    def cost(axis: int) -> int:
        if len(users[axis]) > 60:
            return len(users[axis])
        return len({other for key in users[axis] for other in pool[key].axes})

    left, fresh = set(over), len(pool)
    queue = sorted((cost(axis), axis) for axis in left)
    while queue:
        known, axis = heapq.heappop(queue)
        if axis not in left or known != cost(axis):
            continue
        left.remove(axis)
        keys = users.pop(axis)
        axes, values = multiply([pool.pop(key) for key in sorted(keys)])
        at = axes.index(axis)
        summed = np.where(np.isinf(values).any(axis=at), np.inf, values.sum(axis=at))
        pool[fresh] = Table(axes[:at] + axes[at + 1 :], summed)
        for other in pool[fresh].axes:
            users[other] -= keys
            users[other].add(fresh)
            if other in left:
                heapq.heappush(queue, (cost(other), other))
        fresh += 1
    return multiply(pool.values())
