"""Recurrent marginal structural networks (Lim, Alaa and van der Schaar 2018)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from causalgcrl.arrays import Rng
from causalgcrl.gift.deep.baselines.outcomes import OutcomePolicy
from causalgcrl.gift.deep.baselines.recurrent import EncoderDecoder
from causalgcrl.policies.deep.layers import average, beta_log_density
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

PROPENSITY_SIZE = 16


@dataclass(kw_only=True, eq=False)
class RMSN(OutcomePolicy):
    """An encoder and decoder whose errors are weighted by stabilised inverse propensities.

    Parameters
    ----------
    dropout : float
        The share of units dropped in training.
    **settings
        Those of `OutcomePolicy`, such as `mode`, `updates` and `seed`.
    """

    dropout: float = 0.0

    def build(self, scaling: LevelScaling) -> "Weighted":
        return Weighted(scaling, self.hidden, self.dropout)


class Propensity(nn.Module):
    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        self.memory = nn.LSTM(inputs, PROPENSITY_SIZE, batch_first=True)
        self.output = nn.Linear(PROPENSITY_SIZE, 2 * actions)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        return beta_log_density(self.output(self.memory(features)[0]), actions)


class Weighted(EncoderDecoder):
    def __init__(self, scaling: LevelScaling, hidden: int, dropout: float) -> None:
        super().__init__(scaling, hidden, dropout)
        self.given_actions = Propensity(self.n_actions, self.n_actions)
        self.given_history = Propensity(self.n_features, self.n_actions)

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        above = self.given_actions(batch.features[..., -self.n_actions :], batch.actions)
        below = self.given_history(batch.features, batch.actions)
        ratio = (above - below).detach().clamp(-math.log(10), math.log(10)) * batch.known[..., 0]
        encoded, decoded, ahead, index = self.teach(batch, rng)
        return {
            "outcomes": self.error(encoded, batch, _truncated(ratio.exp()))
            + self.error(decoded, ahead, _truncated(ratio[index].cumsum(1).exp())),
            "propensities": -average(above + below, batch.known[..., 0]) / 10,
        }


def _truncated(weights: Tensor) -> Tensor:
    """Weights cut to their middle 98%, as a column."""
    low, high = torch.quantile(weights, weights.new_tensor([0.01, 0.99]))
    return weights.clamp(low, high)[..., None]
