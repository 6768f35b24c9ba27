"""Evaluate an estimand on rows of discrete data. Each term is counted from its own columns."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.errors import InputError, brief, suggest
from causalgcrl.graph.identifying.estimand import Estimand
from causalgcrl.graph.identifying.formulas import Formula, Probability, Sum, ones_in, variables_in
from causalgcrl.graph.refuting.contraction import Table, check_size, contract, multiply

MAX_LEVELS, MAX_RESAMPLES = 1_000, 100_000
FEW_STRATA = 20
_COUNTS = re.compile(r"(?i)n|counts?|freq(uency)?|pop(ulation)?|share|prop(ortion)?|percent")


class EmptyStratumWarning(UserWarning):
    """Some probabilities are NaN, because the data hold no row that they need."""


@dataclass
class Sample:
    """The distinct rows of one source: their levels, their weights, and how often each occurs."""

    codes: dict[int, Ints]
    weights: Floats
    counts: Floats
    clusters: Ints | None = None
    """Each row's cluster, numbered from 0, if whole clusters are to be resampled."""

    def resampled(self, rng: Rng) -> Sample:
        if self.clusters is None:
            size = self.counts.sum()
            drawn = rng.multinomial(round(size), self.counts / size).astype(float)
        else:
            size = self.clusters.max() + 1
            drawn = self.counts * rng.multinomial(size, np.full(size, 1 / size))[self.clusters]
        return Sample(self.codes, self.weights, drawn)


@dataclass
class Evaluation:
    samples: dict[bool, Sample]
    lengths: dict[int, int]
    empty: dict[Probability, Table] = field(default_factory=dict)

    def formula(self, formula: Formula, over: frozenset[int] = frozenset()) -> Table:
        tables = []
        for factor, exponent in formula:
            axes, values = (
                self.formula(factor.body, factor.over)
                if isinstance(factor, Sum)
                else self.probability(factor)
            )
            if exponent < 0:
                values = np.divide(1, values, out=np.full(values.shape, np.inf), where=values > 0)
            tables.append(Table(axes, values ** abs(exponent)))
        axes, values = contract(tables, over)
        return Table(axes, np.where(np.isinf(values), np.nan, values))

    def probability(self, term: Probability) -> Table:
        given = tuple(sorted(variables_in(term.given)))
        axes = (*sorted(variables_in(term.head)), *given)
        check_size(shape := [self.lengths[axis] for axis in axes])
        mass = self._mass(term.selected, axes, ones_in(term.free))
        strata = self._mass(term.selected, given, ones_in(term.given))
        if not strata.all():
            self.empty[term] = Table(given, strata)
        return Table(axes, np.divide(mass, strata, out=np.full(shape, np.nan), where=strata > 0))

    def _mass(self, selected: bool, axes: tuple[int, ...], ones: frozenset[int]) -> Floats:
        """The weight in each cell, of the rows whose indicators `ones` are at their last level."""
        sample, shape = self.samples[selected], [self.lengths[axis] for axis in axes]
        kept = np.ones(len(sample.counts), dtype=bool)
        for node in ones:
            kept &= sample.codes[node] == self.lengths[node] - 1
        cells = np.zeros(kept.sum(), dtype=np.int64)
        for axis in axes:
            cells = cells * self.lengths[axis] + sample.codes[axis][kept]
        weights = (sample.weights * sample.counts)[kept]
        return np.bincount(cells, weights, prod(shape)).astype(float).reshape(shape)

    def answer(self, estimand: Estimand, axes: list[int]) -> Floats:
        """The flat table over `axes`. Arbitrary variables are averaged out where it is defined."""
        table = self.formula(estimand.formula)
        full = multiply([table, *(Table((axis,), np.ones(self.lengths[axis])) for axis in axes)])
        spare = sorted(estimand.arbitrary)
        values = full.along([*axes, *spare])
        weights: Floats = np.ones(1)
        if spare and all(node in self.samples[True].codes for node in spare):
            weights = self.probability(Probability(estimand.arbitrary, frozenset(), True)).values
        values = values.reshape(prod(values.shape[: len(axes)]), -1)
        weights = ~np.isnan(values) * weights.ravel()
        with np.errstate(invalid="ignore"):
            return np.asarray((np.nan_to_num(values) * weights).sum(axis=1) / weights.sum(axis=1))


