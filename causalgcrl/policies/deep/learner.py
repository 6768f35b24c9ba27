"""What all the deep learners share: fitting a log, acting in its units, and saving."""

from abc import abstractmethod
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from causalgcrl.arrays import Bools, Floats, Numbers
from causalgcrl.data.history import History
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError, brief
from causalgcrl.policies.base import Policy
from causalgcrl.policies.deep.network import HistoryNetwork, State
from causalgcrl.policies.deep.training import train
from causalgcrl.policies.deep.windows import MEMORY, Windows
from causalgcrl.policies.scaling import LevelScaling
from causalgcrl.policies.support import Support

Net = TypeVar("Net", bound=HistoryNetwork)
CHUNK = 2048
"""Histories are read this many at a time, which bounds the memory of a decision."""
LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("averaging", "discount", "dropout"), (0, 0.999)),
    **dict.fromkeys(("hidden", "layer", "windows", "candidates"), (2, 4096)),
    **dict.fromkeys(("traits", "rounds", "lookahead"), (1, 64)),
    "batch": (1, 16384),
    "seed": (0, 2**63 - 1),
    "goals": (0, 100),
    "hit_ratio": (0, 1),
    "rate": (1e-8, 1),
}
"""Other whole-number settings run from 1, and other numbers from 0, to ten million."""


