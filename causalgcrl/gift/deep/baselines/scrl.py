"""Stable contrastive reinforcement learning (Zheng et al. 2024), as in appendix G.1."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from causalgcrl.arrays import Floats, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.gift.buffer import ReplayBuffer
from causalgcrl.policies.deep.layers import SquashedGaussian, frozen, join, mlp
from causalgcrl.policies.deep.learner import Learner
from causalgcrl.policies.deep.network import HistoryNetwork, State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

EMBEDDING, QUEUE, JITTER = 16, 256, 0.01


@dataclass(kw_only=True, eq=False)
class SCRL(Learner["Contrastive"]):
    """A critic that matches steps to their later outcomes, and an actor that also clones.

    Parameters
    ----------
    layer : int
        The width of the towers and of the actor.
    batch : int
        Transitions in each update.
    temperature : float
        Divides the critic's cosines.
    cloning : float
        The weight of the logged actions' likelihood in the actor's loss.
    **settings
        Those of `causalgcrl.policies.deep.learner.Learner`, such as `updates` and `seed`.
    """

    layer: int = 64
    rate: float = 0.003
    batch: int = 512
    temperature: float = 0.1
    cloning: float = 0.01

    forecasts = False

    def build(self, scaling: LevelScaling) -> "Contrastive":
        return Contrastive(scaling, self)

    def decide(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        return self.network_.policy(state[0], state[1], goal).mean.sigmoid().cpu().numpy()


def _tower(inputs: int, layer: int) -> nn.Sequential:
    """Layer normalisation, and a last layer that starts near zero."""
    tower = mlp(inputs, layer, layer, EMBEDDING)
    with torch.no_grad():
        for parameter in tower[-1].parameters():
            parameter.uniform_(-1e-3, 1e-3)
    return tower.insert(1, nn.LayerNorm(layer))


class Contrastive(HistoryNetwork):
    def __init__(self, scaling: LevelScaling, settings: SCRL) -> None:
        super().__init__(scaling)
        self.settings, hidden, layer, g = settings, settings.hidden, settings.layer, self.n_outcomes
        self.history = nn.LSTM(self.n_features, hidden, batch_first=True)
        self.step_tower = _tower(hidden + g + self.n_actions, layer)
        self.goal_tower = _tower(g, layer)
        self.actor = mlp(hidden + 2 * g, layer, layer, 2 * self.n_actions)
        self.queue: list[Tensor] = []  # Goals of the update before, as further negatives.

    def prepare(self, data: Trajectories, scaling: LevelScaling, rng: Rng) -> None:
        self.buffer = ReplayBuffer(data, scaling=scaling, seed=rng)

    def input_weights(self) -> Tensor:
        return self.history.all_weights[0][0]

    def summarise(self, features: Tensor) -> State:
        return [self.history(features)[0][:, -1], features[:, -1]]

    def policy(self, past: Tensor, features: Tensor, goal: Tensor) -> SquashedGaussian:
        return SquashedGaussian(self.actor(join(past, self.goal_features(features, goal))))

    def embed(self, past: Tensor, features: Tensor, actions: Tensor) -> Tensor:
        return normalize(
            self.step_tower(join(past, features[:, : self.n_outcomes], 4 * actions - 2))
        )

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        now, settings = batch.pick(self.settings.batch, rng), self.settings
        drawn = self.buffer.sample(batch.rows[now], rng, original=False)[0]
        goal = torch.as_tensor(drawn).to(self.stride)
        past = self.history(batch.features + JITTER * torch.randn_like(batch.features))[0][now]
        features, taken = batch.features[now], batch.actions[now]
        goals = normalize(self.goal_tower(torch.cat([goal, *self.queue])))
        self.queue = [goal[:QUEUE]]
        logits = self.embed(past, features, taken) / max(settings.temperature, 1e-3) @ goals.T
        policy = self.policy(past, features, goal)
        with frozen(self.step_tower):
            reach = self.embed(past.detach(), features, policy.sample()[0])
        return {
            "critic": cross_entropy(logits, torch.arange(len(goal), device=goal.device)),
            "actor": -(reach * goals.detach()[: len(goal)]).sum(-1).mean(),
            "cloning": -settings.cloning * policy.log_density(taken).mean(),
        }
