"""Table 1's network on two inputs, with about a tenth of the multiplications. Needs numba.

A ReLU is linear on each side of its kink, so the second layer's sums are linear in the inputs
between kinks. A walk through the batch, from each row to its nearest neighbour, crosses few of
them. It carries that linear map along, and updates it for the units that switch on or off. Those
that dropout silences are then subtracted. The result is the dense product, up to rounding. With
more inputs, neighbours are too far apart for a walk to pay.

    python benchmarks/kinks.py    # compares the gradient with the package's own
"""

from unittest.mock import patch

import numpy as np
import torch
from numba import njit

from causalgcrl.learners import descent

compiled = njit(cache=True, fastmath=True, error_model="numpy")
f32, adam = np.float32, descent._adam


def descend(weights, *given, **settings):
    """`descent.descend`, with the second layer's matrix stored by column."""
    weights[2] = _by_column(weights[2])
    with patch.multiple(descent, backpropagate=backpropagate, _adam=_step, _keep_units=_prune):
        return descent.descend(weights, *given, **settings)


@torch.no_grad()
def backpropagate(weights, slopes, batch, target, loss, dropout, masks):
    """As `descent.backpropagate`, but the second layer's matrix must have a slope of 0 so far."""
    rows, gain = np.column_stack([batch, np.ones(len(batch), f32)]), 1 / (1 - dropout)
    units, matrix = f32(gain) * np.column_stack(weights[:2]), weights[2].T.numpy()
    order, on = _nearest_first(rows), rows @ units.T.copy() > 0
    switches, dropped = _listed(np.diff(on[order], axis=0, prepend=False)), on[:, :0]
    if dropout:
        dropped = on & (descent._kept(torch.from_numpy(on), dropout, masks).numpy() == 0)
    sums = _forward(rows, units, on, order, switches, _listed(dropped), matrix)

    second = torch.from_numpy(sums).add_(weights[3]).relu_()
    peaks = [torch.from_numpy(on.any(axis=0)), torch.from_numpy(sums.max(axis=0))]
    if dropout:
        sums *= descent._kept(second, dropout, masks).numpy()
    outputs = torch.addmm(weights[5], second, weights[4].T, alpha=gain).requires_grad_()
    with torch.enable_grad():
        error = torch.autograd.grad(loss(outputs, target), outputs)[0]
    slopes[5].copy_(error.sum(dim=0))
    slopes[4].copy_(error.mul_(gain).T @ second)
    error = torch.ops.aten.threshold_backward(error @ weights[4], second, 0)
    slopes[3].copy_(error.sum(dim=0))

    back = matrix, error.numpy(), slopes[2].T.numpy()
    by_unit = _walk_back(rows, units, on, order, switches, *back)
    if dropout:
        by_unit -= _drop_back(rows, units, _listed(dropped.T), *back)
    slopes[0].copy_(gain * torch.from_numpy(by_unit[:, :2]))
    slopes[1].copy_(gain * torch.from_numpy(by_unit[:, 2]))
    return peaks


def _by_column(matrix):
    return matrix.T.contiguous().T


def _prune(tensors, layer, kept):
    tensors[2] = tensors[2].T.index_select(layer, kept).T
    for place, axis in ((0, 0), (1, 0)) if layer == 0 else ((3, 0), (4, 1)):
        tensors[place] = tensors[place].index_select(axis, kept)


def _step(weights, slopes, means, squares, _, steps, *, lr, fused):
    tensors = weights, slopes, means, squares
    adam(*(t[:2] + t[3:] for t in (*tensors, [], steps)), lr=lr, fused=fused)
    _adam(*(t[2].T.view(-1).numpy() for t in tensors), steps[0].item(), lr)


@compiled
def _adam(weights, slopes, means, squares, step, rate):
    """Adam's step, which leaves the slopes at 0."""
    root = (1 - 0.999**step) ** 0.5
    size, floor = f32(rate * root / (1 - 0.9**step)), f32(1e-8 * root)
    for k in range(len(weights)):
        slope, slopes[k] = slopes[k], 0
        mean = means[k] = f32(0.9) * means[k] + f32(0.1) * slope
        square = squares[k] = f32(0.999) * squares[k] + f32(0.001) * slope * slope
        weights[k] -= size * mean / (np.sqrt(square) + floor)


@compiled
def _listed(marks):
    """Where each row's marked columns begin in a list of them all, and that list."""
    starts, columns = np.zeros(len(marks) + 1, np.int64), np.empty(marks.size + 1, np.uint16)
    end = np.uint64(0)
    for row in range(len(marks)):
        for column in range(marks.shape[1]):
            columns[end] = column
            end += np.uint64(marks[row, column])
        starts[row + 1] = end
    return starts, columns[:end]


@compiled
def _nearest_first(rows):
    order = np.argsort(rows[:, 0])
    for i in range(1, len(order)):
        x, y, _ = rows[order[i - 1]]
        nearest, least = i, np.float32(1e30)
        for k in range(i, len(order)):
            distance = (rows[order[k], 0] - x) ** 2 + (rows[order[k], 1] - y) ** 2
            if distance < least:
                nearest, least = k, distance
        order[i], order[nearest] = order[nearest], order[i]
    return order


@njit(inline="always")
def _switch(units, on, row, listed, place, end):
    """A listed unit, and its weights with the sign of its switch. Past the end they are 0."""
    unit = listed[min(place, end - 1)]
    sign = f32((2 * on[row, unit] - 1) * (place < end))
    return unit, sign * units[unit, 0], sign * units[unit, 1], sign * units[unit, 2]


