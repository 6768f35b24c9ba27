"""The LSTM encoder and decoder under RMSN and CRN."""

import numpy as np
import torch
from torch import Tensor, nn

from causalgcrl.arrays import Ints, Rng
from causalgcrl.gift.deep.baselines.outcomes import OutcomeModel
from causalgcrl.policies.deep.layers import join
from causalgcrl.policies.deep.network import State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

ORIGINS, PROJECTION = 6, 5
"""The decoder trains on this many stretches of each window, each of this many steps."""


class EncoderDecoder(OutcomeModel):
    """The encoder sees the whole state. The decoder sees only outcomes and actions."""

    def __init__(self, scaling: LevelScaling, hidden: int, dropout: float) -> None:
        super().__init__(scaling, hidden)
        self.encoder = nn.LSTM(self.n_features, hidden, batch_first=True)
        self.adapter = nn.Linear(hidden, 2 * hidden)
        self.decoder = nn.LSTMCell(2 * self.n_outcomes + self.n_actions, hidden)
        self.represent = nn.Sequential(nn.Dropout(dropout), nn.Linear(hidden, hidden), nn.ELU())

    def input_weights(self) -> Tensor:
        return self.encoder.all_weights[0][0]

    def encode(self, features: Tensor) -> tuple[Tensor, State]:
        past = self.encoder(features)[0]
        return self.represent(past), list(self.adapter(past[:, -1]).chunk(2, dim=-1))

    def advance(self, features: Tensor, memory: State) -> tuple[Tensor, State]:
        g, levels = self.n_outcomes, self.n_levels
        seen = join(features[:, :g], features[:, levels : levels + g], features[:, 2 * levels :])
        memory = list(self.decoder(seen, tuple(memory)))
        return self.represent(memory[0]), memory

    def teach(self, batch: Batch, rng: Rng) -> tuple[Tensor, Tensor, Batch, tuple[Ints, Ints]]:
        """Run both on logged inputs.

        Returns the encoder's and the decoder's representations, the steps that the decoder read,
        and their index in `batch`. Each of its stretches begins with the encoder's last step.
        """
        past = self.encoder(batch.features)[0]
        ahead, index = stretches(batch, ORIGINS, 1 + PROJECTION, rng)
        origin = past[index[0][:, 0], index[1][:, 0]]
        decoded, memory = [self.represent(origin)], list(self.adapter(origin).chunk(2, dim=-1))
        for features in ahead.features.unbind(1)[1:]:
            representation, memory = self.advance(features, memory)
            decoded.append(representation)
        return self.represent(past), torch.stack(decoded, dim=1), ahead, index


def stretches(batch: Batch, each: int, steps: int, rng: Rng) -> tuple[Batch, tuple[Ints, Ints]]:
    """Short runs of steps from random origins, about `each` a window, and their index."""
    window, origin = batch.pick(each * len(batch.rows), rng)
    # The last step of a window is never known, so it can stand for all that lie past it.
    index = window[:, None], np.minimum(origin[:, None] + np.arange(steps), batch.rows.shape[1] - 1)
    return Batch(**{name: values[index] for name, values in vars(batch).items()}), index
