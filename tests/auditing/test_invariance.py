"""A status does not depend on how a table happens to be laid out."""

from functools import cache

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import causalgcrl as cg
from causalgcrl.auditing.checks import CHECKS

STATE = ["level", "noise", "site"]


@cache
def clinic():
    """The last level drives both the dose and the next level, and few patients leave early."""
    rng, n, rows = np.random.default_rng(0), 400, []
    level, last, site = rng.normal(size=n), np.zeros(n), rng.integers(3, size=n)
    for step in range(5):
        chance = 0.15 + 0.7 * expit(2 * last)
        dose = rng.random(n) < chance
        row = {
            "episode": np.arange(n),
            "step": step,
            "level": level,
            "site": site,
            "dose": 1 * dose,
        }
        row |= {"noise": rng.normal(size=n), "propensity": np.where(dose, chance, 1 - chance)}
        rows.append(pd.DataFrame(row))
        level, last = 0.3 * (dose + site) - 0.7 * last + 0.6 * rng.normal(size=n), level
    return pd.concat(rows, ignore_index=True)


def statuses(table, state=STATE, target=0.5):
    roles = {"state": state, "action": "dose", "goal": "level", "categorical": "site,dose"}
    report = cg.audit(table, checks=list(CHECKS), target=target, propensity="propensity", **roles)
    return {name: check.status for name, check in report.checks.items()}


@cache
def expected():
    found = statuses(clinic())
    assert (found["confounding"], found["hindsight"], found["overlap"]) == (
        "found",
        "found",
        "clear",
    )
    return found


@settings(max_examples=3)
@given(
    state=st.permutations(STATE),
    seed=st.integers(0, 1000),
    unit=st.sampled_from([1e-6, 37.0, 1e7]),
    sites=st.permutations(["Åland", "b", "10"]),
    doses=st.permutations(["no", "yes"]),
)
def test_order_units_and_spelling_change_no_status(state, seed, unit, sites, doses):
    table = clinic().sample(frac=1, random_state=seed)
    table = table.assign(
        level=unit * (table.level + 100),
        noise=table.noise / unit,
        site=np.take(sites, table.site),
        dose=np.take(doses, table.dose),
    )
    assert statuses(table.iloc[:, ::-1], state, unit * 100.5) == expected()


def test_a_confounder_is_found_in_the_last_of_many_columns():
    table = clinic().rename(columns={"level": "z"}).drop(columns="propensity")
    others = [f"x{j}" for j in range(40)]
    table[others] = np.random.default_rng(0).normal(size=(len(table), 40))
    report = cg.audit(table, checks="confounding", state=[*others, "z"], action="dose")
    assert report.found == ["confounding"]
