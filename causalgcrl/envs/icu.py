"""The semi-synthetic intensive care unit (GIFT, appendix C.2).

Two outcomes drift with a patient's own trend and with vital signs that nothing affects. Three
treatments act on them for up to 20 hours:

    Y[t] = α_S S(t) + α_g g(t) + α_f f(X[t]) + Σ_k min_l β_l ψ(A_l[t-k]) / √k

The minimum leaves the second treatment, whose β is positive, all but inert.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.data.history import History
from causalgcrl.envs.dosing import DoseSimulator, assign, response
from causalgcrl.envs.simulator import Transition
from causalgcrl.envs.vitals import ROLES, Vitals

if TYPE_CHECKING:
    import networkx as nx

OUTCOME_VITALS = (("heart_rate", "glucose", "sodium"), ("heart_rate", "glucose", "anion_gap"))
SPLINE, PROCESS, VITALS, WHITE = np.array([[2, 3.5], [0.4, 0.5], [0.9, 1], [0.005, 0.001]])
"""For each outcome: α_S, α_g, α_f, and the variance of the white noise in g."""
TRENDS = [[1, 0.9, 0, -0.5, -1], [1, 1, 0.5, 0.2, 0.2], [-0.3, -0.2, -0.2, -0.3, -0.2]]
ASSIGNMENT = (  # the vitals and outcomes that it follows, its window, Δ_A and Δ_X
    (("urea", "glucose", "sodium"), [0], 3, 2.5, 1.5),
    (("resistance", "bicarbonate", "anion_gap"), [0, 1], 3, 2.0, 2.0),
    (("urine", "glucose", "sodium", "resistance", "magnesium", "anion_gap"), [1], 5, 1.5, 1.0),
)
LASTING, BRIEF = 20, 7
"""The hours for which the first two treatments act, and the third."""


@dataclass(frozen=True, slots=True, eq=False)
class Course:
    """What would happen to each patient untreated, by hour."""

    vitals: Floats
    trend: Floats
    """The smooth part of the outcomes that the vitals do not explain."""
    untreated: Floats


class ICU(DoseSimulator[Course]):
    """Two outcomes and three treatments, both driven by hourly vitals.

    Parameters
    ----------
    vitals : Vitals, optional
        By default generated ones.
    seed : int
        Draws the functions that link the vitals to the rest.
    """

    action_names = ("treatment1", "treatment2", "treatment3")
    goal_names = ("y1", "y2")

    def __init__(self, vitals: Vitals | None = None, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.vitals = vitals or Vitals()
        self.horizon = self.vitals.hours - 1
        self.state_names = (*self.goal_names, *self.vitals.names)
        width = len(self.vitals.names)
        self._drivers = [_RandomFunction(roles, width, 0.005, 40, rng) for roles in OUTCOME_VITALS]
        self._assignments = [_RandomFunction(rule[0], width, 0.01, 30, rng) for rule in ASSIGNMENT]

    def start(self, n: int, rng: Rng) -> tuple[Floats, Course]:
        from scipy.interpolate import BSpline

        vitals, hours = self.vitals.sample(n, rng), np.arange(self.vitals.hours)
        splines = BSpline(np.arange(-400, 501, 100), np.transpose(TRENDS), 4)(hours).T
        gap = np.sqrt(5) * abs(hours - hours[:, None]) / 25
        matern = (1 + gap + gap**2 / 3) * np.exp(-gap) + 1e-9 * np.eye(len(hours))
        process = np.linalg.cholesky(matern) @ rng.normal(size=(n, len(hours), 2))
        spline = splines[rng.choice(3, (n, 2), p=[0.35, 0.35, 0.3])].transpose(0, 2, 1)
        trend = SPLINE * spline + PROCESS * process
        white = PROCESS * np.sqrt(WHITE) * rng.normal(size=trend.shape)
        untreated = trend + white + self._driven(vitals)
        return np.hstack([untreated[:, 0], vitals[:, 0]]), Course(vitals, trend, untreated)

    def step(self, history: History, hidden: Course, actions: Floats, rng: Rng) -> Transition:
        then = np.arange(len(history)), _hour(history) + 1
        outcomes = hidden.untreated[then] + _effect(history, actions[:, None, None])[:, 0]
        fall = (history.states[:, -1, :2] - outcomes).mean(axis=1)
        return Transition(np.hstack([outcomes, hidden.vitals[then]]), fall)

    def forecast(self, history: History, hidden: Course, plans: Floats) -> Floats:
        """Knows each patient's trend, but not the vitals to come: they regress to their mean."""
        steps = plans.shape[2]
        vitals = history.states[:, -1, 2:] * self.vitals.persistence**steps
        trend = hidden.trend[np.arange(len(history)), _hour(history) + steps]
        return np.asarray((trend + self._driven(vitals))[:, None] + _effect(history, plans))

    def behave(self, history: History, hidden: Course, rng: Rng) -> tuple[Floats, None]:
        logits = [
            1
            + on_outcomes * np.nanmean(history.states[:, -window - 1 :, outcomes], axis=(1, 2))
            + on_vitals * assignment(history.states[:, -1, 2:])
            for assignment, (_, outcomes, window, on_outcomes, on_vitals) in zip(
                self._assignments, ASSIGNMENT, strict=True
            )
        ]
        return assign((1 + np.tanh(np.column_stack(logits) / 2)) / 2, rng), None

    def graph(self) -> nx.DiGraph[str]:
        """S is the outcomes, X the vitals, A the treatments and U the patient's own trend."""
        from causalgcrl.graph.reading.building import build_graph

        edges = [
            "X[t] -> X[t+1], S[t], A[t]",
            "U -> S[t]",
            "S[t], S[t+1] -> R[t]",
            *(f"A[t] -> S[t+{lag}]" for lag in range(1, min(LASTING, self.horizon) + 1)),
            *(f"S[t] -> A[t+{lag}]" for lag in range(min(5, self.horizon) + 1)),
        ]
        if self.vitals.stays is not None:  # Real vitals remember more than the last hour.
            edges.append("W -> X[t]")
        latent = ["U"] if self.vitals.stays is None else ["U", "W"]
        roles = {"state": ["S", "X"]}
        return build_graph(edges, horizon=self.horizon + 1, latent=latent, roles=roles)

    def _driven(self, vitals: Floats) -> Floats:
        return np.asarray(VITALS * np.stack([driver(vitals) for driver in self._drivers], axis=-1))


