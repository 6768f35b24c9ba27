"""The counterfactual recurrent network (Bica, Alaa, Jordon and van der Schaar 2020)."""

from dataclasses import dataclass

from torch import Tensor, nn

from causalgcrl.arrays import Rng
from causalgcrl.gift.deep.baselines.outcomes import OutcomePolicy
from causalgcrl.gift.deep.baselines.recurrent import EncoderDecoder
from causalgcrl.policies.deep.layers import average, mlp
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling


@dataclass(kw_only=True, eq=False)
class CRN(OutcomePolicy):
    """An encoder and decoder whose representations hide the next dose from an adversary.

    Parameters
    ----------
    dropout : float
        The share of units dropped in training.
    balance : float
        The weight of the adversary's reversed gradient.
    **settings
        Those of `OutcomePolicy`, such as `mode`, `updates` and `seed`.
    """

    dropout: float = 0.0
    balance: float = 0.1

    def build(self, scaling: LevelScaling) -> "Balanced":
        return Balanced(scaling, self)


class Balanced(EncoderDecoder):
    def __init__(self, scaling: LevelScaling, settings: CRN) -> None:
        super().__init__(scaling, settings.hidden, settings.dropout)
        self.balance = settings.balance
        self.adversary = mlp(settings.hidden, settings.hidden, self.n_actions, activation=nn.ELU)

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        encoded, decoded, ahead, _ = self.teach(batch, rng)
        return {
            "outcomes": self.error(encoded, batch) + self.error(decoded, ahead),
            "adversary": self._guess(encoded, batch) + self._guess(decoded, ahead),
        }

    def _guess(self, representations: Tensor, batch: Batch) -> Tensor:
        # The same value, whose gradient is reversed and scaled.
        reverse = (1 + self.balance) * representations.detach() - self.balance * representations
        return average((self.adversary(reverse) - batch.actions) ** 2, batch.known[..., :1])