def estimate(
    estimand: Estimand,
    axes: list[int],
    frames: dict[bool, pd.DataFrame | None],
    *,
    weights: str | None,
    counts: str | None,
    bootstrap: int,
    level: float,
    seed: int,
) -> pd.DataFrame:
    """See `Result.estimate`. `frames` has the selected rows under True, the rest under False."""
    if not 0 <= bootstrap <= MAX_RESAMPLES or not 0 < level < 1:
        raise InputError(f"bootstrap must be 0 to {MAX_RESAMPLES:,}, and level between 0 and 1.")
    names, needs = estimand.diagram.names, needed_columns(estimand, axes)
    if clash := {"probability", "low", "high"} & {names[axis] for axis in axes}:
        raise InputError(f"the result has a column {min(clash)!r} of its own. Rename that node.")
    headers = {
        selected: [str(label).strip() for label in getattr(frame, "columns", ())]
        for selected, frame in frames.items()
    }
    cleaned = {}
    for selected, nodes in needs.items():
        # A column that only the other table has is that table's. One that neither has is an error.
        elsewhere = set(headers[not selected]) - set(headers[selected])
        own = (None if name in elsewhere else name for name in (weights, counts))
        cleaned[selected] = _columns(frames[selected], estimand, nodes, selected, *own)
    levels = {
        node: _levels(names[node], [frame[node] for frame in cleaned.values() if node in frame])
        for node in sorted(set().union(*needs.values()))
    }
    lengths = {node: len(values) for node, values in levels.items()}
    samples = {selected: _sample(frame, levels) for selected, frame in cleaned.items()}
    evaluation = Evaluation(samples, lengths)
    point = evaluation.answer(estimand, axes)
    grid = pd.MultiIndex.from_product(
        [levels[axis] for axis in axes], names=estimand.diagram.named(axes)
    )
    result = grid.to_frame(index=False).assign(probability=point)
    if bootstrap:
        check_size([bootstrap, len(point)])
        rng = np.random.default_rng(seed)
        redrawn = ({k: s.resampled(rng) for k, s in samples.items()} for _ in range(bootstrap))
        draws = np.array([Evaluation(draw, lengths).answer(estimand, axes) for draw in redrawn])
        # A resample that empties a stratum could have given any probability.
        result["low"] = np.quantile(np.nan_to_num(draws, nan=0), (1 - level) / 2, axis=0)
        result["high"] = np.quantile(np.nan_to_num(draws, nan=1), (1 + level) / 2, axis=0)
        result.loc[np.isnan(point), ["low", "high"]] = np.nan
    missing = int(np.isnan(point).sum())
    result.attrs["empty_strata"] = empty_strata(evaluation, estimand, levels) if missing else []
    if missing:
        warnings.warn(
            f"{missing:,} of {len(point):,} probabilities are undefined:"
            f" {brief(result.attrs['empty_strata'], 3)}. Columns must be discrete: merge rare"
            " values, or ask `estimate` for a mean.",
            EmptyStratumWarning,
            stacklevel=3,
        )
    return result


def _terms(formula: Formula) -> Iterator[Probability]:
    for factor, _ in formula:
        yield from _terms(factor.body) if isinstance(factor, Sum) else [factor]


def needed_columns(estimand: Estimand, axes: list[int]) -> dict[bool, set[int]]:
    """The columns to read from each source. A variable that no term uses still needs its levels."""
    needs: dict[bool, set[int]] = {}
    for term in _terms(estimand.formula):
        needs.setdefault(term.selected, set()).update(variables_in(term.free), ones_in(term.free))
    if rest := set(axes).difference(*needs.values()) | estimand.arbitrary:
        needs.setdefault(True, set()).update(rest, estimand.diagram.indicators_of(rest))
    return needs


def _columns(
    frame: pd.DataFrame | None,
    estimand: Estimand,
    nodes: set[int],
    selected: bool,
    weights: str | None,
    counts: str | None,
) -> pd.DataFrame:
    """The nodes' columns under their numbers, beside a checked weight and count for each row."""
    diagram = estimand.diagram
    if not isinstance(frame, pd.DataFrame):
        what, how = (
            ("selected", "rows (--data)") if selected else ("population", "external (--external)")
        )
        columns = brief(diagram.named(sorted(nodes)), 8)
        raise InputError(f"the formula needs {what} data on {columns}. Pass a table as {how}.")
    source = frame.attrs.get("source", "the rows" if selected else "the external data")
    printed = [str(label).strip() for label in frame.columns]
    kept = np.ones(len(frame), dtype=bool)

    def column(name: object, numeric: bool = False, seen: Any = True) -> pd.Series:
        if (found := printed.count(str(name))) != 1:
            cure = "Keep one." if found else suggest(str(name), printed)
            raise InputError(
                f"{source}: {found or 'no'} column{'s' * bool(found)} named {name!r}. {cure}"
            )
        values = frame.iloc[:, printed.index(str(name))].reset_index(drop=True)
        values = pd.to_numeric(values, errors="coerce").astype(float) if numeric else values
        bad = kept & seen & (~np.isfinite(values) | (values < 0) if numeric else values.isna())
        if bad.any():
            wanted = "a number of 0 or more" if numeric else "a value"
            raise InputError(
                f"{source}, row {frame.index[bad.argmax()]}: {name} needs {wanted}. Fill it in:"
                " dropping such rows would be one more selection, which the graph must then show."
            )
        return values

    for name in diagram.named(diagram.selection) if selected else ():
        if str(name) in printed:
            kept &= column(name, numeric=True).to_numpy() == 1

    def indicator(node: int) -> pd.Series:
        values = column(name := diagram.names[node], numeric=True)
        if not values[kept].isin([0, 1]).all() or not values[kept].any():
            raise InputError(f"{source}: the indicator {name} must be 0 or 1, and 1 in some row.")
        return values.where(kept, 0).astype(int)

    def variable(node: int) -> pd.Series:
        """No term counts a value that is not seen, so one that is seen can stand in for it."""
        if selected and node in diagram.indicators:
            return indicator(node)
        if not selected or node not in diagram.indicator:
            return column(diagram.names[node])
        seen = kept & (indicator(diagram.indicator[node]) == 1).to_numpy()
        values = column(diagram.names[node], seen=seen)
        return values.where(seen, values[seen].iloc[0])

    table = pd.DataFrame({node: variable(node) for node in sorted(nodes)})
    if not weights and not counts:
        used = [name for name in printed if name in map(str, diagram.names)]
        refuse_unnamed_counts(source, frame.set_axis(printed, axis=1), used)
    table["weight"] = column(weights, numeric=True) if weights else 1.0
    table["count"] = column(counts, numeric=True) if counts else 1.0
    if (table["count"][kept] % 1).any():
        raise InputError(f"{source}: {counts} is not whole numbers. Pass it as weights instead.")
    if not (table["weight"] * table["count"])[kept].any():
        raise InputError(f"{source}: no row is selected and has a weight above 0.")
    return table[kept]


