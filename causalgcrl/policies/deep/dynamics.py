"""The planner's model of one step: a neural mixed-effects regression.

An LSTM reads the history. From its output and the action, a small network gives the outcomes'
change as

    change = mean(h, a) + basis(h, a) · w + spread(h, a) · noise,      w ~ N(0, I),

where w holds the patient's own sensitivities. Given the past, w has an exact Gaussian posterior,
so the network need not learn to do that inference. Training maximises the likelihood of whole
windows with w integrated out, as in ALPaCA (Harrison, Sharma and Pavone 2018).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from causalgcrl.arrays import Rng
from causalgcrl.policies.deep.layers import average, join, mlp
from causalgcrl.policies.deep.network import HistoryNetwork, State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LARGEST_CHANGE, LevelScaling

BEHAVIOR_LAYER, TAIL = 16, 0.005


class Dynamics(HistoryNetwork):
    def __init__(self, scaling: LevelScaling, hidden: int, layer: int, traits: int) -> None:
        super().__init__(scaling)
        self.n_others = self.n_levels - self.n_outcomes
        self.sizes = [self.n_outcomes, self.n_outcomes, self.n_outcomes * traits, self.n_others]
        self.memory = nn.LSTM(self.n_features, hidden, batch_first=True)
        inputs = hidden + self.n_actions
        self.head = mlp(inputs, layer, layer, sum(self.sizes), activation=nn.SiLU)
        self.inertia = nn.Parameter(torch.zeros(2, self.n_levels))
        self.behavior = mlp(hidden + self.n_levels, BEHAVIOR_LAYER, 2 * self.n_actions)

    def input_weights(self) -> Tensor:
        return self.memory.all_weights[0][0]

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        past = self.memory(batch.features)[0]
        mean, spread, basis = self.predict(past, batch.features, batch.actions)
        errors, g = batch.changes - mean, self.n_outcomes
        known = batch.known[..., :g]
        root, pull = _evidence(errors[..., :g], spread, basis, known)
        # The Gaussian integral over w, by the matrix determinant and inversion lemmas.
        fixed = (known * ((errors[..., :g] / spread) ** 2 / 2 + spread.log())).sum()
        mixed = root.diagonal(dim1=-2, dim2=-1).log().sum() - pull.square().sum() / 2
        beyond = join(batch.actions, -batch.actions) - self._floors(past, batch.features)
        return {
            "outcomes": (fixed + mixed.float()) / known.sum().clamp(min=1),
            "others": average(errors[..., g:] ** 2, batch.known[..., g:]),
            "behavior": average(torch.maximum(-beyond * (1 - TAIL), beyond * TAIL), known[..., :1]),
        }

    def predict(
        self, past: Tensor, features: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean change of every level, and the outcomes' spread and basis."""
        mean, spread, basis, others = self.head(join(past, 4 * actions - 2)).split(self.sizes, -1)
        own = (features[..., : 2 * self.n_levels].unflatten(-1, (2, -1)) * self.inertia).sum(-2)
        return (
            own + join(mean, others),
            _positive(spread),
            basis.unflatten(-1, (self.n_outcomes, -1)),
        )

    def summarise(self, features: Tensor, known: Tensor | float = 1.0) -> State:
        """The LSTM's state, and w's posterior given the changes that are `known`."""
        past, (_, cell) = self.memory(features)
        after, g = features[:, 1:], self.n_outcomes
        taken = (after[..., 2 * self.n_levels :] + 1) / 2
        mean, spread, basis = self.predict(past[:, :-1], features[:, :-1], taken)
        changes = after[..., self.n_levels : self.n_levels + g]
        root, pull = _evidence(changes - mean[..., :g], spread, basis, known)
        whiten = torch.linalg.inv(root)
        traits = (whiten.mT @ pull)[..., 0]
        return [past[:, -1], cell[0], features[:, -1], traits.float(), whiten.float()]

    def _floors(self, past: Tensor, features: Tensor) -> Tensor:
        """The `TAIL` quantiles of the logged actions, then of their negatives."""
        return self.behavior(join(past.detach(), features[..., : self.n_levels]))

    def usual(self, state: State) -> tuple[Tensor, Tensor]:
        """The range that holds 99% of each action after histories like these, a tenth wider."""
        low, high = self._floors(state[0], state[2]).chunk(2, dim=-1)
        low, high = torch.minimum(low, -high), torch.maximum(low, -high)
        margin = (high - low) / 10
        return (low - margin).clamp(0, 1), (high + margin).clamp(0, 1)

    def cost(self, state: State, actions: Tensor, goal: Tensor, steps: int) -> Tensor:
        """The expected squared miss, (n, candidates), if each action is held for `steps`.

        It counts the doubt in the last step only, since replanning corrects the earlier ones.
        """
        mean, variance = self.forecast(state, actions, steps)
        return ((mean - goal[:, None]).square() + variance).sum(2)

    def forecast(self, state: State, actions: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """The outcomes' mean and their last step's variance, both (n, candidates, outcomes)."""
        # For one patient the time goes into calling torch, so this is `predict` with all that is
        # the same at every step done first.
        (n, count, _), g = actions.shape, self.n_outcomes
        past, cell, features = (part.repeat_interleave(count, dim=0) for part in state[:3])
        levels, changes, _ = features.tensor_split([self.n_levels, 2 * self.n_levels], dim=1)
        before, (traits, whiten) = 2 * actions.flatten(0, 1) - 1, state[3:]
        first, second, last = ((m.bias, m.weight.T) for m in self.head if isinstance(m, nn.Linear))
        dosed = torch.addmm(first[0], 2 * before, first[1][-self.n_actions :])
        from_past, lstm, stride = (
            first[1][: -self.n_actions],
            self.memory.all_weights[0],
            self.stride,
        )
        (on_level, on_change), traits = self.inertia, traits[:, None]
        for step in range(steps):
            if step:
                past, cell = torch.lstm_cell(join(levels, changes, before), (past, cell), *lstm)
            inner = silu(
                torch.addmm(second[0], silu(torch.addmm(dosed, past, from_past)), second[1])
            )
            mean, spread, basis, others = torch.addmm(last[0], inner, last[1]).split_with_sizes(
                self.sizes, 1
            )
            basis = basis.view(n, count, g, -1)
            drift = join(mean + (basis * traits).sum(3).view(-1, g), others)
            changes = drift.addcmul_(levels, on_level).addcmul_(changes, on_change)
            levels = levels.addcmul(changes.clamp_(-LARGEST_CHANGE, LARGEST_CHANGE), stride)
        doubt = (basis.transpose(1, 2) @ whiten.mT).square().sum(3).mT
        variance = (doubt + _positive(spread).view(n, count, g).square()) * stride[:g].square()
        return levels[:, :g].view(n, count, g), variance


def _positive(free: Tensor) -> Tensor:
    return softplus(free) + 1e-3


def _evidence(
    errors: Tensor, spread: Tensor, basis: Tensor, known: Tensor | float
) -> tuple[Tensor, Tensor]:
    """For each window and outcome, w's posterior: L, where LL' is its precision, and L' mean."""
    weight = known / spread
    design = (basis * weight[..., None]).transpose(1, 2).double()
    identity = torch.eye(basis.shape[-1], device=basis.device)
    root = torch.linalg.cholesky_ex(design.mT @ design + identity).L
    moment = design.mT @ (errors * weight).mT[..., None].double()
    return root, torch.linalg.solve_triangular(root, moment, upper=False)