@dataclass(kw_only=True, eq=False)
class Learner(Policy, Generic[Net]):
    """A goal-conditioned policy that reads histories with a recurrent network.

    A history that is shorter than the others in its batch begins with rows of NaN.

    Parameters
    ----------
    hidden : int
        The size of the history's representation.
    updates : int
        The steps of AdamW.
    windows : int
        Stretches of episodes, of up to 64 steps, in each update.
    rate, decay : float
        AdamW's learning rate and weight decay.
    sparsity : float
        A group lasso that drops the columns that predict nothing. It fades as the log grows.
    averaging : float
        If positive, keep a moving average of the weights that decays by this much.
    logarithms : bool
        Whether to take the logarithm of columns that span orders of magnitude.
    supported : bool
        Whether to keep to the actions that the log supports, and refuse goals far outside it.
    seed : int
        Seeds the weights and the batches.
    device : str, optional
        By default, a CUDA GPU where there is one.
    """

    hidden: int = 32
    updates: int = 2000
    windows: int = 32
    rate: float = 0.01
    decay: float = 0.2
    sparsity: float = 0.5
    averaging: float = 0.0
    logarithms: bool = True
    supported: bool = True
    seed: int = 0
    device: str | None = None

    forecasts: ClassVar[bool] = True
    """Whether it predicts outcomes, so that held-out episodes can choose its checkpoint."""
    continuous_only: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type in (int, float):
                value, whole = getattr(self, field.name), field.type is int
                low, high = LIMITS.get(field.name, (int(whole), 10**7))
                if not (isinstance(value, Integral if whole else Real) and low <= value <= high):  # type: ignore[operator]
                    raise InputError(
                        f"{type(self).__name__}'s {field.name} is {value!r}. "
                        f"Give a {'whole ' * whole}number from {low:,} to {high:,}."
                    )
                setattr(self, field.name, (int if whole else float)(getattr(self, field.name)))

    @abstractmethod
    def build(self, scaling: LevelScaling) -> Net:
        """An untrained network."""

    @abstractmethod
    def decide(self, state: State, goal: Tensor, remaining: int | None) -> Floats:
        """Actions between 0 and 1, towards a goal given in levels."""

    def summarise(self, features: Tensor, known: Tensor) -> State:
        """`known` marks the steps whose action and change in each outcome were observed."""
        return self.network_.summarise(features)

    def fit(self, data: Any, score: Callable[[Self], float] | None = None, **columns: Any) -> Self:
        """Learn from a log, and keep the best of twenty checkpoints. `scores_` holds their scores.

        Parameters
        ----------
        data : Trajectories, path, DataFrame or mapping
            Anything that `read_trajectories` takes.
        score : function, optional
            Scores the policy, lowest best. By default a model of outcomes keeps the checkpoint
            that best predicts a tenth of the episodes, held out, and other learners keep the last.
        **columns
            The options of `read_trajectories`.
        """
        with self._fitting(data, columns) as log:
            self._fit(log, score)
        return self

    def _schema(self, data: Trajectories) -> Schema:
        schema = Schema.of(data)
        return schema if self.supported else replace(schema, goal_range=_open(data.goal_names))

    def _fit(self, data: Trajectories, score: Callable[[Self], float] | None = None) -> None:
        rng, device = np.random.default_rng(self.seed), self.place()
        scaling = LevelScaling.fit(data, logarithms=self.logarithms)
        self._check(data, scaling)
        self.scaling_ = scaling
        learn, held = Windows(data, scaling, device), None
        if score is None and self.forecasts and data.n_episodes >= 20:
            aside = rng.permutation(data.n_episodes) % 10 == 0
            rest, test = (Windows(data.select(part), scaling, device) for part in (~aside, aside))
            if len(rest) and len(test):
                learn, held = rest, test.sample(256, rng)
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(self.seed)
            network = self.build(scaling).to(device)
            network.prepare(data, scaling, rng)
            self.scores_: dict[int, float] = {}
            schedule = {
                key: getattr(self, key) for key in ("updates", "rate", "decay", "averaging")
            }
            schedule["lasso"] = self.sparsity / len(learn) ** 0.5
            best: Any = None
            for update, kept in train(
                network, lambda: learn.sample(self.windows, rng), rng, **schedule
            ):
                self.network_: Net = kept  # type: ignore[assignment]
                with torch.no_grad():
                    if held is not None:
                        error = kept.losses(held, np.random.default_rng(0))["outcomes"]
                        self.scores_[update] = float(error)
                    elif score is not None:
                        self.scores_[update] = float(np.nan_to_num(score(self), nan=np.inf))
                if not any(self.scores_[update] > other for other in self.scores_.values()):
                    best = deepcopy(kept.state_dict())
        self.network_.load_state_dict(best)
        self.network_.requires_grad_(False)

    def act_encoded(
        self,
        history: History,
        goals: Floats | None = None,
        remaining: int | None = None,
        mask: Bools | None = None,
    ) -> Floats:
        if self.supported or self.schema_.action_table is not None:
            return super().act_encoded(history, goals, remaining, mask)
        return self._act(history, goals, remaining, None)

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        return self.scaling_.from_unit(self._apply(self.decide, history, goals, remaining))

    def _saved(self) -> dict[str, Any]:
        weights = {k: v.cpu().numpy() for k, v in self.network_.state_dict().items()}
        return vars(self) | {"network_": weights, "scaling_": asdict(self.scaling_), "device": None}

    def _restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
        self.scaling_ = LevelScaling(**state["scaling_"])
        with torch.device("meta"):  # No memory is taken for sizes that the file only claims.
            network = self.build(self.scaling_)
        weights = {name: torch.tensor(array) for name, array in state["network_"].items()}
        network.load_state_dict(weights, assign=True)
        self.network_ = network.eval().requires_grad_(False)

    @classmethod
    def _of_version_1(cls, header: dict[str, Any], arrays: dict[str, Numbers]) -> Self:
        """Such a file has no range of states or goals and, but for a planner's, no support."""
        parts: dict[str, Any] = {"scaling_": {}, "network_": {}}
        for key, array in arrays.items():
            part, name = key.replace(".habit.", ".behavior.").split(".", 1)
            parts[f"{part}_"][name] = array
        anchors = parts["network_"].pop("anchors", None)
        policy = cls(**header["settings"], supported=anchors is not None)
        policy._restore(parts)
        (states, actions, goals), scaling = map(tuple, header["names"]), policy.scaling_
        doses = np.stack([scaling.low, scaling.high])
        policy.schema_ = Schema(states, actions, goals, {}, None, doses, _open(goals))
        logged = (doses if anchors is None else scaling.from_unit(anchors))[:, None]
        unknown = np.resize(_open(states), (len(logged), 1, len(states)))
        policy.support_ = Support(Trajectories.from_arrays(unknown, logged), policy.schema_)
        return policy

    def _move(self, device: str | None) -> None:
        self.device = device
        self.network_.to(self.place())

    def place(self) -> torch.device:
        try:
            name = self.device or ("cuda" if torch.cuda.is_available() else "cpu")
            return torch.empty(0, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"Cannot use device {self.device!r} ({error}). Try 'cpu'.") from error

    def _check(self, data: Trajectories, scaling: LevelScaling) -> None:
        name = type(self).__name__
        if self.continuous_only and data.action_table is not None:
            raise InputError(
                f"{data.source} has only {len(data.action_table)} distinct actions, and {name} "
                "needs continuous ones. Use a learner in causalgcrl.policies."
            )
        outcomes = scaling.levels(data.states)[:, : scaling.n_outcomes]
        miss = np.square(outcomes - scaling.goals(data.achieved))
        if self.forecasts and not np.nanmean(miss) < 1e-3:
            raise InputError(
                f"{name} must see the goal ({brief(data.goal_names)}) when it acts, and the states "
                f"of {data.source} do not show it. Add the goal's columns to the state."
            )

    @torch.no_grad()
    def _apply(
        self,
        rule: Callable[[State, Tensor, Any], Floats],
        history: History,
        goals: Floats | None,
        remaining: int | None,
    ) -> Floats:
        """Run a rule on each chunk of some encoded histories."""
        assert goals is not None
        states, actions = history.states, history.actions
        if not (seen := np.isfinite(states).any(axis=(1, 2))).all():
            raise InputError(f"History {seen.argmin()} has no observed state. Give at least one.")
        levels = torch.as_tensor(self.scaling_.goals(goals)).to(self.network_.stride)
        chunks = [slice(start, start + CHUNK) for start in range(0, len(states), CHUNK)]
        chosen = [rule(self._read(states[c], actions[c]), levels[c], remaining) for c in chunks]
        return np.concatenate(chosen)

    def _read(self, states: Floats, actions: Floats) -> State:
        """Summarise the histories, those of one length together."""
        begins = np.isfinite(states).any(axis=2).argmax(axis=1)
        begins, parts = np.maximum(begins, states.shape[1] - MEMORY), []
        for begin in np.unique(begins):
            seen = states[begins == begin, begin:]
            taken = np.pad(actions[begins == begin, begin:], ((0, 0), (0, 1), (0, 0)))
            n, steps, width = seen.shape
            levels = self.scaling_.levels(seen.reshape(-1, width))
            features = self.scaling_.features(
                levels,
                taken.reshape(n * steps, -1),
                np.arange(n * steps) % steps == 0,
            )
            batch = torch.as_tensor(features).to(self.network_.stride).view(n, steps, -1)
            changes = np.diff(levels.reshape(n, steps, -1)[..., : self.scaling_.n_outcomes], axis=1)
            known = np.isfinite(changes + taken[:, :-1].sum(axis=2, keepdims=True))
            parts.append(self.summarise(batch, torch.as_tensor(known).to(batch)))
        order = np.argsort(np.argsort(begins, kind="stable"))
        return [torch.cat(pieces)[order] for pieces in zip(*parts, strict=True)]


def _open(names: tuple[str, ...]) -> Floats:
    """A range that refuses no goal."""
    return np.outer([-np.inf, np.inf], np.ones(len(names)))
