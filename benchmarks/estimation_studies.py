"""Simulated studies with known effects, kept apart from those that the estimator was built on.

Each study is a function of a generator, a size, and what is `bent`. With nothing bent, main-term
GLMs are right for both the outcome and the weights. "outcome" and "weights" each add terms that
such a model lacks. Given `do`, it returns the outcome of everyone under that treatment instead.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import causalgcrl as cg


def coin(rng, logit):
    return (rng.random(len(logit)) < expit(logit)).astype(int)


def clinic(rng, n, bent, do=None):
    """A drug, a text covariate, and an outcome that a fifth of the patients lack."""
    age, score = rng.normal(size=n), rng.uniform(-1.7, 1.7, n)
    site = rng.choice(["north", "south", "west"], n, p=[0.5, 0.3, 0.2])
    south = site == "south"
    twist = ("weights" in bent) * (0.7 * np.abs(score) - 0.6 + 0.4 * np.tanh(age * score))
    drug = coin(rng, -0.2 + 0.5 * age - 0.4 * score + 0.5 * south + twist)
    drug = drug if do is None else np.full(n, do)
    curve = ("outcome" in bent) * (0.8 * score**2 + 0.6 * age * score + 0.7 * drug * age)
    relief = 1.5 * drug + age + 0.8 * score - south + curve + rng.normal(size=n)
    if do is not None:
        return relief
    seen = coin(rng, 1.5 + 0.4 * age - 0.3 * drug + twist)
    table = {"age": age, "score": score, "site": site, "drug": drug, "seen": seen}
    return {"data": pd.DataFrame(table | {"relief": np.where(seen, relief, np.nan)})}


def vaccine(rng, n, bent, do=None):
    """A ratio of risks."""
    frailty, contacts = rng.normal(size=n), rng.uniform(-1.5, 1.5, n)
    twist = ("weights" in bent) * (0.9 * np.cos(2 * contacts))
    jab = coin(rng, 0.6 * frailty + 0.3 * contacts + twist) if do is None else np.full(n, do)
    curve = ("outcome" in bent) * (0.8 * contacts**2 - 0.6 + 0.5 * jab * frailty)
    ill = coin(rng, -0.8 - 0.7 * jab + 0.7 * frailty + 0.5 * contacts + curve)
    table = {"frailty": frailty, "contacts": contacts, "jab": jab, "ill": ill}
    return ill if do is not None else {"data": pd.DataFrame(table)}


def wards(rng, n, bent, do=None):
    """Patients in wards of about 15, whose level and whose response to care differ by ward."""
    ward = rng.integers(n // 15, size=n)
    staffing, level, response = rng.normal(size=(3, n // 15))[:, ward]
    severity = rng.uniform(-1.7, 1.7, n)
    twist = ("weights" in bent) * (0.5 * severity**2 - 0.5)
    care = coin(rng, 0.5 * staffing + 0.5 * severity + twist) if do is None else np.full(n, do)
    curve = ("outcome" in bent) * (1.5 * np.abs(severity) + 0.5 * care * severity)
    stay = (0.6 * response - 1) * care + severity - 0.5 * staffing + 0.7 * level + curve
    stay = stay + rng.normal(size=n)
    table = {"ward": ward, "staffing": staffing, "severity": severity, "care": care, "stay": stay}
    return stay if do is not None else {"data": pd.DataFrame(table), "cluster": "ward"}


def course(rng, n, bent, do=None):
    """Three visits in a long table. Treatment moves the marker, which drives dropout."""
    marker, present, visits = rng.normal(size=n), np.ones(n, dtype=bool), []
    for visit in (1, 2, 3):
        twist = ("weights" in bent) * (0.8 * np.cos(1.5 * marker) - 0.2)
        pill = coin(rng, 0.4 * marker + twist) if do is None else np.full(n, do)
        table = {"patient": np.arange(n), "visit": visit, "marker": marker, "pill": pill}
        visits.append(pd.DataFrame(table)[present])
        if do is None:
            present = present & (coin(rng, 2.3 - 0.4 * marker + twist) == 1)
        if visit < 3:
            curve = ("outcome" in bent) * (0.8 * np.abs(marker) - 0.6)
            marker = 0.6 * marker - 0.5 * pill + curve + 0.8 * rng.normal(size=n)
    if do is not None:
        return marker
    return {"data": pd.concat(visits, ignore_index=True), "episode": "patient", "time": "visit"}


def trial(rng, n, bent, do=None):
    """A trial that enrols the young, beside a survey of the population."""

    def people(size):
        return rng.uniform(-1.7, 1.7, size), rng.integers(2, size=size)

    age, urban = people(n if do is not None else 30 * n)
    if do is None:
        tilt = -0.5 * age + 0.4 * urban + ("weights" in bent) * 0.7 * np.cos(2 * age)
        enrolled = np.flatnonzero(rng.random(len(age)) < np.exp(tilt - 2))[:n]
        age, urban = age[enrolled], urban[enrolled]
    arm = rng.integers(2, size=n) if do is None else np.full(n, do)
    curve = ("outcome" in bent) * (0.8 * arm * age**2 + 0.6 * arm * age)
    gain = arm + age + 0.5 * urban + curve + rng.normal(size=n)
    if do is not None:
        return gain
    survey = pd.DataFrame(dict(zip(("age", "urban"), people(2 * n), strict=True)))
    table = {"age": age, "urban": urban, "arm": arm, "gain": gain}
    return {"data": pd.DataFrame(table), "external": survey}


def infusion(rng, n, bent, do=None):
    """A continuous dose. No logistic model of its window is exactly right, bent or not."""
    mass, renal = rng.uniform(-1.7, 1.7, (2, n))
    twist = ("weights" in bent) * 0.5 * np.cos(2 * mass)
    dose = 0.5 + 0.3 * mass - 0.2 * renal + twist + rng.normal(size=n)
    dose = dose if do is None else np.full(n, do)
    curve = ("outcome" in bent) * (0.5 * mass**2 + 0.7 * np.sin(dose))
    level = 0.8 * dose + mass + 0.5 * renal + curve + rng.normal(size=n)
    table = {"mass": mass, "renal": renal, "dose": dose, "level": level}
    return level if do is not None else {"data": pd.DataFrame(table)}


class Study(NamedTuple):
    draw: Callable
    size: int
    graph: object
    query: str

    def truth(self, bent):
        """From four million people under each treatment, on the same random numbers."""
        one, zero = (self.draw(np.random.default_rng(0), 4_000_000, bent, a).mean() for a in (1, 0))
        return one / zero if "/" in self.query else one - zero


def contrast(outcome, treatment, operator="-"):
    return f"E[{outcome} | do({treatment}=1)] {operator} E[{outcome} | do({treatment}=0)]"


STUDIES = {
    "clinic": Study(
        clinic,
        1000,
        cg.build_graph(
            ["age, score, site -> drug, relief, seen", "drug -> relief, seen"],
            missing={"relief": "seen"},
        ),
        contrast("relief", "drug"),
    ),
    "vaccine": Study(
        vaccine,
        1500,
        cg.build_graph(["frailty, contacts -> jab, ill", "jab -> ill"]),
        contrast("ill", "jab", "/"),
    ),
    "wards": Study(
        wards,
        1200,
        cg.build_graph(["staffing, severity -> care, stay", "care -> stay"]),
        contrast("stay", "care"),
    ),
    "course": Study(
        course,
        1500,
        cg.build_graph(
            [
                "marker[t] -> pill[t], present[t+1]",
                "marker[t], pill[t] -> marker[t+1]",
                "present[t] -> present[t+1]",
            ],
            horizon=3,
            missing={"marker[t]": "present[t]", "pill[t]": "present[t]"},
        ),
        contrast("marker[T]", "pill[t]"),
    ),
    "trial": Study(
        trial,
        800,
        cg.build_graph(
            ["age, urban -> enrolled, gain", "arm -> gain"],
            selection="enrolled",
            external=["age", "urban"],
        ),
        contrast("gain", "arm"),
    ),
    "infusion": Study(
        infusion,
        1500,
        cg.build_graph(["mass, renal -> dose, level", "dose -> level"]),
        contrast("level", "dose"),
    ),
}