class _RandomFunction:
    """A draw from a Gaussian process over some of the vitals, by 100 random Fourier features."""

    def __init__(self, roles: tuple[str, ...], width: int, gamma: float, scale: float, rng: Rng):
        self.columns = [ROLES.index(role) % width for role in roles]
        self.frequencies = rng.normal(0, np.sqrt(2 * gamma), (len(roles), 100))
        self.phases = rng.uniform(0, 2 * np.pi, 100)
        self.weights = np.sqrt(0.02) * rng.normal(0, scale / 10, 100)

    def __call__(self, vitals: Floats) -> Floats:
        angles = vitals[..., self.columns] @ self.frequencies + self.phases
        return np.asarray(np.cos(angles, dtype=np.float32) @ self.weights)


def _hour(history: History) -> Ints:
    return np.asarray(np.isfinite(history.states[:, :, 0]).sum(axis=1) - 1)


def _effect(history: History, plans: Floats) -> Floats:
    """The treatments' total effect on the outcomes, (n, plans, 2), when `plans` end."""

    def total(doses: Floats, since: int) -> Floats:
        lag = since + np.arange(doses.shape[-2], 0, -1)
        first, second, third = np.moveaxis(response(doses) * [-1, 1, -0.75], -1, 0)
        effects = np.minimum(first, second), np.minimum(first, np.where(lag <= BRIEF, third, 1))
        return np.stack([effect @ ((lag <= LASTING) / np.sqrt(lag)) for effect in effects], -1)

    return total(history.actions[:, None, -LASTING:], plans.shape[2]) + total(plans, 0)
