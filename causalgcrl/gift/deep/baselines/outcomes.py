"""The interface of an outcome model, and the two planners that search one (appendix G.2 to G.4)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from causalgcrl.arrays import Floats, Rng
from causalgcrl.data.history import History
from causalgcrl.errors import InputError, suggest
from causalgcrl.policies.deep.layers import average, join, mlp
from causalgcrl.policies.deep.learner import Learner
from causalgcrl.policies.deep.network import HistoryNetwork, State
from causalgcrl.policies.deep.windows import MEMORY, Batch
from causalgcrl.policies.scaling import LevelScaling
from causalgcrl.policies.search import search

Mode = Literal["step", "episode"]


class OutcomeModel(HistoryNetwork):
    """Represents a history, and predicts from that and an action how the outcomes will change.

    A forecast feeds its own predictions back. It cannot know the other states, and holds them.
    """

    def __init__(self, scaling: LevelScaling, hidden: int) -> None:
        super().__init__(scaling)
        self.head = mlp(hidden + self.n_actions, 2 * hidden, self.n_outcomes, activation=nn.ELU)

    @abstractmethod
    def encode(self, features: Tensor) -> tuple[Tensor, State]:
        """The representation at every step, and the memory from which `advance` goes on."""

    @abstractmethod
    def advance(self, features: Tensor, memory: State) -> tuple[Tensor, State]:
        """The representation and memory one step later, given that step's features."""

    def predict(self, representation: Tensor, actions: Tensor) -> Tensor:
        return self.head(join(representation, 4 * actions - 2))

    def summarise(self, features: Tensor) -> State:
        representations, memory = self.encode(features)
        return [representations[:, -1], features[:, -1], *memory]

    def cost(self, state: State, plan: Tensor, goal: Tensor) -> Tensor:
        """Equation 21, for plans of shape (n, steps, action columns)."""
        representation, features, *memory = state
        for step, actions in enumerate(plan.unbind(1)):
            if step:
                representation, memory = self.advance(features, memory)
            changes = self.predict(representation, actions)
            held = nn.functional.pad(changes, (0, self.n_levels - self.n_outcomes))
            features = self.following(features, held, actions)
        return (features[:, : self.n_outcomes] - goal).square().sum(-1)

    def error(self, representations: Tensor, batch: Batch, weights: Tensor | float = 1) -> Tensor:
        """The mean squared error of the predicted changes."""
        g = self.n_outcomes
        errors = self.predict(representations, batch.actions) - batch.changes[..., :g]
        return average(errors**2, batch.known[..., :g] * weights)

    def blinded(self, features: Tensor, rng: Rng) -> Tensor:
        """Hold the other states from a random step of half the windows on, as a forecast will."""
        (n, steps, _), g, levels = features.shape, self.n_outcomes, self.n_levels
        cut = torch.as_tensor(rng.integers(2 * steps, size=(n, 1, 1)), device=features.device)
        step = torch.arange(steps, device=features.device)[:, None]
        blind = features.clone()
        blind[..., g:levels] = features[..., g:levels].take_along_dim(step.minimum(cut), dim=1)
        blind[..., levels + g : 2 * levels] *= step <= cut
        return blind


@dataclass(kw_only=True, eq=False)
class OutcomePolicy(Learner[OutcomeModel]):
    """Chooses actions by gradient descent on an outcome model. The search needs no new fit.

    Parameters
    ----------
    mode : {"step", "episode"}
        `step` aims one action straight at the goal (Algorithm 1). With `episode`, `act` takes the
        first action of a fresh `plan`; the paper carries one plan out to its end.
    iterations : int
        The steps of the descent.
    converge : bool
        Start from the best of 16 constant plans, with large steps that shrink. Otherwise it is the
        paper's search: Adam at 0.01 from doses of 0.5 to 0.73, which cannot reach low ones in time.
    **settings
        Those of `causalgcrl.policies.deep.learner.Learner`.
    """

    mode: Mode = "step"
    iterations: int = 100
    converge: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in get_args(Mode):
            raise InputError(f"Unknown mode {self.mode!r}. {suggest(self.mode, get_args(Mode))}")

    def plan(self, history: History, goal: Floats, steps: int) -> Floats:
        """A whole sequence of actions, (n, steps, action columns), by Algorithm 2.

        Parameters
        ----------
        history, goal
            As in `act`.
        steps : int
            How many actions to plan.
        """
        self._need_fit()
        if not 1 <= steps <= MEMORY:
            raise InputError(f"A plan has 1 to {MEMORY} steps, not {steps}. Plan in stages.")
        past = self.schema_.history(history)
        planned = self._apply(self._descend, past, self._goals(goal, len(past)), steps)
        actions = self.scaling_.from_unit(planned)
        return self.support_.project(actions) if self.supported else actions

    def decide(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        steps = min(remaining or 1, MEMORY) if self.mode == "episode" else 1
        return self._descend(state, goal, steps)[:, 0]

    def _start(self, state: State, goal: Tensor, steps: int) -> Tensor:
        """The logits that a descent begins from, (n, 1 or steps, action columns)."""
        model, shape = self.network_, (len(goal), self.network_.n_actions)
        if not self.converge:  # One draw serves all, so a plan does not depend on its batch.
            seeded = torch.Generator().manual_seed(self.seed)
            return torch.rand(steps, shape[1], generator=seeded).to(goal)

        def cost(candidates: Floats) -> Floats:
            plans = torch.as_tensor(candidates).to(goal)[:, :, None].expand(-1, -1, steps, -1)
            costs = [model.cost(state, plan, goal) for plan in plans.unbind(1)]
            return torch.stack(costs, dim=1).cpu().numpy()

        best = search(cost, np.full(shape, 0.05), np.full(shape, 0.95), candidates=8, rounds=1)
        return torch.as_tensor(best).to(goal).logit()[:, None]

    def _descend(self, state: State, goal: Tensor, steps: int) -> Floats:
        model = self.network_
        logits = self._start(state, goal, steps).expand(len(goal), steps, -1).clone()
        rate, memory = (0.3, (0.7, 0.9)) if self.converge else (0.01, (0.9, 0.999))
        optimiser = torch.optim.Adam([logits.requires_grad_()], rate, memory, eps=1e-12, fused=True)
        for iteration in range(self.iterations):
            if self.converge:
                optimiser.param_groups[0]["lr"] = rate * (1 - iteration / self.iterations) ** 2
            with torch.enable_grad():
                total = model.cost(state, logits.sigmoid(), goal).sum()
            (logits.grad,) = torch.autograd.grad(total, logits)
            optimiser.step()
        return logits.detach().sigmoid().cpu().numpy()
