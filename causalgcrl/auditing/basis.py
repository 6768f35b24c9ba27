"""Nonlinear features of wide inputs, chosen by what the columns predict and never by position."""

import numpy as np

from causalgcrl.arrays import Floats, Rng

MAX_PRODUCTS, MAX_BENT, MAX_WAVY, WAVES = 192, 16, 24, 128
KNOTS = 0.1, 0.3, 0.5, 0.7, 0.9
MAX_SCREENED_ROWS = 10_000


def standardised(values: Floats) -> Floats:
    """Columns less their mean, over their standard deviation. A constant becomes 0."""
    spread = values.std(axis=0, dtype=float)
    centered = values - values.mean(axis=0).astype(np.float32)
    return np.asarray(centered * ((spread > 1e-6) / np.maximum(spread, 1e-6)).astype(np.float32))


def relevance(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """How surely each column of x bears on each of y, linearly and otherwise, as |z| statistics.

    A bend or an interaction shows in the linear fit's residual, or in that residual's size.
    """
    every = len(x) // MAX_SCREENED_ROWS + 1
    x, y = standardised(x[::every]).astype(float), y[::every]
    known = np.isfinite(y)
    y = known * (np.nan_to_num(y) - np.nansum(y, axis=0) / np.maximum(known.sum(axis=0), 1))
    inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
    slopes = inverse @ (x.T @ y)
    residual = y - x @ slopes
    linear = np.abs(slopes) / np.outer(np.sqrt(inverse.diagonal()), residual.std(axis=0) + 1e-9)
    bend, size = standardised(np.abs(x)), standardised(np.abs(residual))
    signs = np.abs([bend.T @ standardised(residual), x.T @ size, bend.T @ size])
    return linear, signs.max(axis=0) / np.sqrt(len(x))


class Basis:
    """A constant, the columns, their products and bends, and random Fourier features.

    Every column enters linearly. Where there are too many for the rest, those with the surest
    sign of a nonlinear effect on y are preferred, after the last `focus` columns.
    """

    def __init__(self, x: Floats, y: Floats, focus: int, rng: Rng) -> None:
        signs = relevance(x, y)[1].max(axis=1)
        signs[len(signs) - focus :] = np.inf
        order = np.argsort(-signs, kind="stable")
        self.live = order[np.ptp(x, axis=0)[order] > 1e-6]
        x = x[:, self.live]
        self.center, self.scale = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
        sample = ((x[:2000] - self.center) / self.scale).T
        smooth = np.array([len(np.unique(column)) > 2 for column in sample], dtype=bool)
        # A product adds nothing if its factors are indicators that never hold together.
        on = (sample > sample.min(axis=1, keepdims=True)).astype(np.float32)
        right, left = np.nonzero(np.tril(on @ on.T > 0, -1) | np.diag(smooth))
        rank = 1 + np.cumsum(np.isfinite(signs[self.live]))
        first = np.argsort(rank[left] * rank[right], kind="stable")[:MAX_PRODUCTS]
        self.left, self.right = left[first], right[first]
        self.bent = np.repeat(np.flatnonzero(smooth)[:MAX_BENT], len(KNOTS))
        self.knots = np.quantile(sample[smooth][:MAX_BENT], KNOTS, axis=1).T.reshape(-1, 1)
        # Most waves involve two or three columns, as most terms of real dynamics do.
        wavy = min(len(self.live), focus + MAX_WAVY)
        involved = rng.choice([2, 3, max(wavy, 3)], (WAVES, 1))
        chosen = rng.random((WAVES, wavy)).argsort(axis=1) < involved
        widths = rng.choice([0.7, 1.5, 3.0], (WAVES, 1)) / np.sqrt(involved)
        self.waves = (rng.normal(size=chosen.shape) * widths * chosen).astype(np.float32)
        self.phases = rng.uniform(0, 2 * np.pi, (WAVES, 1)).astype(np.float32)
        sizes = 1, len(self.live), len(first) + len(self.bent), WAVES
        self.block = np.repeat(np.arange(4), sizes)

    def __call__(self, x: Floats, width: int) -> Floats:
        """The first `width` features, with a column for each row of x."""
        linear = np.ascontiguousarray(((x[:, self.live] - self.center) / self.scale).T)
        blocks = [np.ones((1, len(x))), linear]
        tame = linear.clip(-5, 5).astype(np.float32)
        if self.block[width - 1] > 1:
            blocks += [tame[self.left] * tame[self.right], np.abs(tame[self.bent] - self.knots)]
        if self.block[width - 1] > 2:
            blocks.append(np.cos(self.waves @ tame[: self.waves.shape[1]] + self.phases))
        return np.vstack(blocks)[:width]
