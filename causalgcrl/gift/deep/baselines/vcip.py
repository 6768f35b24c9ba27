"""Variational counterfactual intervention planning (Wang, Lyu, Luo, Zhou and Chen 2025)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from causalgcrl.arrays import Rng
from causalgcrl.gift.deep.baselines.outcomes import OutcomeModel, OutcomePolicy
from causalgcrl.gift.deep.baselines.recurrent import stretches
from causalgcrl.policies.deep.layers import average, beta_log_density, join, mlp
from causalgcrl.policies.deep.network import State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

LATENT, LONGEST, ORIGINS = 4, 6, 12


@dataclass(kw_only=True, eq=False)
class VCIP(OutcomePolicy):
    """A chain of latent states. It plans by raising a lower bound on the goal's likelihood.

    Parameters
    ----------
    dropout : float
        The share of units dropped in training.
    action_weight : float
        The weight, in training, of the logged actions' likelihood given the latent states.
    **settings
        Those of `OutcomePolicy`, such as `mode`, `updates` and `seed`.
    """

    dropout: float = 0.0
    action_weight: float = 0.1

    def build(self, scaling: LevelScaling) -> "LatentChain":
        return LatentChain(scaling, self)


class LatentChain(OutcomeModel):
    def __init__(self, scaling: LevelScaling, settings: VCIP) -> None:
        super().__init__(scaling, hidden := settings.hidden)
        g, k, self.action_weight = self.n_outcomes, self.n_actions, settings.action_weight
        self.encoder = nn.LSTM(self.n_features, hidden, batch_first=True)
        self.dropout = nn.Dropout(settings.dropout)
        self.transition = nn.GRUCell(LATENT + k, hidden)
        self.prior = nn.Linear(hidden + k, 2 * LATENT)
        self.posterior = mlp(hidden + 2 * k + g + 1, hidden, 2 * LATENT, activation=nn.ELU)
        self.behavior = nn.Linear(hidden, 2 * k)
        self.spread = nn.Parameter(torch.full((g,), -1.0))

    def input_weights(self) -> Tensor:
        return self.encoder.all_weights[0][0]

    def encode(self, features: Tensor) -> tuple[Tensor, State]:
        return self.dropout(self.encoder(features)[0]), []

    def advance(self, features: Tensor, memory: State) -> tuple[Tensor, State]:
        """Here the features are the step's latent draw and action."""
        state = self.transition(features, memory[0])
        return state, [state]

    def bound(self, state: Tensor, plan: Tensor, gap: Tensor) -> dict[str, Tensor]:
        """The negative ELBO of outcomes that change by `gap` under `plan`, term by term.

        Outside training it is taken at the posterior's mean. `path` holds each step's state.
        """
        divergence, path, doses = torch.zeros_like(gap[:, 0]), [], 4 * plan - 2
        for step, dose in enumerate(doses.unbind(1)):
            left = plan.shape[1] - step
            target = join(
                gap / left, doses[:, step:].mean(1), torch.full_like(gap[:, :1], 1 / left)
            )
            expected = self.prior(join(state, dose))
            prior = _normal(*expected.chunk(2, dim=-1))
            posterior = _normal(
                *(expected + self.posterior(join(state, dose, target))).chunk(2, dim=-1)
            )
            divergence = divergence + kl_divergence(posterior, prior).sum(-1)
            latent = posterior.rsample() if self.training else posterior.mean
            path.append(state)
            state = self.advance(join(latent, dose), [state])[0]
            gap = gap - self.predict(state, plan[:, step])
        miss = -_normal(gap, self.spread).log_prob(torch.zeros_like(gap)).sum(-1)
        return {"miss": miss, "divergence": divergence, "path": torch.stack(path, dim=1)}

    def cost(self, state: State, plan: Tensor, goal: Tensor) -> Tensor:
        """Equation 20. Planned actions are interventions, so their likelihood drops out."""
        terms = self.bound(state[0], plan, self.gap(state[1], goal))
        return terms["miss"] + terms["divergence"]

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        ahead, index = stretches(batch, ORIGINS, int(rng.integers(LONGEST)) + 1, rng)
        origin = self.encode(batch.features)[0][index[0][:, 0], index[1][:, 0]]
        terms = self.bound(origin, ahead.actions, ahead.changes[..., : self.n_outcomes].sum(1))
        whole = ahead.known[..., : self.n_outcomes].flatten(1).amin(1)
        logged = beta_log_density(self.behavior(terms["path"]), ahead.actions).sum(1)
        return {
            "outcomes": average(terms["miss"] + terms["divergence"], whole),
            "actions": -self.action_weight * average(logged, whole),
        }


def _normal(mean: Tensor, free: Tensor) -> Normal:
    return Normal(mean, nn.functional.softplus(free) + 0.01, validate_args=False)
