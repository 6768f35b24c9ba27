"""ACTIN, with temporal convolutions (Wang, Lyu, Yang, Zhan and Chen 2024)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, softplus

from causalgcrl.arrays import Rng
from causalgcrl.gift.deep.baselines.outcomes import OutcomeModel, OutcomePolicy
from causalgcrl.policies.deep.layers import frozen, join, mlp
from causalgcrl.policies.deep.network import State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

DILATIONS = (1, 2, 4, 8, 16)
"""With a kernel of 2, these reach 32 steps back."""
PAIRS = 512


@dataclass(kw_only=True, eq=False)
class ACTIN(OutcomePolicy):
    """Causal convolutions, balanced so that real and shuffled doses look alike beside them.

    Parameters
    ----------
    dropout : float
        The share of units dropped in training.
    balance : float
        The weight of the discriminator's verdict.
    **settings
        Those of `OutcomePolicy`, such as `mode`, `updates` and `seed`.
    """

    dropout: float = 0.0
    balance: float = 0.01

    def build(self, scaling: LevelScaling) -> "Convolutions":
        return Convolutions(scaling, self)


class Convolutions(OutcomeModel):
    def __init__(self, scaling: LevelScaling, settings: ACTIN) -> None:
        super().__init__(scaling, hidden := settings.hidden)
        self.balance, self.dropout = settings.balance, nn.Dropout(settings.dropout)
        self.embed = nn.Linear(self.n_features, hidden)
        self.kernels = nn.ModuleList(nn.Linear(2 * hidden, hidden) for _ in DILATIONS)
        self.discriminator = mlp(hidden + self.n_actions, hidden, 1)

    def input_weights(self) -> Tensor:
        return self.embed.weight

    def encode(self, features: Tensor) -> tuple[Tensor, State]:
        signal, memory = self.embed(features), list[Tensor]()
        for kernel, dilation in zip(self.kernels, DILATIONS, strict=True):
            padded = nn.functional.pad(signal, (0, 0, dilation, 0))
            memory += padded[:, -dilation:].unbind(1)
            signal = signal + self.dropout(elu(kernel(join(padded[:, :-dilation], signal))))
        return signal, memory

    def advance(self, features: Tensor, memory: State) -> tuple[Tensor, State]:
        """The memory is a queue for each layer in turn, of its last inputs."""
        signal, queues = self.embed(features), list[Tensor]()
        for kernel, dilation in zip(self.kernels, DILATIONS, strict=True):
            oldest, *rest = memory[len(queues) :][:dilation]
            queues += [*rest, signal]
            signal = signal + elu(kernel(join(oldest, signal)))
        return signal, queues

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        representations = self.encode(self.blinded(batch.features, rng))[0]
        chosen = batch.pick(PAIRS, rng)
        picked, doses = representations[chosen], 4 * batch.actions[chosen] - 2
        pairs = torch.stack([join(picked, doses), join(picked, doses.roll(1, dims=0))])
        real, shuffled = self.discriminator(pairs.detach())
        with frozen(self.discriminator):
            verdicts = self.discriminator(pairs)
        return {
            "outcomes": self.error(representations, batch),
            "discriminator": (softplus(-real) + softplus(shuffled)).mean(),
            "confusion": self.balance * (softplus(verdicts) + softplus(-verdicts)).mean(),
        }
