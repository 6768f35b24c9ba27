"""Pieces that several networks share."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.distributions import Beta
from torch.nn.functional import softplus

EDGE = 1e-4
"""Densities are evaluated this far inside the range of the actions."""


def mlp(*sizes: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def join(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=-1)


def average(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean, which is 0 where nothing has weight."""
    return (values * weights).sum() / weights.expand_as(values).sum().clamp(min=1e-6)


def beta_log_density(parameters: Tensor, actions: Tensor) -> Tensor:
    """The log density of actions under independent Betas, from twice as many free parameters."""
    alpha, beta = (softplus(parameters) + 0.01).chunk(2, dim=-1)
    return Beta(alpha, beta, validate_args=False).log_prob(actions.clamp(EDGE, 1 - EDGE)).sum(-1)


class SquashedGaussian:
    """The sigmoid of a Gaussian, from twice as many free parameters as there are actions."""

    def __init__(self, parameters: Tensor) -> None:
        self.mean, free = parameters.chunk(2, dim=-1)
        self.log_spread = 3.5 * free.tanh() - 1.5

    def sample(self) -> tuple[Tensor, Tensor]:
        """Reparameterised actions, and their log density."""
        logits = self.mean + self.log_spread.exp() * torch.randn_like(self.mean)
        return logits.sigmoid(), self._log_density(logits)

    def log_density(self, actions: Tensor) -> Tensor:
        return self._log_density(actions.logit(EDGE))

    def _log_density(self, logits: Tensor) -> Tensor:
        score = (logits - self.mean) / self.log_spread.exp()
        squashing = softplus(logits) + softplus(-logits)
        return (squashing - score**2 / 2 - self.log_spread - 0.9189385).sum(-1)


@contextmanager
def frozen(*modules: nn.Module) -> Iterator[None]:
    """Let gradients pass through some modules without training them."""
    parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
    for parameter in parameters:
        parameter.requires_grad = False
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad = True


@torch.no_grad()
def follow(copy: nn.Module, source: nn.Module, rate: float) -> None:
    """Move a copy's weights a share of the way to their source."""
    for slow, fast in zip(copy.parameters(), source.parameters(), strict=True):
        slow.lerp_(fast, rate)
