"""Adam for wide ReLU layers, a step at a time, where there is no CUDA GPU.

Nearly all of a step is spent multiplying matrices, and two things cut that work. They are
multiplied in bfloat16 where the CPU has instructions for it, while the weights and Adam's moments
stay in float32 (Micikevicius et al. 2018). And units that have died are pruned: in the network of
Table 1, about half of the second layer soon fires on no row at all.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from causalgcrl.arrays import Rng

PATIENCE = 20
"""A unit is dead once it has been silent for a whole epoch, and for at least this many steps."""
BLOCK = 32
"""Widths are pruned to multiples of this, which a CPU multiplies fastest."""
BFLOAT16 = torch.cpu._is_avx512_bf16_supported()
_adam = partial(
    adam, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False
)


@torch.no_grad()
def descend(
    weights: list[Tensor],
    inputs: Tensor,
    targets: Tensor,
    rng: torch.Generator,
    *,
    loss: Callable[..., Tensor],
    dropout: float,
    rate: float,
    epochs: int,
    batch_size: int,
) -> list[Tensor]:
    """Each layer's matrix and bias after some epochs of Adam, without the units that died."""
    slopes, means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(3))
    state = means, squares, list[Tensor](), [inputs.new_zeros(()) for _ in weights]
    silence = [torch.zeros_like(bias) for bias in weights[1:-2:2]]
    masks = np.random.default_rng(rng.initial_seed())
    for _ in range(epochs):
        order = torch.randperm(len(inputs), generator=rng, device=inputs.device)
        batches, answers = (torch.split(rows[order], batch_size) for rows in (inputs, targets))
        for batch, target in zip(batches, answers, strict=True):
            peaks = backpropagate(weights, slopes, batch, target, loss, dropout, masks)
            _adam(weights, slopes, *state, lr=rate, fused=True)
            for steps, peak in zip(silence, peaks, strict=True):
                steps.add_(1).mul_(peak <= 0)
        for layer, steps in enumerate(silence):
            alive = int((steps < max(len(batches), PATIENCE)).sum())
            if (width := (alive // BLOCK + 1) * BLOCK) < len(steps):
                kept = steps.argsort(stable=True)[:width]
                silence[layer] = steps[kept]
                for tensors in (weights, slopes, means, squares):
                    _keep_units(tensors, layer, kept)
    return weights


def backpropagate(
    weights: list[Tensor],
    slopes: list[Tensor],
    batch: Tensor,
    target: Tensor,
    loss: Callable[..., Tensor],
    dropout: float,
    masks: Rng,
) -> list[Tensor]:
    """Write the loss's gradient into `slopes`, and return each hidden unit's highest activation."""
    precision = torch.bfloat16 if BFLOAT16 and batch.is_cpu else torch.float32
    # Activations are compared and masked as integers, which is faster and keeps their order.
    bits = torch.int16 if precision.itemsize == 2 else torch.int32
    layers, peaks, x = [], [], batch.to(precision)
    scale, gain = 1.0, 1 / (1 - dropout)
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        layers.append((x, rounded := matrix.to(precision), scale))
        x = torch.addmm(bias.to(precision), x, rounded.T, alpha=scale).relu_()
        peaks.append(x.view(bits).amax(dim=0))
        if dropout:
            x.view(bits).mul_(_kept(x, dropout, masks))
        scale = gain
    layers.append((x, weights[-2].to(precision), scale))
    outputs = torch.addmm(weights[-1], x.float(), weights[-2].T, alpha=scale).requires_grad_()
    with torch.enable_grad():
        error = torch.autograd.grad(loss(outputs, target), outputs)[0].to(precision)
    for layer, (x, matrix, scale) in reversed(list(enumerate(layers))):
        slopes[2 * layer + 1].copy_(error.sum(dim=0))
        if scale != 1:
            error *= scale
        slopes[2 * layer].copy_(error.T @ x)
        if layer:
            error = error @ matrix
            torch.ops.aten.threshold_backward.grad_input(error, x, 0, grad_input=error)
    return peaks


def _kept(x: Tensor, dropout: float, masks: Rng) -> Tensor:
    """A mask of ones and zeros. Torch's own takes longer to draw than the rest of the step."""
    draws = masks.bit_generator.random_raw(x.numel() // 4 + 1).view(np.uint16)[: x.numel()]
    kept = (draws >= int(dropout * 2**16)).astype(np.int16)
    return torch.from_numpy(kept).view(x.shape).to(x.device)


def _keep_units(tensors: list[Tensor], layer: int, kept: Tensor) -> None:
    matrix, bias, following = tensors[2 * layer : 2 * layer + 3]
    tensors[2 * layer : 2 * layer + 3] = matrix[kept], bias[kept], following[:, kept]
