"""Covariances as the rows of a table have them.

A fitted model's effects come from its equations, but its slopes are measured. Those that the
equations imply would be wrong wherever the graph leaves out an edge between two covariates, and
past a threshold wherever the data are not normal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import ge, gt, le, lt
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.errors import InputError
from causalgcrl.sem.least_squares import Parameter
from causalgcrl.sem.moments import Equations, Moments, Value
from causalgcrl.sem.thresholds import Threshold

_COMPARISONS = {">": gt, ">=": ge, "<": lt, "<=": le}
_WINDOW = 0.25
"""How many rows to each side count as being at the cut, as a share of the smaller side."""


class KeptRows:
    """The rows that pass a threshold, or all of them. Ties at a quantile are all kept."""

    def __init__(self, values: pd.DataFrame, threshold: Threshold | None = None) -> None:
        self.values, self.threshold = values, threshold
        self.passed = np.ones(len(values), dtype=bool)
        self._at_cut = None
        if threshold is None:
            return
        column = values[threshold.node].to_numpy()
        if np.isnan(column).any():
            raise InputError(f"{threshold.node} has gaps, so no threshold on it can be applied.")
        cut: Any = threshold.cut
        if threshold.share is not None:
            cut = np.quantile(column, 1 - threshold.share if threshold.upper else threshold.share)
        self.passed = np.asarray(_COMPARISONS[threshold.sign](column, cut))
        if threshold.share is not None and (column == cut).sum() <= 1:
            below = int((column < cut).sum())
            reach = 1 + int(_WINDOW * min(below, len(column) - below))
            self._at_cut = np.argsort(column)[max(below - reach, 0) : below + reach]

    def covariance(self, x: str, y: str, given: Sequence[str], seen: str) -> Parameter:
        """The covariance of x and y once both are regressed on `given`.

        It is over the rows that hold all of these, and the node `seen`.
        """
        columns = self.values[[x, y, *given]].to_numpy(copy=True)
        columns[self.values[seen].isna()] = np.nan
        used = self.passed & ~np.isnan(columns).any(axis=1)
        freedom = used.sum() - len(given) - 1
        if freedom < 3 or not np.ptp(columns[used, 0]):
            where = f" with {self.threshold}" if self.threshold else ""
            raise InputError(
                f"{x} varies too little in the {used.sum():,} rows{where} for a slope."
            )
        columns -= columns[used].mean(axis=0)
        spreads = columns[used].std(axis=0)
        columns /= np.where(spreads > 0, spreads, 1)
        ends, design = columns[:, :2], columns[:, 2:]
        weights = np.linalg.lstsq(design[used], ends[used])[0]
        products = (ends - design @ weights).prod(axis=1) * spreads[0] * spreads[1]
        total = products[used].sum()
        deviations = np.nan_to_num(products - total / used.sum())
        # As in HC3, a row counts for more the further it pulls a regression on x towards itself.
        regressors = np.delete(columns[used], 1, axis=1)
        leverage = 1 / used.sum() + np.einsum("ij,ji->i", regressors, np.linalg.pinv(regressors))
        influence = np.zeros(len(used))
        influence[used] = deviations[used] / np.maximum(1 - leverage, 1 / used.sum())
        if self._at_cut is not None:
            # The cut is a sample quantile, and its own error moves rows near it in or out.
            influence -= (self.passed - self.passed.mean()) * deviations[self._at_cut].mean()
        return Parameter(float(total / freedom), influence / freedom)


class MeasuredMoments(Moments):
    """A model's effects, noises and paths, with the covariances that `measured` returns.

    It is given the node that must be seen, the two nodes, and then those to regress them on.
    """

    def __init__(self, model: Moments, measured: Callable[[tuple[str, ...]], Value]) -> None:
        super().__init__(model.equations, model.lift, whole=model)
        self._model, self._measured = model, measured

    def covariance(self, x: str, y: str, given: Sequence[str] = ()) -> Value:
        return self._measured((y, x, y, *given))

    def slope(self, y: str, x: str, given: Sequence[str] = ()) -> Value:
        """The variance of x is taken over the same rows as its covariance with y."""
        return self.covariance(x, y, given) / self._measured((y, x, x, *given))

    def within(self, cut: Equations) -> Moments:
        return self._model.within(cut)
