"""Fit a model with latent nodes by Gaussian maximum likelihood, from the measured covariances.

With A = (I - B)⁻¹, all nodes have the covariance C = A Ω Aᵀ, and the measured ones its block Σ.
The derivative of Σ in one entry of B or Ω is u vᵀ + v uᵀ: for the edge j -> i, u is column i of A
and v column j of C; for the noise of i, v is u / 2. The score and the information follow from u and
v. Errors are sandwich estimates, so they do not assume normal data [1].

References
----------
.. [1] Bollen (1989). Structural Equations with Latent Variables. Wiley.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import linalg, optimize
from sympy import Symbol

from causalgcrl.arrays import Floats
from causalgcrl.errors import InputError, brief
from causalgcrl.sem.least_squares import Parameter, fit_equations, linear_form
from causalgcrl.sem.moments import Equations

MAX_NODES, MAX_EDGES = 300, 1500
_STARTS = 5
_SETTLED = 1e-4
"""The largest scaled gradient at which a search counts as having found a maximum."""
_FLAT = 1e-9
"""An eigenvalue of the scaled information below this is a direction that data cannot see."""


def fit_with_latents(
    equations: Equations, values: pd.DataFrame, labels: Mapping[Symbol, str]
) -> tuple[dict[Symbol, Parameter], set[Symbol]]:
    """Every symbol's estimate, and the symbols for which other values would fit as well.

    Those may only describe hidden causes. If an effect of a measured node is among them, the model
    is refused.
    """
    if len(equations.parents) > MAX_NODES or sum(map(len, equations.parents.values())) > MAX_EDGES:
        limit = f"{MAX_NODES} nodes and {MAX_EDGES:,} edges"
        raise InputError(f"a fit with latent nodes may have {limit}. Lower the horizon.")
    likelihood = _Likelihood(equations, values)
    naive = fit_equations(equations, values)
    rng = np.random.default_rng(0)
    optima = [likelihood.maximum(likelihood.start(naive, rng)) for _ in range(_STARTS)]
    lowest, best = min(optima, key=lambda optimum: optimum[0])
    if lowest == np.inf:
        cure = "Share coefficients between steps, write numbers on some, or check the graph."
        raise InputError(f"the fit with latent nodes does not converge. {cure}")
    influence, vague = likelihood.influence(best)
    errors = np.linalg.norm(influence, axis=0)
    for loss, other in optima:
        if loss - lowest < _FLAT:  # A second solution, apart from a latent node's sign.
            vague |= np.abs(np.abs(other) - np.abs(best)) > errors
    unidentified = {symbol for symbol, flag in zip(likelihood.symbols, vague, strict=True) if flag}
    if needed := sorted(labels[s] for s in unidentified & _effects(equations, set(values))):
        raise InputError(
            f"the data cannot determine {brief(needed)}: with these latent nodes, other values fit"
            " as well. Measure the hidden cause or an instrument, or write a number on the edge."
        )
    return dict(
        zip(likelihood.symbols, map(Parameter, best, influence.T), strict=True)
    ), unidentified


def _effects(equations: Equations, measured: set[str]) -> set[Symbol]:
    """The symbols on paths that start at measured nodes."""
    reached, symbols = set(measured), set()
    for node, parents in equations.parents.items():
        for parent in reached.intersection(parents):
            reached.add(node)
            symbols |= parents[parent].free_symbols
    return symbols


class _Likelihood:
    """The entries of B and then of Ω are `constants + weights @ point`, for a point of symbols."""

    def __init__(self, equations: Equations, values: pd.DataFrame) -> None:
        assert equations.noise is not None
        rank = equations.rank
        edges = [(p, node) for node, parents in equations.parents.items() for p in parents]
        entries = [equations.parents[node][parent] for parent, node in edges]
        entries += [equations.noise[node] for node in rank]
        forms = [linear_form(entry) for entry in entries]
        self.symbols = sorted({symbol for _, weights in forms for symbol in weights}, key=str)
        self.constants = np.array([constant for constant, _ in forms])
        self.weights = np.array([[w.get(s, 0.0) for s in self.symbols] for _, w in forms])
        self.is_variance = self.weights[len(edges) :].any(axis=0)
        self.tails = np.array([rank[parent] for parent, _ in edges], dtype=int)
        self.heads = np.array([rank[node] for _, node in edges], dtype=int)
        self.measured = [rank[node] for node in values]
        self.rows = (values - values.mean()).to_numpy()
        self.sample = np.atleast_2d(np.cov(self.rows, rowvar=False))
        self.spreads = np.ones(len(rank))
        self.spreads[self.measured] = spreads = np.sqrt(self.sample.diagonal())
        if (
            not spreads.all()
            or linalg.eigvalsh(self.sample / np.outer(spreads, spreads))[0] < _FLAT
        ):
            raise InputError(
                "a fit with latent nodes needs more rows than nodes, and no node that is constant"
                " or that others determine."
            )

    def start(self, naive: Mapping[Symbol, Parameter], rng: np.random.Generator) -> Floats:
        """Least squares without the latent nodes, whose own coefficients are drawn."""
        sizes = np.concatenate([self.spreads[self.heads], self.spreads**2])
        point = sizes[np.abs(self.weights).argmax(axis=0)] * rng.uniform(
            0.2, 0.8, len(self.symbols)
        )
        point *= np.where(self.is_variance, 1, rng.choice([-1, 1], len(point)))
        for place, symbol in enumerate(self.symbols):
            if symbol in naive:
                point[place] = naive[symbol].value
        return np.asarray(point)

    def maximum(self, start: Floats) -> tuple[float, Floats]:
        """Fisher scoring in a trust region. Variances move by factors, and so stay positive."""
        units = np.sqrt(self._derivatives(start)[2].diagonal())
        units = np.where(self.is_variance | (units == 0), 1, units)

        def point_at(step: Floats) -> Floats:
            factors = np.exp(np.where(self.is_variance, step, 0))
            return np.where(self.is_variance, start * factors, start + step / units)

        def derivatives(step: Floats) -> tuple[float, Floats, Floats]:
            loss, gradient, information = self._derivatives(point := point_at(step))
            chain = np.where(self.is_variance, point, 1 / units)
            return loss, gradient * chain, information * np.outer(chain, chain)

        result = optimize.minimize(
            lambda step: derivatives(step)[:2],
            np.zeros(len(start)),
            jac=True,
            hess=lambda step: derivatives(step)[2] + _FLAT * np.eye(len(step)),
            method="trust-ncg",
            options={"gtol": 1e-7, "maxiter": 300, "max_trust_radius": 3},
        )
        settled = np.abs(result.jac).max() < _SETTLED
        return result.fun if settled else np.inf, point_at(result.x)

    def influence(self, point: Floats) -> tuple[Floats, np.ndarray]:
        """Each row's share of each symbol's error, and which symbols the data leave open."""
        covariance, u, v = self._implied(point)
        precision = np.linalg.inv(covariance)
        whitened = self.rows @ precision
        scores = ((whitened @ u) * (whitened @ v)) @ self.weights
        information = self._derivatives(point)[2]
        units = np.sqrt(information.diagonal())
        units = np.where(units > 0, units, 1)
        curvatures, directions = linalg.eigh(information / np.outer(units, units))
        flat = curvatures < _FLAT
        seen = directions[:, ~flat] / units[:, None]
        inverse = seen / curvatures[~flat] @ seen.T
        vague = (directions[:, flat] ** 2).sum(axis=1) > _FLAT
        return (scores - scores.mean(axis=0)) @ inverse / len(scores), vague

    def _implied(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Σ, and the u and v of each entry as columns."""
        coefficients, noise = np.split(self.constants + self.weights @ point, [len(self.heads)])
        identity = np.eye(len(noise))
        direct = np.zeros_like(identity)
        direct[self.heads, self.tails] = coefficients
        totals = linalg.solve_triangular(identity - direct, identity, lower=True)
        effects = totals[self.measured]
        covariances = (effects * noise) @ totals.T
        u = np.hstack([effects[:, self.heads], effects])
        v = np.hstack([covariances[:, self.tails], effects / 2])
        return covariances[:, self.measured], u, v

    def _derivatives(self, point: Floats) -> tuple[float, Floats, Floats]:
        """Minus a row's mean log likelihood, its gradient, and the expected information."""
        covariance, u, v = self._implied(point)
        try:
            precision = np.linalg.inv(covariance)
        except np.linalg.LinAlgError:
            raise InputError("the noises written as 0 do not fit the data. Remove them.") from None
        loss = (np.linalg.slogdet(covariance)[1] + (precision * self.sample).sum()) / 2
        misfit = precision - precision @ self.sample @ precision
        gradient = (u * (misfit @ v)).sum(axis=0) @ self.weights
        mixed = u.T @ precision @ v
        information = (u.T @ precision @ u) * (v.T @ precision @ v) + mixed * mixed.T
        return loss, gradient, self.weights.T @ information @ self.weights
