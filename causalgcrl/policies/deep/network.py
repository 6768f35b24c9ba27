"""What the training loop and the learners ask of a network."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from causalgcrl.arrays import Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.policies.deep.layers import join
from causalgcrl.policies.deep.windows import Batch
from causalgcrl.policies.scaling import LevelScaling

State = list[Tensor]
"""What a network keeps of a batch of histories. Each tensor has a row for each history."""


class HistoryNetwork(nn.Module, ABC):
    """Reads the features of `LevelScaling`: levels, their changes, and the action before."""

    stride: Tensor

    def __init__(self, scaling: LevelScaling) -> None:
        super().__init__()
        self.n_outcomes, self.n_levels = scaling.n_outcomes, len(scaling.order)
        self.n_actions = len(scaling.low)
        self.n_features = 2 * self.n_levels + self.n_actions
        self.register_buffer("stride", torch.tensor(scaling.stride, dtype=torch.float32))

    def prepare(self, data: Trajectories, scaling: LevelScaling, rng: Rng) -> None:
        """Take what is needed from the whole log, before training."""

    @abstractmethod
    def losses(self, batch: Batch, rng: Rng) -> dict[str, Tensor]:
        """The terms whose sum one update lowers. Detaching decides what each term trains."""

    @abstractmethod
    def summarise(self, features: Tensor) -> State:
        """All that a decision needs from histories of shape (n, steps, features)."""

    @abstractmethod
    def input_weights(self) -> Tensor:
        """The first layer's weights, with a column for each feature."""

    def gap(self, features: Tensor, goal: Tensor) -> Tensor:
        """How many strides the goal is from the outcomes."""
        return (goal - features[..., : self.n_outcomes]) / self.stride[: self.n_outcomes]

    def goal_features(self, features: Tensor, goal: Tensor) -> Tensor:
        return join(goal, self.gap(features, goal).asinh())

    def following(self, features: Tensor, changes: Tensor, actions: Tensor) -> Tensor:
        """The features of the next step, once `actions` have changed the levels."""
        levels = features[..., : self.n_levels] + changes * self.stride
        return join(levels, changes, 2 * actions - 1)