def refuse_unnamed_counts(source: str, table: pd.DataFrame, nodes: Sequence[str]) -> None:
    """Refuse what looks like a census whose counts were not named, lest each row count as one.

    That is a table in which no combination of discrete `nodes` occurs twice, beside a column of
    amounts. Either the combinations are all that there can be, or the column has a name for counts.
    """
    amounts = table.loc[:, ~table.columns.isin(nodes)].select_dtypes("number")
    if amounts.empty or len(table) < 2:
        return
    strata = table[list(nodes)]
    if (strata.select_dtypes("floating") % 1 > 0).any(axis=None) or strata.duplicated().any():
        return
    sizes = [size for size in strata.nunique() if size > 1]
    complete = prod(sizes) == len(table) and (len(sizes) > 1 or len(table) <= FEW_STRATA)
    for name, column in amounts.items():
        numbers_rows = (column.diff().iloc[1:] == 1).all()
        if (complete and not numbers_rows) or _COUNTS.fullmatch(name):
            raise InputError(
                f"{source}: no two rows are alike, and {name} may say how many each stands for."
                f" Name it with counts (--counts {name}) or weights, or else remove the column."
            )


def _levels(name: str, columns: list[pd.Series]) -> pd.Index:
    """The values that a variable takes in either source."""
    each = [pd.Index(list(column.unique()[: MAX_LEVELS + 1])) for column in columns]
    values = list(dict.fromkeys(value for own in each for value in own.tolist()))
    if len(values) > MAX_LEVELS:
        raise InputError(
            f"{name} must be discrete, but has over {MAX_LEVELS:,} values. Group them into a few"
            " bins, or ask `estimate` for a mean."
        )
    if len(each) > 1 and len(values) == sum(map(len, each)):
        found = " against ".join(brief(map(repr, own.tolist()), 3) for own in each)
        raise InputError(f"the two tables share no value of {name}: {found}. Code them alike.")
    mixed = len({isinstance(value, str) for value in values}) > 1
    return pd.Index(sorted(values, key=str if mixed else None))


def _sample(frame: pd.DataFrame, levels: dict[int, pd.Index]) -> Sample:
    nodes = [node for node in levels if node in frame]
    distinct = frame.groupby([*nodes, "weight"], observed=True, sort=False)["count"].sum()
    codes = {}
    for position, node in enumerate(nodes):
        code = {value: i for i, value in enumerate(levels[node].tolist())}
        own = np.array([code.get(value, 0) for value in distinct.index.levels[position].tolist()])
        codes[node] = own[distinct.index.codes[position]]
    return Sample(codes, distinct.index.get_level_values("weight").to_numpy(), distinct.to_numpy())


def empty_strata(
    evaluation: Evaluation, estimand: Estimand, levels: dict[int, pd.Index]
) -> list[str]:
    """The first hundred empty strata of each term, in words."""
    found = []
    for term, (axes, strata) in evaluation.empty.items():
        for cell in np.argwhere(strata == 0)[:100]:
            pairs = zip(axes, cell, strict=True)
            stratum = " and ".join(f"{estimand.diagram.names[a]}={levels[a][i]}" for a, i in pairs)
            found.append(f"no {'selected' if term.selected else 'external'} row has {stratum}")
    return sorted(set(found)) or ["the formula divides by a probability that is 0 in these rows"]
