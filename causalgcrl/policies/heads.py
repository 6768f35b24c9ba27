"""How a network's outputs stand for a distribution over actions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.schema import Schema
from causalgcrl.learners.network import categorical

RULED_OUT = -1e4


@dataclass(frozen=True, eq=False)
class Softmax:
    """A logit for each discrete action. A choice is a row of indicators."""

    schema: Schema
    bias: Floats

    def choices(self, actions: Floats) -> Floats:
        """Logged actions as choices."""
        return _indicators(self.schema.action_codes(actions), len(self.bias))

    def actions(self, choices: Floats) -> Floats:
        """Choices as encoded actions."""
        assert self.schema.action_table is not None
        return np.asarray(self.schema.action_table[choices.argmax(axis=1)])

    def choose(self, outputs: Floats, rng: Rng | None) -> Floats:
        """A random choice or, without a generator, the likeliest."""
        noise = 0 if rng is None else rng.gumbel(size=outputs.shape)
        return _indicators((outputs + noise).argmax(axis=1), len(self.bias))

    def loss(self, outputs: Floats, choices: Floats) -> tuple[Floats, Floats]:
        """The negative log likelihood, and its gradient."""
        return categorical(outputs, choices)

    imitation = loss

    def exploration(self, outputs: Floats) -> Floats:
        """The direction that keeps choices varied: the gradient of the entropy."""
        logs = log_softmax(outputs, axis=1)
        terms = np.exp(logs) * logs
        return np.asarray(np.exp(logs) * terms.sum(axis=1, keepdims=True) - terms)

    def rarity(self, outputs: Floats, choices: Floats) -> Floats:
        """By how much a choice's log chance falls under that of a twentieth of an even share."""
        excess = self.loss(outputs, choices)[0] - np.log(20 * len(self.bias))
        return np.asarray(np.maximum(excess, 0))


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A mean and a log standard deviation for each column. A choice is a standardised action."""

    center: Floats
    scale: Floats
    limits: Floats
    whole: Bools

    @property
    def bias(self) -> Floats:
        """The outputs that stand for the logged actions' own mean and spread."""
        return np.zeros(2 * len(self.center))

    def choices(self, actions: Floats) -> Floats:
        """Logged actions as choices."""
        return np.asarray((actions - self.center) / self.scale, dtype=np.float32)

    def actions(self, choices: Floats) -> Floats:
        """Choices as encoded actions, within the logged range."""
        actions = (self.center + self.scale * choices).clip(*self.limits)
        return np.where(self.whole, actions.round(), actions)

    def choose(self, outputs: Floats, rng: Rng | None) -> Floats:
        """A random choice or, without a generator, the likeliest."""
        mean, spread = _moments(outputs)
        return mean if rng is None else mean + spread * rng.standard_normal(mean.shape, np.float32)

    def loss(self, outputs: Floats, choices: Floats) -> tuple[Floats, Floats]:
        """The negative log likelihood, and its gradient."""
        mean, spread = _moments(outputs)
        errors = (mean - choices) / spread
        gradient = np.hstack([errors / spread, (1 - errors**2) * (1 - NARROWEST / spread)])
        return (errors**2 / 2 + np.log(spread)).sum(axis=1), gradient

    def imitation(self, outputs: Floats, choices: Floats) -> tuple[Floats, Floats]:
        """The same with each row scaled by its spread, so that hard rows are not given up on.

        This is the β-NLL of Seitzer et al. (2022), with β = 1/2.
        """
        losses, gradient = self.loss(outputs, choices)
        return losses, gradient * np.tile(_moments(outputs)[1], 2)

    def exploration(self, outputs: Floats) -> Floats:
        """The direction that keeps choices varied: a mean past the limits would clip them all."""
        mean = _moments(outputs)[0]
        return np.hstack([mean.clip(*self.choices(self.limits)) - mean, 0 * mean])

    def rarity(self, outputs: Floats, choices: Floats) -> Floats:
        """By how much a choice lies beyond three standard deviations."""
        mean, spread = _moments(outputs)
        taken = self.choices(self.actions(choices))
        return np.asarray(np.maximum(np.abs(taken - mean) / spread - 3, 0).sum(axis=1))


Head = Softmax | Gaussian
NARROWEST = 0.01


def head_for(schema: Schema, logged: Floats) -> Head:
    """The head that suits a log, which starts at the distribution of its `logged` actions."""
    if schema.action_table is not None:
        counts = np.bincount(schema.action_codes(logged), minlength=len(schema.action_table))
        return Softmax(schema, np.log(counts + 0.5) - np.log(counts.sum()))
    whole = (logged == logged.round()).all(axis=0)
    return Gaussian(logged.mean(axis=0), logged.std(axis=0) + 1e-12, schema.action_range, whole)


def masked(outputs: Floats, allowed: Bools | None) -> Floats:
    """Outputs that leave no chance to the discrete actions that are not `allowed`."""
    return outputs if allowed is None else np.where(allowed, outputs, np.float32(RULED_OUT))


def _indicators(codes: Ints, count: int) -> Floats:
    return np.asarray(np.eye(count, dtype=np.float32)[codes])


def _moments(outputs: Floats) -> tuple[Floats, Floats]:
    mean, logs = np.hsplit(outputs, 2)
    return mean, NARROWEST + np.exp(np.minimum(logs, 1))
