"""The one encoder: a log's columns as finite, comparable numbers."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from causalgcrl.arrays import Floats, Ints, Rng

LINEAR = 4.0
"""Beyond this many robust standard deviations, a value grows only as its logarithm."""
MAX_LEVELS = 24


class Encoder:
    """Turns columns into numbers. No column is dropped, and no value for being rare.

    A number is centred on its median and scaled by its 10 to 90% range, so that units do not
    matter and an absurd value moves nothing else. A label becomes indicators. Whatever is missing
    or new becomes 0. Outputs are ordered by name, so the columns' order does not matter either.

    Parameters
    ----------
    values : ndarray of shape (rows, columns)
        The values to learn the scales from, with labels as codes.
    names : sequence of str
        The columns' names.
    labelled : collection of str
        The names of those that hold labels.
    most : int
        A column with more labels than this is projected at random onto this many numbers.
    only : collection of str, optional
        The columns to encode; by default all.

    Attributes
    ----------
    columns : ndarray
        For each output, the index of the column that it comes from.
    """

    def __init__(
        self,
        values: Floats,
        names: Sequence[str],
        labelled: Collection[str] = (),
        most: int = MAX_LEVELS,
        only: Collection[str] | None = None,
    ) -> None:
        used = (j for j, name in enumerate(names) if only is None or name in only)
        order = sorted(used, key=names.__getitem__)
        self.numeric = np.array([j for j in order if names[j] not in labelled], dtype=int)
        scales = [_location_and_scale(values[:, j]) for j in self.numeric]
        self.center, self.scale = np.reshape(scales, (-1, 2)).T
        self.labelled = [j for j in order if names[j] in labelled]
        self.embeddings = [_embedding(values[:, j], most) for j in self.labelled]
        widths = [embedding.shape[1] for embedding in self.embeddings]
        self.columns = np.append(self.numeric, np.repeat(self.labelled, widths)).astype(int)

    @property
    def width(self) -> int:
        """The number of outputs."""
        return len(self.columns)

    def __call__(self, values: Floats) -> Floats:
        """Encode an array whose last axis holds the columns."""
        scores = (values[..., self.numeric] - self.center) / self.scale
        if (far := ~(np.abs(scores) <= LINEAR)).any():
            beyond = np.nan_to_num(scores[far], posinf=0, neginf=0)
            excess = np.maximum(np.abs(beyond) - LINEAR, 0)
            scores[far] = np.sign(beyond) * (LINEAR + np.log1p(excess))
        blocks = [scores]
        for j, embedding in zip(self.labelled, self.embeddings, strict=True):
            codes = np.fmin(values[..., j], len(embedding) - 1).astype(int)
            blocks.append(embedding[codes])
        return np.concatenate(blocks, axis=-1, dtype=np.float32)


def carried(values: Floats, episode: Ints) -> Floats:
    """Fill each gap with the episode's last known value. No later row is ever looked at."""
    known = np.isfinite(values)
    if known.all():
        return values
    return np.asarray(pd.DataFrame(np.where(known, values, np.nan)).groupby(episode).ffill())


def borrow(values: Floats, rng: Rng) -> None:
    """Fill each NaN, in place, with its column's value in another row, or with 0 if it has none."""
    for column in values.T:
        gaps = np.isnan(column)
        column[gaps] = 0 if gaps.all() else rng.choice(column[~gaps], gaps.sum())


def _location_and_scale(column: Floats) -> tuple[float, float]:
    """The median, and the standard deviation that a normal with the same 10 to 90% range has."""
    known = column[np.isfinite(column)].astype(float)
    if not len(known) or np.ptp(known) <= 1e-12 * np.abs(known).max():
        return 0.0, np.inf
    low, middle, high = np.quantile(known, [0.1, 0.5, 0.9])
    # A column that is nearly always the same is scaled by its usual departure from that.
    return middle, (high - low) / 2.563 or float(np.median(np.abs(known - middle)[known != middle]))


def _embedding(codes: Floats, most: int) -> Floats:
    """A row of numbers for each code, commonest label first, and a last row for the unknown."""
    counts = np.bincount(codes[np.isfinite(codes)].astype(int))
    seen = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    table = np.zeros((len(counts) + 1, min(len(seen), most)), dtype=np.float32)
    if len(seen) <= most:
        table[seen] = np.eye(len(seen))
    else:
        table[seen] = np.random.default_rng(0).choice([-1, 1], (len(seen), most)) / np.sqrt(most)
    return table
