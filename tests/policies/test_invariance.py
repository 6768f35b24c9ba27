"""A policy does not change with the way that its log was written down."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgcrl import History
from causalgcrl.policies import FQI, GCRLSL, Debiased

WARDS, DRUGS = np.array(["east", "north", "west"]), np.array(["drip", "none", "pill"])


def clinic(seed, discrete, n=300):
    rng = np.random.default_rng(seed)
    ward, drug = rng.integers(3, size=(2, n, 4))
    age, change = rng.normal(size=(n, 1)), 1.0 * (drug == ward) + rng.normal(0, 0.5, (n, 4))
    level = np.pad(change[:, :-1], [(0, 0), (1, 0)]).cumsum(axis=1)
    level, age = (level.round(), age > 0) if discrete else (level, age)
    columns = {"episode": np.arange(n)[:, None], "step": np.arange(4), "level": level}
    columns |= {"age": 1.0 * age, "ward": WARDS[ward], "drug": DRUGS[drug]}
    table = pd.DataFrame({k: np.broadcast_to(v, (n, 4)).ravel() for k, v in columns.items()})
    return table.assign(drug=table.drug.where(table.step < 3))


def rewritten(table, unit, rename):
    table = table.assign(level=unit * table.level, age=unit * table.age + 7)
    return table.replace(rename)


@settings(max_examples=10)
@given(
    seed=st.integers(0, 100),
    discrete=st.booleans(),
    kind=st.sampled_from([GCRLSL, Debiased, FQI]),
    order=st.permutations(["level", "age", "ward"]),
    unit=st.sampled_from([0.001, 1, 2.54, 1000]),
    names=st.permutations(["x", "y", "z"]),
)
def test_column_order_row_order_units_and_labels_change_nothing(
    seed, discrete, kind, order, unit, names
):
    rename = dict(zip([*WARDS, *DRUGS], names * 2, strict=True))
    table, columns = clinic(seed, discrete), ["level", "age", "ward"]
    other = rewritten(table, unit, rename)
    learner = "glm" if kind is FQI and not discrete else "auto"
    plain = kind(learner, target=2, tolerance=0.6)
    plain.fit(table, state=columns, action="drug", goal="level")
    changed = kind(learner, target=2 * unit, tolerance=0.6 * unit)
    changed.fit(other.sample(frac=1, random_state=0), state=order, action="drug", goal="level")

    place = [changed.actions_[:, 0].tolist().index(rename[drug]) for drug in plain.actions_[:, 0]]
    expected = plain.scores(table, state=columns, action="drug")
    found = changed.scores(other, state=columns, action="drug")[:, place]
    assert found == pytest.approx(expected, rel=0.05, abs=0.01)


def test_it_takes_and_gives_words():
    roles = {"state": "level,ward", "action": "drug", "goal": "level"}
    policy = FQI(target=3).fit(clinic(0, True, 3000), **roles)
    first = np.array([[[0, ward]] for ward in WARDS], dtype=object)
    assert policy.act(History(first, np.empty((3, 0, 1))))[:, 0].tolist() == DRUGS.tolist()
