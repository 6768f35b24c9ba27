"""Lung tumour growth under chemotherapy and radiotherapy (GIFT, appendix C.1).

The model is that of Geng, Paganetti and Grassberger (2017), with continuous doses:

    V[t+1] = V[t] (1 + ρ ln(K / V[t]) - β_c C[t] - α d[t] - α d[t]² / 10 + ε[t])
    d[t] = 2 ψ(radio[t])        C[t] = C[t-1] / 2 + 5 ψ(chemo[t])

The paper's equation 13 omits the drug that carries over; its predecessor's simulator has it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Floats, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.dosing import DoseSimulator, assign, response
from causalgcrl.envs.simulator import Transition
from causalgcrl.errors import InputError

if TYPE_CHECKING:
    import networkx as nx

FATAL_DIAMETER = 13.0
FATAL_VOLUME = np.pi * FATAL_DIAMETER**3 / 6
CAPACITY = np.pi * 30**3 / 6
CELLS_PER_CM3 = 5.8e8
NOISE = 0.01
WINDOW = 15
"""Doses follow the mean diameter over this many steps before the current one."""
STAGES = np.array(
    [  # patients, mean and standard deviation of the log diameter, largest diameter
        [1432, 1.72, 4.70, 5],
        [128, 1.96, 1.63, 13],
        [1306, 1.91, 9.40, 13],
        [7248, 2.76, 6.87, 13],
        [12840, 3.86, 8.82, 13],
    ]
)


@dataclass(frozen=True, slots=True, eq=False)
class Sensitivities:
    """Each patient's hidden parameters, as columns of shape (n, 1)."""

    growth: Floats
    radio: Floats
    chemo: Floats


@dataclass(frozen=True)
class Tumor(DoseSimulator[Sensitivities]):
    """Volumes are in cm³. An episode ends with death, at 13 cm across, or with recovery.

    Parameters
    ----------
    kappa : float
        How strongly larger tumours get higher doses. At 0, doses are random.
    shifted : bool
        Whether 30% of the doses come from Beta(0.5, 2), as for the paper's Table 1.
    horizon : int
        The number of actions in a full episode.
    """

    kappa: float = 4.0
    shifted: bool = False
    horizon: int = 58

    state_names = ("volume", "type")
    action_names = ("chemo", "radio")
    goal_names = ("volume",)

    def __post_init__(self) -> None:
        if not 0 <= self.kappa < np.inf:
            raise InputError(f"kappa is {self.kappa}. Give a number from 0 up, such as 4.")

    def start(self, n: int, rng: Rng) -> tuple[Floats, Sensitivities]:
        from scipy.special import ndtr, ndtri

        _, mean, spread, largest = rng.choice(STAGES, n, p=STAGES[:, 0] / STAGES[:, 0].sum()).T
        low, high = (ndtr((np.log(bound) - mean) / spread) for bound in (0.3, largest))
        diameter = np.exp(mean + spread * ndtri(rng.uniform(low, high)))
        pairs = np.zeros((n, 2))
        while (redraw := (pairs <= 0).any(axis=1)).any():
            normal = rng.multivariate_normal([0, 0], [[1, 0.87], [0.87, 1]], redraw.sum())
            pairs[redraw] = np.array([0.0398, 7e-5]) + normal * [0.168, 7.23e-3]
        kind = rng.integers(1, 4, (n, 1))
        hidden = Sensitivities(
            growth=pairs[:, 1:],
            radio=pairs[:, :1] + 0.00398 * (kind == 1),
            chemo=rng.normal(0.028, 0.0007, (n, 1)) + 0.0028 * (kind == 3),
        )
        return np.column_stack([np.pi * diameter**3 / 6, kind]), hidden

    def step(
        self, history: History, hidden: Sensitivities, actions: Floats, rng: Rng
    ) -> Transition:
        before, n = history.states[:, -1], len(history)
        noise = rng.normal(0, NOISE, (n, 1))
        volume = _grow(history, hidden, actions[:, None, None], noise)[:, 0]
        volume[rng.random(n) < np.exp(-CELLS_PER_CM3 * volume)] = 0
        ended = (volume == 0) | (volume == FATAL_VOLUME)
        return Transition(np.column_stack([volume, before[:, 1]]), before[:, 0] - volume, ended)

    def forecast(self, history: History, hidden: Sensitivities, plans: Floats) -> Floats:
        return _grow(history, hidden, plans, 0.0)[..., None]

    def behave(self, history: History, hidden: Sensitivities, rng: Rng) -> tuple[Floats, None]:
        n = len(history)
        if history.step == 0:
            return np.zeros((n, 2)), None
        diameter = np.nanmean(np.cbrt(6 / np.pi * history.states[:, -WINDOW - 1 : -1, :1]), axis=1)
        chance = (1 + np.tanh(self.kappa * (diameter / FATAL_DIAMETER - 0.5) / 2)) / 2
        doses = assign(chance.repeat(2, axis=1), rng)
        if self.shifted:
            doses = np.where(rng.random((n, 1)) < 0.3, rng.beta(0.5, 2, (n, 2)), doses)
        return doses, None

    def graph(self) -> nx.DiGraph[str]:
        """S is the volume, A the doses, C the drug in the body and U the hidden parameters."""
        from causalgcrl.graph.reading.building import build_graph

        edges = [
            "A[t] -> C[t]",
            "C[t] -> C[t+1]",
            "S[t], A[t], C[t], U -> S[t+1]",
            "S[t], S[t+1] -> R[t]",
            "type -> U",
            *(f"S[t] -> A[t+{lag}]" for lag in range(1, min(WINDOW, self.horizon) + 1)),
        ]
        return build_graph(edges, horizon=self.horizon + 1, latent=["C", "U"])


def _grow(history: History, hidden: Sensitivities, plans: Floats, noise: Floats | float) -> Floats:
    """The volumes, (n, plans), after `plans`. Death and recovery are final."""
    volume = history.states[:, -1, :1]
    drug = 5 * response(history.actions[:, ::-1, 0]) @ 0.5 ** np.arange(history.step)[:, None]
    for chemo, radio in response(plans).transpose(2, 3, 0, 1):
        drug, gray = drug / 2 + 5 * chemo, 2 * radio
        growth = hidden.growth * np.log(CAPACITY / np.maximum(volume, 1e-300))
        rate = growth - hidden.chemo * drug - hidden.radio * (gray + gray**2 / 10) + noise
        volume = np.where(volume < FATAL_VOLUME, volume * (1 + rate), volume).clip(0, FATAL_VOLUME)
    return volume
