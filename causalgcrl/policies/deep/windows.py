"""Minibatches of a log: stretches of episodes, so that one recurrent pass serves many steps."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from causalgcrl.arrays import Bools, Ints, Rng
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.policies.scaling import LARGEST_CHANGE, LevelScaling

MEMORY = 64
"""The most states of an episode that a network sees at once."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Tensors of shape (windows, steps, ...). A short window ends in padding, never `known`."""

    features: Tensor
    actions: Tensor
    changes: Tensor
    """How each level changed after the action, in strides."""
    known: Tensor
    """1 where that change was observed, else 0."""
    usable: Bools
    """Where the step's outcomes were observed, in a row of the same window."""
    rows: Ints

    def pick(self, count: int, rng: Rng) -> tuple[Ints, Ints]:
        """The windows and steps of some usable transitions, drawn with replacement."""
        window, step = np.nonzero(self.usable)
        chosen = rng.integers(len(window), size=count)
        return window[chosen], step[chosen]


class Windows:
    """Draws batches from the unbroken runs of a log's rows."""

    def __init__(self, data: Trajectories, scaling: LevelScaling, device: torch.device) -> None:
        levels, first = scaling.levels(data.states), np.append(True, ~data.linked[:-1])
        changes = np.diff(levels, axis=0, append=np.nan) / scaling.stride
        changes[~(data.linked & data.acted)] = np.nan
        columns = (
            scaling.features(levels, data.actions, first),
            np.nan_to_num(scaling.to_unit(data.actions), nan=0.5, posinf=0.5, neginf=0.5),
            np.nan_to_num(changes).clip(-LARGEST_CHANGE, LARGEST_CHANGE),
            np.isfinite(changes),
        )
        self._columns = [torch.as_tensor(x, dtype=torch.float32, device=device) for x in columns]
        observed = np.isfinite(np.roll(data.achieved, -1, axis=0)).all(axis=1)
        self._usable = data.linked & data.acted & observed
        self._anchors = np.flatnonzero(self._usable)
        self._totals = None if data.weight is None else data.weight[self._anchors].cumsum()
        self._run = np.cumsum(first) - 1
        self._bounds = np.append(np.flatnonzero(first), len(data))
        self._length = min(MEMORY, int(np.diff(self._bounds).max()))

    def __len__(self) -> int:
        return len(self._anchors)

    def sample(self, count: int, rng: Rng) -> Batch:
        """Windows around usable steps. Half start late, as the history of a new patient may."""
        if self._totals is None:
            anchor = rng.choice(self._anchors, count)
        else:  # In proportion to the sampling weights.
            drawn = rng.uniform(0, self._totals[-1], count)
            anchor = self._anchors[np.searchsorted(self._totals, drawn)]
        begin, end = self._bounds[self._run[anchor]], self._bounds[self._run[anchor] + 1]
        late = np.maximum(rng.uniform(-1, 1, count) * np.minimum(end - begin, self._length) / 3, 0)
        start = np.minimum(np.maximum(begin, anchor - self._length + 2) + late.astype(int), anchor)
        rows = start[:, None] + np.arange(self._length)
        inside = rows + 1 < np.minimum(end, start + self._length)[:, None]
        rows = np.minimum(rows, end[:, None] - 1)
        index = torch.as_tensor(rows, device=self._columns[0].device)
        features, actions, changes, known = (column[index] for column in self._columns)
        features[:, 0, changes.shape[2] :] = 0
        known *= torch.as_tensor(inside[..., None], device=known.device)
        return Batch(features, actions, changes, known, inside & self._usable[rows], rows)
