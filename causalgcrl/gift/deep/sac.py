"""GIFT: soft actor-critic on a relabelled log, with rewards rescaled by a clipped policy ratio.

Reference: *Target-Driven Policy Optimization for Sequential Counterfactual Outcome Control*,
section 4. The temperature is tuned as in Haarnoja et al. (2018), towards an entropy of -dim(a).
"""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from causalgcrl.arrays import Floats, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.gift.buffer import ReplayBuffer
from causalgcrl.policies.deep.layers import (
    SquashedGaussian,
    beta_log_density,
    follow,
    frozen,
    join,
    mlp,
)
from causalgcrl.policies.deep.learner import Learner
from causalgcrl.policies.deep.network import HistoryNetwork, State
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

TARGET_RATE = 0.005
CQL_ACTIONS = 6


@dataclass(kw_only=True, eq=False)
class GIFT(Learner["SoftActorCritic"]):
    """The paper's algorithm. It is blind to the steps that remain, and acts with its mean.

    Its defaults need no simulator to pick a checkpoint. The paper's are `rescale=True, cql=0,
    supported=False`. Its ablations then set `rescale=False`, `goals=0`, or `rescale=False, cql=1`.

    Parameters
    ----------
    layer : int
        The width of the actor, the critics and the fusion network.
    batch : int
        Transitions in each update, drawn from its windows.
    discount : float
        What a reward one step later is worth.
    goals : int
        Hindsight goals for each transition: the paper's k.
    hit_ratio : float
        Sets δ, the distance at which a goal counts as reached. See `ReplayBuffer`.
    rescale : bool
        Whether a miss costs the ratio of the actor's density to the behaviour policy's.
    clip_low, clip_high : float
        The bounds on that ratio.
    cql : float
        The weight of conservative Q-learning's penalty (Kumar et al. 2020). Without it, the actor
        chases doses whose value the critic only guesses.
    **settings
        Those of `causalgcrl.policies.deep.learner.Learner`, such as `updates` and `seed`.
    """

    hidden: int = 32
    layer: int = 64
    updates: int = 4000
    windows: int = 16
    rate: float = 0.002
    decay: float = 0.0
    sparsity: float = 0.0
    batch: int = 512
    discount: float = 0.9
    goals: int = 5
    hit_ratio: float = 0.75
    rescale: bool = False
    clip_low: float = 0.01
    clip_high: float = 10.0
    cql: float = 0.5

    forecasts = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clip_high < self.clip_low:
            raise InputError(f"GIFT's clip_high is below its clip_low, {self.clip_low}. Raise it.")

    @property
    def buffer_(self) -> ReplayBuffer:
        """What it learned from, for `audit_relabeling`. A saved policy does not keep the log."""
        self._need_fit()
        if self.network_.buffer is None:
            raise InputError("A loaded policy has no buffer. Build one with ReplayBuffer(data).")
        return self.network_.buffer

    def build(self, scaling: LevelScaling) -> "SoftActorCritic":
        return SoftActorCritic(scaling, self)

    def decide(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        network, (past, features) = self.network_, state
        fused = network.critic.fuse(past, network.goal_features(features, goal))
        return SquashedGaussian(network.actor(fused)).mean.sigmoid().cpu().numpy()


class Critic(nn.Module):
    """The history encoder, the goal and fusion networks, and the twin Q functions on top."""

    def __init__(self, shape: HistoryNetwork, hidden: int, layer: int) -> None:
        super().__init__()
        self.history = nn.LSTM(shape.n_features, hidden, batch_first=True)
        self.goal = mlp(2 * shape.n_outcomes, layer, hidden)
        self.fusion = nn.Sequential(mlp(2 * hidden, layer, hidden), nn.LayerNorm(hidden))
        self.twins = nn.ModuleList(mlp(hidden + shape.n_actions, layer, 1) for _ in range(2))

    def fuse(self, past: Tensor, goal: Tensor) -> Tensor:
        return self.fusion(join(past, self.goal(goal)))

    def forward(self, state: Tensor, actions: Tensor) -> Tensor:
        pair = join(state, 8 * actions - 4)
        return join(*(twin(pair) for twin in self.twins))


class SoftActorCritic(HistoryNetwork):
    def __init__(self, scaling: LevelScaling, settings: GIFT) -> None:
        super().__init__(scaling)
        self.settings, hidden, layer = settings, settings.hidden, settings.layer
        self.buffer: ReplayBuffer | None = None
        self.critic = Critic(self, hidden, layer)
        self.target = deepcopy(self.critic).requires_grad_(False)
        self.actor = mlp(hidden, layer, 2 * self.n_actions)
        self.behavior = mlp(hidden + self.n_features, layer, 2 * self.n_actions)
        self.log_temperature = nn.Parameter(torch.tensor(-3.0))

    def prepare(self, data: Trajectories, scaling: LevelScaling, rng: Rng) -> None:
        goals, hit_ratio = self.settings.goals, self.settings.hit_ratio
        self.buffer = ReplayBuffer(data, goals, hit_ratio, scaling=scaling, seed=rng)
        self.target.history.flatten_parameters()

    def input_weights(self) -> Tensor:
        return self.critic.history.all_weights[0][0]

    def summarise(self, features: Tensor) -> State:
        return [self.critic.history(features)[0][:, -1], features[:, -1]]

    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        assert self.buffer is not None
        follow(self.target, self.critic, TARGET_RATE)
        now = batch.pick(self.settings.batch, rng)
        then = now[0], now[1] + 1
        drawn = self.buffer.sample(batch.rows[now], rng)
        goal, hit = (torch.as_tensor(part).to(self.stride) for part in drawn)
        features, taken = batch.features[now], batch.actions[now]
        past = self.critic.history(batch.features)[0]
        state = self.critic.fuse(past[now], self.goal_features(features, goal))
        policy = SquashedGaussian(self.actor(state.detach()))
        logged = beta_log_density(self.behavior(join(past.detach()[now], features)), taken)
        temperature = self.log_temperature.detach().exp()

        with torch.no_grad():  # The modified operator of Definition 4.1.
            aim = self.goal_features(batch.features[then], goal)
            actor = SquashedGaussian(self.actor(self.critic.fuse(past[then], aim)))
            following, log_density = actor.sample()
            after = self.target.fuse(self.target.history(batch.features)[0][then], aim)
            value = self.target(after, following).amin(-1) - temperature * log_density
            reward = self.reward(hit, policy.log_density(taken) - logged)
            target = reward + self.settings.discount * (1 - hit) * value

        values = self.critic(state, taken)
        proposed, log_density = policy.sample()
        with frozen(self.critic.twins):
            promise = self.critic(state.detach(), proposed).amin(-1)
        losses = {
            "critic": (values - target[:, None]).square().mean(),
            "actor": (temperature * log_density - promise).mean(),
            "temperature": self.log_temperature
            * (self.n_actions - log_density.detach().mean())
            / 10,
            "behavior": -logged.mean() / 10,
        }
        if self.settings.cql:
            anything = torch.rand(CQL_ACTIONS, *taken.shape, device=taken.device)
            others = torch.cat([anything, proposed.detach()[None], taken[None]])
            best = self.critic(state.expand(len(others), -1, -1), others).logsumexp(0)
            losses["cql"] = self.settings.cql * (best - values).mean()
        return losses

    def reward(self, hit: Tensor, log_ratio: Tensor) -> Tensor:
        """Equation 1, times the clipped ratio of the actor's density to the behaviour policy's."""
        ratio = log_ratio.exp().clamp(self.settings.clip_low, self.settings.clip_high)
        return (hit - 1) * (ratio if self.settings.rescale else 1)
