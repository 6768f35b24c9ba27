"""Whether the units that follow a query can speak for those that do not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from causalgcrl.arrays import Bools, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS = np.linspace(0, 1, 41)
SCARCE = 0.05
"""A propensity is scarce below this share of the mean one: below 0.025 for a fair coin."""
MOST_SCARCE, LEAST_SIZE, HEAVIEST = 0.01, 30, 0.1
"""Overlap is poor past this scarce share, effective size, or share of weight on one unit."""
MOST_PANELS = 12


class Overlap(NamedTuple):
    """The fitted chances of one step, such as `quit=1`.

    Parameters
    ----------
    label : str
        The node and its value.
    scarce : float
        The share of the population whose chance is under a twentieth of the mean chance.
    following, others : ndarray
        The share of the units in each of 40 equal bins of the chance, for those with the value and
        those without.
    """

    label: str
    scarce: float
    following: Floats
    others: Floats


def binned(label: str, chance: Floats, follows: Bools, weight: Floats, scarce: float) -> Overlap:
    """The overlap of units with these chances."""
    bins = np.minimum(chance * (len(BINS) - 1), len(BINS) - 2).astype(int)
    shares = (np.bincount(bins, weight * rows, len(BINS) - 1) for rows in (follows, ~follows))
    return Overlap(label, scarce, *(share / weight.sum() for share in shares))


def scarce_share(chance: Floats, weight: Floats) -> float:
    """The weighted share of the units whose chance is scarce."""
    scarce = chance < SCARCE * np.average(chance, weights=weight)
    return float(np.average(scarce, weights=weight))


def effective_size(weight: Floats) -> float:
    """How many equally weighted units would give as precise a mean (Kish 1965)."""
    return float(weight.sum() ** 2 / (weight**2).sum())


def overlap_warnings(overlaps: Sequence[Overlap], weights: dict[str, Floats]) -> list[str]:
    """A sentence for the worst steps, and for each mean whose weight lies on few units."""
    worst = sorted(overlaps, key=lambda overlap: -overlap.scarce)[:3]
    found = [
        f"Poor overlap: {overlap.scarce:.0%} of the population has almost no chance of"
        f" {overlap.label}. For them the answer rests on the models. Nothing was trimmed."
        for overlap in worst
        if overlap.scarce > MOST_SCARCE
    ]
    for mean, weight in weights.items():
        size, heaviest = effective_size(weight), weight.max() / weight.sum()
        if size < LEAST_SIZE or heaviest > HEAVIEST:
            found.append(
                f"Poor overlap: {mean} rests on an effective {size:.0f} units, and one carries"
                f" {heaviest:.0%} of the weight. Its interval may be too narrow."
            )
    return found


def draw_overlap(overlaps: Sequence[Overlap]) -> Figure:
    """Mirrored histograms of each step's chances. Of many steps, the worst are drawn."""
    from matplotlib.figure import Figure

    worst = sorted(range(len(overlaps)), key=lambda i: -overlaps[i].scarce)[:MOST_PANELS]
    columns = min(len(worst), 3)
    rows = -(-len(worst) // columns)
    figure = Figure(figsize=(4 * columns, 2.8 * rows), layout="constrained")
    for panel, i in enumerate(sorted(worst), start=1):
        overlap, axes = overlaps[i], figure.add_subplot(rows, columns, panel)
        axes.stairs(overlap.following, BINS, fill=True, color="#0969da", label="has this value")
        axes.stairs(-overlap.others, BINS, fill=True, color="#8b949e", label="does not")
        axes.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
        axes.set(xlim=(0, 1), xlabel="fitted chance", ylabel="units")
        axes.set_title(overlap.label, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
