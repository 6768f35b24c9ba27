"""Fourteen families of logs for scoring the audit, each with a bias built in or ruled out.

They were written without sight of the checks' code. A family takes a random generator and gives
a `Case`. Its `truth` names only the checks whose answer follows from the construction.
States are columns s0, s1, ... and actions a0, a1, ...; an episode closes with a row that has a
state and nothing else.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

PROPENSITY = ["--propensity", "propensity"]
TIMEOUT = ["--timeout", "timeout"]


@dataclass(frozen=True)
class Case:
    table: pd.DataFrame
    truth: dict[str, str]
    options: list[str] = field(default_factory=list)
    luck_share: float | None = None


def expect(found="", clear=""):
    return dict.fromkeys(found.split(), "found") | dict.fromkeys(clear.split(), "clear")


def logistic(z):
    return 0.5 + 0.5 * np.tanh(z / 2)


def toss(rng, chance):
    """Draw actions 0 or 1, and give the chance of the one drawn."""
    action = 1.0 * (rng.random(len(chance)) < chance)
    return action, np.abs(1 - action - chance)


def record(state, steps, step, leaves=None):
    """Play `step(state, t)`, which gives (action, next state, reward, optionally a propensity).

    `leaves(action, next state)` says who stops after a step. With it, the last step of every
    episode is flagged `timeout`, whether it came early or not.
    """
    n = len(state)
    here, closing, frames = np.full(n, True), np.full(n, False), []
    for t in range(steps + 1):
        rows = {"episode": np.arange(n), "t": t}
        rows |= {f"s{i}": column for i, column in enumerate(state.reshape(n, -1).T)}
        stops = np.full(n, t == steps - 1)
        if t < steps:
            action, state, reward, *propensity = step(state, t)
            taken = {f"a{i}": column for i, column in enumerate(action.reshape(n, -1).T)}
            taken |= dict(zip(("reward", "propensity"), (reward, *propensity), strict=False))
            rows |= {name: np.where(here, values, np.nan) for name, values in taken.items()}
            if leaves:
                stops |= leaves(action, state)
        if leaves:
            rows["timeout"] = here & stops
        frames.append(pd.DataFrame(rows)[here | closing])
        here, closing = here & ~stops, here & stops
    return pd.concat(frames).sort_values(["episode", "t"], ignore_index=True)


def _pressure_trial(rng, n, steps=6, leaves=None):
    """A Markov trial with honest propensities and a treatment whose effect never changes."""

    def step(state, t):
        level, age = state.T
        treated, propensity = toss(rng, 0.3 + 0.4 * logistic(age - 0.5 * level))
        level = 0.6 * level + 0.8 * treated - 0.2 * age + 0.7 * rng.normal(size=n)
        return treated, np.column_stack([level, age]), level, propensity

    return record(rng.normal(size=(n, 2)), steps, step, leaves)


def nobody_leaves(rng):
    """Every episode is flagged `timeout`, but only at the full length."""
    table = _pressure_trial(rng, 2500, leaves=lambda action, state: np.full(len(state), False))
    clear = "integrity selection confounding time_dependence overlap attrition"
    return Case(table, expect("hindsight", clear), [*PROPENSITY, *TIMEOUT])


def the_unwell_leave(rng):
    """The lower the level, the likelier a participant is to stop reporting."""

    def leaves(action, state):
        return rng.random(len(state)) < 0.4 * logistic(-2.5 * state[:, 0])

    table = _pressure_trial(rng, 3000, steps=8, leaves=leaves).drop(columns="propensity")
    return Case(table, expect("attrition", "integrity overlap"), TIMEOUT)


def adverts_drive_users_off(rng, n=3000):
    """Of three formats, one makes a quarter of its viewers stop sharing data."""

    def step(state, t):
        shown = rng.integers(0, 3, n)
        visits = rng.poisson(1 + 0.4 * state + 0.5 * shown)
        return shown, visits, visits

    def leaves(action, state):
        return rng.random(n) < np.where(action == 2, 0.25, 0.02)

    table = record(rng.poisson(2.5, n), 7, step, leaves)
    return Case(table, expect("attrition", "integrity overlap"), TIMEOUT)


def export_has_holes(rng):
    """In mid-episode, a few rows were lost and a few more have a blank reading."""
    table = _pressure_trial(rng, 1000).drop(columns="propensity")
    damaged = rng.choice(table.index[table["t"].between(2, 4)], 50, replace=False)
    table.loc[damaged[:25], "s0"] = np.nan
    return Case(table.drop(index=damaged[25:]), expect("integrity"))


def only_converts_are_kept(rng, n=9000):
    """Offers raise interest, and the warehouse keeps few of the leads that ended cold."""

    def step(state, t):
        offered, propensity = toss(rng, np.where(state > 1, 0.35, 0.55))
        state = state + rng.binomial(1, 0.15 + 0.55 * offered)
        return offered, state, state * (t == 3), propensity

    table = record(rng.integers(0, 2, n), 4, step)
    warm = table.groupby("episode")["s0"].last().to_numpy() >= 3
    table = table[(warm | (rng.random(n) < 0.1))[table["episode"]]]
    table = table.assign(episode=table["episode"].rank(method="dense").astype(int))
    return Case(table, expect("selection", "integrity"), PROPENSITY)


def enrolled_by_age(rng):
    """Episodes are kept by a trait fixed before any action, which biases no propensity."""
    table = _pressure_trial(rng, 9000)
    table = table[table["s1"] > 0]
    table = table.assign(episode=table["episode"].rank(method="dense").astype(int))
    return Case(table, expect(clear="integrity selection confounding overlap"), PROPENSITY)


def wheeled_robot(rng, n=700):
    """Curved but noiseless motion under random commands: nothing is luck."""

    def step(state, t):
        command = rng.uniform([0, -1], [1, 1], (n, 2))
        heading = state[:, 2] + 0.4 * command[:, 1]
        ahead = 0.5 * command[:, :1] * np.column_stack([np.cos(heading), np.sin(heading)])
        place = state[:, :2] + ahead
        return command, np.column_stack([place, heading]), -np.hypot(*place.T)

    table = record(rng.uniform(-1, 1, (n, 3)), 15, step)
    return Case(table, expect(clear="integrity hindsight confounding overlap"), luck_share=0.0)


def claims_swamp_premiums(rng, n=2000):
    """Rare, large claims move a reserve far more than its premiums do. It never nears 60."""

    def step(state, t):
        premium = rng.uniform(0.5, 1.5, n)
        change = premium - (rng.random(n) < 0.2) * rng.gamma(2, 2, n)
        return premium, state + change, change

    table = record(rng.normal(10, 1, n), 8, step)
    truth = expect("hindsight goal_support", "integrity confounding overlap")
    return Case(table, truth, ["--target", "60"])


def strong_soil_gets_more(rng, n=1500):
    """Farmers know their soil and feed the good fields more. Feeding itself does little."""
    soil = rng.normal(size=n)

    def step(state, t):
        feed = soil + 0.8 * rng.normal(size=n)
        crop = 0.2 * state + 0.1 * feed + soil + rng.normal(size=n)
        return feed, crop, crop

    return Case(record(rng.normal(size=n), 12, step), expect("confounding", "integrity"))


def tolerance_builds(rng, n=3000):
    """A continuous dose is randomised throughout, and its effect fades to nothing."""

    def step(state, t):
        dose = rng.uniform(0, 2, n)
        relief = 0.3 * state + 1.6 * max(1 - t / 6, 0) * dose + 0.5 * rng.normal(size=n)
        return dose, relief, relief

    table = record(rng.normal(size=n), 9, step)
    return Case(table, expect("time_dependence", "integrity overlap"))


def reorder_rule(rng, n=800):
    """Stock is reordered exactly when it is low, so no state shows both actions."""

    def step(state, t):
        order = 1.0 * (state < 6)
        sold = np.minimum(state, rng.poisson(3, n))
        return order, state - sold + 8 * order, sold

    return Case(record(rng.integers(0, 14, n), 15, step), expect("overlap", "integrity"))


def strict_rota(rng, n=1200):
    """Two drugs alternate after a random first one. The history gives the action away."""
    first = rng.integers(0, 2, n)

    def step(state, t):
        drug = (first + t) % 2
        state = 0.5 * state + 0.2 * drug + rng.normal(size=n)
        return drug, state, state

    return Case(record(rng.normal(size=n), 10, step), expect("overlap", "integrity"))


def _help_desk(rng, resolves, n=10000):
    """One step, in which three tickets in four get the first of three replies.

    A ticket starts at minus the days it has waited, and ends at 1 if resolved and 0 if not.
    """

    def step(state, t):
        reply = rng.choice(3, n, p=[0.76, 0.12, 0.12])
        resolved = 1.0 * (rng.random(n) < np.array(resolves)[reply])
        return reply, resolved, resolved

    return record(rng.choice([-2.0, -1.0, 0.0], n), 1, step)


def stock_reply_is_worse(rng):
    """Most resolved tickets had the stock reply, though another resolves twice as many."""
    table = _help_desk(rng, (0.35, 0.75, 0.3))
    return Case(table, expect("behavior_prior", "goal_support"), ["--target", "1"])


def stock_reply_is_best(rng):
    table = _help_desk(rng, (0.7, 0.4, 0.3))
    return Case(table, expect(clear="behavior_prior goal_support"), ["--target", "1"])


SCENARIOS = [
    nobody_leaves,
    the_unwell_leave,
    adverts_drive_users_off,
    export_has_holes,
    only_converts_are_kept,
    enrolled_by_age,
    wheeled_robot,
    claims_swamp_premiums,
    strong_soil_gets_more,
    tolerance_builds,
    reorder_rule,
    strict_rota,
    stock_reply_is_worse,
    stock_reply_is_best,
]
