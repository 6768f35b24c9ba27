"""The Causal Transformer (Melnychuk, Frauen and Feuerriegel 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from causalgcrl.arrays import Rng
from causalgcrl.gift.deep.baselines.outcomes import OutcomeModel, OutcomePolicy
from causalgcrl.policies.deep.layers import average, frozen, join, mlp
from causalgcrl.policies.deep.network import State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

HEADS, SPAN, DOSE_BINS = 2, 16, 4


@dataclass(kw_only=True, eq=False)
class CT(OutcomePolicy):
    """Streams of actions, outcomes and other states that attend to themselves and each other.

    Parameters
    ----------
    dropout : float
        The share of units dropped in training.
    balance : float
        The weight of the counterfactual domain confusion loss.
    **settings
        Those of `OutcomePolicy`, such as `mode`, `updates` and `seed`.
    """

    hidden: int = 16
    averaging: float = 0.99
    dropout: float = 0.0
    balance: float = 0.01

    def build(self, scaling: LevelScaling) -> "Transformer":
        return Transformer(scaling, self)


class Attention(nn.Module):
    """Each stream attends over the last `SPAN` steps of itself or, if `cross`, of the others.

    Keys are visited lag by lag, with the patients along the last axis. For heads this small, that
    is several times faster on a CPU than a matrix product for each patient.
    """

    def __init__(self, width: int, streams: int, *, cross: bool) -> None:
        super().__init__()
        self.shifts, size = range(1, streams) if cross else range(1), -(-width // HEADS)
        self.shape = streams, HEADS, size, -1
        self.project = nn.Parameter(torch.randn(3, streams, HEADS * size, width) / width**0.5)
        self.merge = nn.Linear(HEADS * size, width)
        recency = torch.arange(1 - SPAN, 1).view(-1, 1, 1, 1, 1) / 4
        self.position = nn.Parameter(recency.repeat(1, 1, streams, HEADS, 1))

    def forward(self, signal: Tensor, memory: State) -> tuple[Tensor, State]:
        """`signal` is (streams, steps, n, width): whole histories, or one step after `memory`.

        A memory is the keys of the last `SPAN` - 1 steps, then their values, each (n, columns).
        """
        n, rows = signal.shape[2], signal.flatten(1, 2)
        query, *new = (part.view(self.shape) for part in self.project @ rows.mT)
        if memory:
            past = [part.T.view(self.shape) for part in memory]
            keys, values = [*past[: SPAN - 1], new[0]], [*past[SPAN - 1 :], new[1]]
        else:
            padded = (nn.functional.pad(part, ((SPAN - 1) * n, 0)) for part in new)
            keys, values = (
                [p.narrow(3, i * n, rows.shape[1]) for i in range(SPAN)] for p in padded
            )
        queries = torch.stack([query.roll(by, 0) for by in self.shifts]) / self.shape[2] ** 0.5
        scores = torch.stack([(queries * key).sum(3) for key in keys]) + self.position
        read = torch.zeros_like(queries)
        for weight, value in zip(scores.softmax(0).unsqueeze(4), values, strict=True):
            read.addcmul_(weight, value)
        heard = torch.stack([r.roll(-by, 0) for r, by in zip(read, self.shifts, strict=True)]).sum(
            0
        )
        memory = [part.flatten(0, 2)[:, -n:].T for part in keys[1:] + values[1:]]
        return signal + self.merge(heard.flatten(1, 2).mT).view_as(signal), memory


class Transformer(OutcomeModel):
    def __init__(self, scaling: LevelScaling, settings: CT) -> None:
        super().__init__(scaling, width := settings.hidden)
        g, levels, self.balance = self.n_outcomes, self.n_levels, settings.balance
        streams = (
            [*range(2 * levels, self.n_features)],
            [*range(g), *range(levels, levels + g)],
            [*range(g, levels), *range(levels + g, 2 * levels)],
        )
        self.columns = [columns for columns in streams if columns]
        self.embed = nn.ModuleList(nn.Linear(len(columns), width) for columns in self.columns)
        self.own = Attention(width, len(self.columns), cross=False)
        self.cross = Attention(width, len(self.columns), cross=True)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.feed = nn.Sequential(mlp(width, 2 * width, width), nn.Dropout(settings.dropout))
        self.represent = nn.Sequential(nn.Linear(width, width), nn.ELU())
        self.classifier = mlp(width, width, self.n_actions * DOSE_BINS, activation=nn.ELU)

    def input_weights(self) -> Tensor:
        return join(*(next(layer.parameters()) for layer in self.embed))

    def encode(self, features: Tensor, memory: Sequence[Tensor] = ()) -> tuple[Tensor, State]:
        steps, half = features.transpose(0, 1), len(memory) // 2
        embedded = [e(steps[..., c]) for e, c in zip(self.embed, self.columns, strict=True)]
        signal, own = self.own(torch.stack(embedded), memory[:half])
        signal, cross = self.cross(self.norms[0](signal), memory[half:])
        signal = self.norms[1](signal)
        return self.represent((signal + self.feed(signal)).mean(0)).transpose(0, 1), own + cross

    def advance(self, features: Tensor, memory: State) -> tuple[Tensor, State]:
        representations, memory = self.encode(features[:, None], memory)
        return representations[:, 0], memory

    def summarise(self, features: Tensor) -> State:
        """Two layers of attention reach no farther back than this."""
        return super().summarise(features[:, 1 - 2 * SPAN :])

    def cost(self, state: State, plan: Tensor, goal: Tensor) -> Tensor:
        if plan.shape[1] > 1:  # Lay the memory out for `Attention`, once for the whole search.
            state[2:] = [part.T.contiguous().T for part in state[2:]]
        return super().cost(state, plan, goal)

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        representations = self.encode(self.blinded(batch.features, rng))[0]
        bins = (batch.actions * DOSE_BINS).long().clamp(0, DOSE_BINS - 1)[..., None]
        guess = self._guess(representations.detach()).gather(-1, bins)[..., 0]
        with frozen(self.classifier):
            uniform = self._guess(representations).mean(-1)
        return {
            "outcomes": self.error(representations, batch),
            "classifier": -average(guess, batch.known[..., :1]),
            "confusion": -self.balance * average(uniform, batch.known[..., :1]),
        }

    def _guess(self, representations: Tensor) -> Tensor:
        return self.classifier(representations).unflatten(-1, (-1, DOSE_BINS)).log_softmax(-1)