@njit(inline="always")
def _drop(these, this, those, listed, place, end):
    """A listed unit or row, and its activation. Past the end that is 0."""
    that = listed[min(place, end - 1)]
    activation = these[this, 0] * those[that, 0] + these[this, 1] * those[that, 1]
    return that, (activation + these[this, 2] * those[that, 2]) * f32(place < end)


@compiled
def _forward(rows, units, on, order, switches, drops, matrix):
    """The second layer's sums. Units are taken several at a time, which saves memory traffic."""
    width = matrix.shape[1]
    sums = np.empty((len(rows), width), f32)
    by_x, by_y, offset = np.zeros(width, f32), np.zeros(width, f32), np.zeros(width, f32)
    for i, row in enumerate(order):
        end = switches[0][i + 1]
        for place in range(switches[0][i], end, 3):
            u, ua, ub, uc = _switch(units, on, row, switches[1], place, end)
            v, va, vb, vc = _switch(units, on, row, switches[1], place + 1, end)
            w, wa, wb, wc = _switch(units, on, row, switches[1], place + 2, end)
            for k in range(width):
                p, q, r = matrix[u, k], matrix[v, k], matrix[w, k]
                by_x[k] += ua * p + va * q + wa * r
                by_y[k] += ub * p + vb * q + wb * r
                offset[k] += uc * p + vc * q + wc * r
        x, y, end = rows[row, 0], rows[row, 1], drops[0][row + 1]
        for k in range(width):
            sums[row, k] = x * by_x[k] + y * by_y[k] + offset[k]
        for place in range(drops[0][row], end, 4):
            t, a = _drop(rows, row, units, drops[1], place, end)
            u, b = _drop(rows, row, units, drops[1], place + 1, end)
            v, c = _drop(rows, row, units, drops[1], place + 2, end)
            w, d = _drop(rows, row, units, drops[1], place + 3, end)
            for k in range(width):
                sums[row, k] -= (
                    a * matrix[t, k] + b * matrix[u, k] + c * matrix[v, k] + d * matrix[w, k]
                )
    return sums


@compiled
def _walk_back(rows, units, on, order, switches, matrix, error, by_matrix):
    """Add to the gradient in `matrix`, and return that in `units`, as if none were dropped."""
    width, by_unit = matrix.shape[1], np.zeros_like(units)
    by_x, by_y, offset = np.zeros(width, f32), np.zeros(width, f32), np.zeros(width, f32)
    for i in range(len(order) - 1, -1, -1):
        row, end = order[i], switches[0][i + 1]
        x, y = rows[row, 0], rows[row, 1]
        for k in range(width):
            by_x[k] += x * error[row, k]
            by_y[k] += y * error[row, k]
            offset[k] += error[row, k]
        for place in range(switches[0][i], end):
            unit, a, b, c = _switch(units, on, row, switches[1], place, end)
            by_a = by_b = by_c = f32(0)
            for k in range(width):
                weight, p, q, r = matrix[unit, k], by_x[k], by_y[k], offset[k]
                by_matrix[unit, k] += a * p + b * q + c * r
                by_a, by_b, by_c = by_a + weight * p, by_b + weight * q, by_c + weight * r
            for k, slope in enumerate((by_a, by_b, by_c)):
                by_unit[unit, k] += f32(2 * on[row, unit] - 1) * slope
    return by_unit


@compiled
def _drop_back(rows, units, drops, matrix, error, by_matrix):
    """Take the dropped units' share out of `by_matrix`, and return their share in `units`."""
    by_unit = np.zeros_like(units)
    for unit in range(len(units)):
        end = drops[0][unit + 1]
        for place in range(drops[0][unit], end, 4):
            t, a = _drop(units, unit, rows, drops[1], place, end)
            u, b = _drop(units, unit, rows, drops[1], place + 1, end)
            v, c = _drop(units, unit, rows, drops[1], place + 2, end)
            w, d = _drop(units, unit, rows, drops[1], place + 3, end)
            by_a = by_b = by_c = by_d = f32(0)
            for k in range(matrix.shape[1]):
                weight, p, q, r, s = (
                    matrix[unit, k],
                    error[t, k],
                    error[u, k],
                    error[v, k],
                    error[w, k],
                )
                by_matrix[unit, k] -= a * p + b * q + c * r + d * s
                by_a, by_b = by_a + weight * p, by_b + weight * q
                by_c, by_d = by_c + weight * r, by_d + weight * s
            for i, slope in enumerate((by_a, by_b, by_c, by_d)):
                for k in range(3 if place + i < end else 0):
                    by_unit[unit, k] += slope * rows[drops[1][place + i], k]
    return by_unit


if __name__ == "__main__":
    torch.manual_seed(0)
    descent.BFLOAT16, shapes = False, [(1024, 2), (1024,), (512, 1024), (512,), (2, 512), (2,)]
    weights = [torch.randn(shape) / shape[-1] ** 0.5 for shape in shapes]
    weights[2] = _by_column(weights[2])
    given = torch.randn(256, 2), torch.randint(2, (256,)), torch.nn.functional.cross_entropy
    for dropout in (0, 0.1):
        dense, walked = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        descent.backpropagate(weights, dense, *given, dropout, np.random.default_rng(0))
        backpropagate(weights, walked, *given, dropout, np.random.default_rng(0))
        worst = max((a - b).norm() / a.norm() for a, b in zip(dense, walked, strict=True))
        print(f"Dropout {dropout}: the gradients differ by {worst:.1e} of their size, at most")
