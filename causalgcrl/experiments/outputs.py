"""How every experiment summarises its runs and writes its tables and figures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from causalgcrl.files import PathLike, replacing

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""


def summarise(runs: pd.DataFrame, by: Sequence[str], value: str) -> pd.DataFrame:
    """The `mean` of a column in each group, its standard error `se`, and the `count` of runs.

    Parameters
    ----------
    runs : DataFrame
        A row for each run.
    by : sequence of str
        The columns that make a group.
    value : str
        The column to summarise.
    """
    groups = runs.groupby(list(by), sort=False, dropna=False)[value]
    return groups.agg(mean="mean", se="sem", count="count").reset_index()


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a CSV file, with five significant digits.

    Parameters
    ----------
    table : DataFrame
        Its index is left out.
    path : path-like
        The file to write.
    """
    with replacing(path) as scratch:
        table.to_csv(scratch, index=False, float_format="%.5g", lineterminator="\n")


@contextmanager
def panels(
    path: PathLike,
    rows: int = 1,
    columns: int = 1,
    *,
    title: str | None = None,
    size: tuple[float, float] = (3.0, 2.5),
    **sharing: Any,
) -> Iterator[Any]:
    """Yield a 2-D array of axes, each of `size` inches, then save them over one shared legend.

    Parameters
    ----------
    path : path-like
        The picture to write.
    rows, columns : int
        The shape of the array.
    title : str, optional
        Stands over all the panels.
    size : tuple of float
        Each panel's width and height.
    **sharing
        `sharex` and `sharey`, as in `Figure.subplots`.
    """
    width = max(size[0] * columns, 6.5)
    figure = Figure(figsize=(width, size[1] * rows + 0.8), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **sharing)
    for ax in axes.flat:
        ax.set_prop_cycle(color=PALETTE)
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_axisbelow(True)
        ax.grid(color="0.92")
    yield axes
    drawn = {
        label: handle
        for ax in axes.flat
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if drawn:
        across = min(len(drawn), int(width / 1.9))
        figure.legend(
            drawn.values(), drawn, loc="outside lower center", ncols=across, frameon=False
        )
    if title:
        figure.suptitle(title)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)
