"""Adam on a GPU, replayed from CUDA graphs.

A step of a small network takes the GPU less time than Python needs to ask for it, and fills only
part of the chip. So a run of steps is recorded once, and replayed by every fit of that shape.
Fits in different threads get different streams, which the GPU runs side by side.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from math import gcd
from queue import LifoQueue
from threading import Lock

import torch
from torch import Tensor
from torch.nn.functional import pad

Losses = Callable[[list[Tensor], Tensor, Tensor, torch.Generator], Tensor]
"""Each row's loss, from the weights, the inputs, the targets and a generator."""

LANES = 16
LONGEST_RUN = 20
MOST_RECORDINGS = 16
_RECORDING = Lock()
_FREE: LifoQueue[int] = LifoQueue()
for _number in range(LANES):
    _FREE.put(_number)


class Lane:
    """A stream, and the graphs that were recorded on it. One thread holds it at a time."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self.recordings: dict[Hashable, Recording] = {}

    def descend(
        self,
        weights: list[Tensor],
        inputs: Tensor,
        targets: Tensor,
        rng: torch.Generator,
        *,
        losses: Losses,
        rate: float,
        epochs: int,
        batch_size: int,
    ) -> list[Tensor]:
        """The weights after some epochs of Adam, valid until this lane's next fit.

        Equal `losses` share a recording, so they must be the same function.
        """
        device, count = inputs.device, len(inputs)
        orders = [torch.randperm(count, generator=rng, device=device) for _ in range(epochs)]
        # A graph's shapes are fixed, so an epoch's last batch is padded with rows of no weight.
        padding = 0, -count % batch_size
        shape = -1, gcd(epochs, LONGEST_RUN), batch_size
        rows = pad(torch.stack(orders), padding).view(shape)
        real = pad(torch.ones(count, device=device), padding).view(-1, batch_size)
        shares = (real / real.sum(dim=1, keepdim=True)).repeat(epochs, 1).view(shape)

        key = losses, rate, shape, *(weight.shape for weight in weights)
        if key not in self.recordings:
            if len(self.recordings) == MOST_RECORDINGS:
                self.recordings.clear()  # They share cuBLAS's workspace, so they go together.
            first = inputs[rows[0]], targets[rows[0]], shares[0].clone()
            self.recordings[key] = Recording(weights, *first, losses, rate)
        recording = self.recordings[key]
        recording.restart(weights, rng)
        for run, share in zip(rows, shares, strict=True):
            recording.replay(inputs[run], targets[run], share)
        return recording.weights


class Recording:
    """A run of Adam's steps, one for each batch along the first axis of the tensors given."""

    def __init__(
        self,
        weights: list[Tensor],
        inputs: Tensor,
        targets: Tensor,
        shares: Tensor,
        losses: Losses,
        rate: float,
    ) -> None:
        self.weights = [weight.clone().requires_grad_() for weight in weights]
        self.batches = inputs, targets, shares
        self.rng = torch.Generator(inputs.device)
        self.graph = torch.cuda.CUDAGraph()

        def run(optimizer: torch.optim.Adam) -> None:
            for batch, target, share in zip(*self.batches, strict=True):
                optimizer.zero_grad()
                torch.autograd.backward(losses(self.weights, batch, target, self.rng), share)
                optimizer.step()

        # `torch.cuda.graph` waits for the whole device, and so for every other thread's fit.
        with _RECORDING, _tensor_cores(), torch.autograd.set_multithreading_enabled(False):
            optimizer = torch.optim.Adam(self.weights, rate, fused=True)
            run(optimizer)  # Adam's state and cuBLAS's workspace must exist beforehand.
            optimizer.param_groups[0]["capturable"] = True
            self.graph.register_generator_state(self.rng)
            self.graph.capture_begin(capture_error_mode="thread_local")
            try:
                run(optimizer)
            finally:
                self.graph.capture_end()
        self.moments = [value for state in optimizer.state.values() for value in state.values()]

    @torch.no_grad()
    def restart(self, weights: list[Tensor], rng: torch.Generator) -> None:
        """Forget the last fit."""
        torch._foreach_copy_(self.weights, weights)
        torch._foreach_zero_(self.moments)
        self.rng.set_state(rng.get_state())

    def replay(self, *batches: Tensor) -> None:
        for recorded, new in zip(self.batches, batches, strict=True):
            recorded.copy_(new)
        self.graph.replay()


@contextmanager
def free_lane(device: torch.device) -> Iterator[Lane | None]:
    """Send this thread's work to a lane of its own, if the device is a CUDA GPU."""
    if device.type != "cuda":
        yield None
        return
    number = _FREE.get()
    try:
        lane = _lane(device, number)
        with torch.cuda.stream(lane.stream):
            yield lane
    finally:
        _FREE.put(number)


@cache
def _lane(device: torch.device, number: int) -> Lane:
    return Lane(device)


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """Multiply matrices in TF32. The graph keeps that choice, and torch's setting is put back."""
    before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before
