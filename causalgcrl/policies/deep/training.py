"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy

import torch

from causalgcrl.arrays import Rng
from causalgcrl.errors import InputError
from causalgcrl.policies.deep.layers import follow
from causalgcrl.policies.deep.network import HistoryNetwork
from causalgcrl.policies.deep.windows import Batch

CHECKPOINTS = 20


def train(
    network: HistoryNetwork,
    draw: Callable[[], Batch],
    rng: Rng,
    *,
    updates: int,
    rate: float,
    decay: float,
    lasso: float,
    averaging: float,
) -> Iterator[tuple[int, HistoryNetwork]]:
    """Run AdamW at a rate that falls along a cosine, and yield twenty checkpoints on the way.

    With `averaging`, a checkpoint holds a moving average of the weights.
    """
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.99), weight_decay=decay, fused=True)
    kept = deepcopy(network) if averaging else network
    for update in range(1, updates + 1):
        cosine = (1 + math.cos(math.pi * (update - 1) / updates)) / 2
        optimiser.param_groups[0]["lr"] = rate * cosine * min(1, 50 * update / updates)
        optimiser.zero_grad()
        loss = torch.stack(list(network.train().losses(draw(), rng).values())).sum()
        (loss + lasso * network.input_weights().norm(dim=0).sum()).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        if averaging:
            follow(kept, network, max(1 - averaging, 1 / update))
        if update * CHECKPOINTS % updates < CHECKPOINTS:
            if not loss.isfinite():
                raise InputError(f"Training diverged by update {update:,}. Give a lower `rate`.")
            yield update, kept.eval()
