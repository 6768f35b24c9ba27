"""What every policy promises on any log with discrete actions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from causalgcrl import History, InputError, Trajectories
from causalgcrl.policies import FQI, GCRLSL, Debiased, staged

STRATEGIES = ["final", "future", "episode", "random", "return"]


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    discrete=st.booleans(),
    n=st.sampled_from([6, 40, 400]),
    kind=st.sampled_from([GCRLSL, Debiased, FQI]),
    strategy=st.sampled_from(STRATEGIES),
)
def test_acting_agrees_with_scoring_another_log(messy, seed, discrete, n, kind, strategy):
    values = FQI() if discrete and n > 6 else FQI("glm", history=True)
    policy = values if kind is FQI else kind(relabel=strategy)
    policy.fit(messy(seed, discrete, n))
    other, goal = messy(seed + 1, discrete, 8, steps=7, actions=4), [2.0]
    scores = policy.scores(other, goal)
    assert scores.shape == (len(other), len(policy.actions_))
    assert np.isfinite(scores.max(axis=1)).all()
    states = policy.schema_.decode(other.padded(other.states), other.state_names)
    actions = other.padded(other.actions)
    for t in range(other.step.max() + 1):
        rows = np.flatnonzero(other.step == t)
        episodes = other.episode[rows]
        # A history holds nothing later than its row, so the scores cannot either.
        acted = policy.act(History(states[episodes, : t + 1], actions[episodes, :t]), goal)
        codes = (acted[:, None] == policy.actions_).all(axis=2).argmax(axis=1)
        assert scores[rows, codes] == pytest.approx(scores[rows].max(axis=1), rel=1e-4)


@pytest.mark.parametrize("discrete", [False, True])
def test_labels_columns_and_goals_by_row_change_nothing(messy, discrete):
    data = messy(0, discrete, 300)
    policy = Debiased().fit(data)
    assert (policy.table_ is not None) == discrete
    low, high = policy.scores(data, 0), policy.scores(data, 2)
    assert not np.allclose(low, high)
    turned = replace(
        data,
        states=np.column_stack([2 - data.states[:, 1], data.states[:, 0]]),
        state_names=("ward", "level"),
        categories={"ward": ("c", "b", "a")},
    )
    odd = np.arange(len(data)) % 2
    assert np.allclose(policy.scores(turned, 2 * odd), np.where(odd[:, None], high, low), atol=1e-4)


@pytest.mark.parametrize(
    "learner",
    [
        RandomForestClassifier(3),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        "boosting",
    ],
)
def test_any_classifier_gives_repeatable_scores(messy, learner):
    data = messy(0)
    first, second = (Debiased(learner).fit(data).scores(data, 1) for _ in range(2))
    assert np.array_equal(first, second)
    assert len(np.unique(first.argmax(axis=1))) > 1


@pytest.mark.parametrize("discrete", [False, True])
def test_sixty_four_actions_and_a_given_table(messy, discrete):
    data = messy(0, discrete, 300, actions=64)
    half = data.select(np.flatnonzero(data.padded(data.actions)[:, 0, 0] < 8))
    scores = Debiased(actions=data.action_table).fit(half).scores(data, 0)
    assert scores.shape == (len(data), 64)
    unseen = np.setdiff1d(
        range(64), data.action_codes[np.isin(data.episode, list(map(int, half.episode_labels)))]
    )
    assert not scores[:, unseen].any()
    assert (scores.max(axis=1) > 0).all()


def test_bad_input_is_explained(messy, start, monkeypatch):
    data, rng = messy(0), np.random.default_rng(0)
    fitted = GCRLSL().fit(data)
    doses = Trajectories.from_arrays(rng.random((50, 3)), rng.random((50, 2)))
    cases = {
        "continuous": lambda: Debiased().fit(doses),
        "no rewards": lambda: FQI().fit(replace(data, rewards=None)),
        "no chosen action": lambda: GCRLSL().fit(replace(data, eligible=data.step < 0)),
        "not been fitted": lambda: FQI().act(start(0)),
        "Give a finite goal": lambda: fitted.scores(data),
        "one for all": lambda: fitted.scores(data, [1, 2]),
        "lacks": lambda: fitted.scores(doses, 1),
        "is no value of ward": lambda: fitted.scores(replace(data, categories={}), 1),
        "far outside the log": lambda: GCRLSL(target=1000).fit(data),
        "history has states of shape": lambda: fitted.act(start(0), 1),
    }
    for message, call in cases.items():
        with pytest.raises(InputError, match=message):
            call()
    monkeypatch.setattr(staged, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="past the limit"):
        Debiased().fit(data)
