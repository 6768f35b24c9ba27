"""Families of logs in which a bias is planted or known to be absent.

Each takes a generator and a number of steps, draws its own constants, and returns a `Case`. Only
checks whose truth is beyond doubt are listed in it.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, softmax

from causalgcrl import Trajectories


@dataclass(frozen=True)
class Case:
    log: Trajectories
    found: str = ""
    clear: str = ""
    options: dict = field(default_factory=dict)

    @property
    def truth(self):
        return {name: kind for kind in ("found", "clear") for name in getattr(self, kind).split()}


def play(rng, size, horizon, start, choose, move):
    """Roll out `choose(s, last action, t)`, which may also give propensities, and `move`."""
    states, actions, chances = [start(max(size // horizon, 1))], [], []
    for t in range(horizon):
        action, chance = choose(states[-1], actions[-1] if t else 0 * states[-1][:, :1], t)
        actions.append(action)
        chances.append(chance)
        states.append(move(states[-1], action, t))
    states = np.stack(states, axis=1)
    logged = None if chances[0] is None else np.stack(chances, axis=1)
    return Trajectories.from_arrays(
        states, np.stack(actions, axis=1), states[:, 1:, 0], propensity=logged
    )


def coin(rng, logit):
    chance = expit(logit).reshape(-1)
    taken = rng.random(len(chance)) < chance
    return taken[:, None].astype(float), np.where(taken, chance, 1 - chance)


def die(rng, logits):
    chances = softmax(logits, axis=1)
    taken = (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return taken[:, None].astype(float), chances[np.arange(len(taken)), taken]


def clinic(rng, size, *, horizon=8, effect=None, sticky=0.0, trait=0.0, lean=0.0, noise=None):
    """Binary treatment of a two-column state. A lasting `trait` raises the first column."""
    gain, slope = rng.uniform(0.8, 1.4), rng.uniform(-0.6, 0.6)
    hidden = trait * rng.normal(size=max(size // horizon, 1))
    effect = effect or (lambda s, t: gain)
    noise = noise or (lambda shape: 0.5 * rng.normal(size=shape))

    def move(s, a, t):
        first = 0.5 * s[:, 0] + 0.4 * np.tanh(s[:, 1]) + effect(s, t) * a[:, 0] + hidden
        return np.column_stack([first, 0.7 * s[:, 1]]) + noise(s.shape)

    return play(
        rng,
        size,
        horizon,
        lambda n: rng.normal(size=(n, 2)),
        lambda s, last, t: coin(rng, lean + slope * s[:, 1] + sticky * (last[:, 0] - 0.5)),
        move,
    )


def gaussian(rng, width):
    return lambda s, last, t: (rng.normal(size=(len(s), width)) - 0.2 * s[:, :width], None)


def trial(rng, size):
    clear = "integrity selection attrition confounding time_dependence overlap goal_support"
    return Case(clinic(rng, size), "hindsight", clear, {"target": [1, 0]})


def heavy_tails(rng, size):
    log = clinic(rng, size, noise=lambda shape: 0.4 * rng.standard_t(3, shape))
    return Case(log, "hindsight", "integrity selection confounding time_dependence overlap")


def drifting_state(rng, size):
    """The effect varies with a drifting state, and actions stick: both are harmless."""
    log = play(
        rng,
        size,
        10,
        lambda n: rng.normal(-1.5, 1, (n, 1)),
        lambda s, last, t: coin(rng, 0.4 * s + 2.5 * (last - 0.5)),
        lambda s, a, t: 0.9 * s + 0.3 + np.tanh(s) * (a - 0.5) + 0.5 * rng.normal(size=s.shape),
    )
    return Case(log, "hindsight", "selection confounding time_dependence overlap")


def trait_alone(rng, size):
    return Case(clinic(rng, size, trait=0.7), "hindsight", "selection confounding time_dependence")


def back_door(rng, size):
    log = clinic(rng, size, trait=0.8, sticky=3.5, noise=lambda s: 0.25 * rng.normal(size=s))
    return Case(log, "confounding", "selection overlap")


def delayed_dose(rng, size):
    """Continuous doses drift, and the last one still acts."""
    memory = {}

    def choose(s, last, t):
        memory["last"] = last
        return 0.7 * last + 0.7 * rng.normal(size=last.shape), None

    def move(s, a, t):
        return 0.6 * s + 0.5 * a + 0.7 * memory["last"] + 0.6 * rng.normal(size=s.shape)

    log = play(rng, size, 12, lambda n: rng.normal(size=(n, 1)), choose, move)
    return Case(log, "confounding hindsight", "overlap integrity")


def fading_effect(rng, size):
    log = clinic(rng, size, horizon=12, effect=lambda s, t: 1.2 * (1 - t / 8))
    return Case(log, "time_dependence", "selection overlap")


def one_odd_step(rng, size):
    odd = rng.integers(10)
    log = clinic(rng, size, horizon=10, effect=lambda s, t: -1.0 if t == odd else 1.0)
    return Case(log, "time_dependence", "selection")


def survivors(rng, size):
    log = clinic(rng, 2 * size, horizon=5)
    totals = np.bincount(log.episode, np.nan_to_num(log.rewards))
    return Case(log.select(totals > np.median(totals)), "selection", "integrity")


def enrolled_by_baseline(rng, size):
    log = clinic(rng, 2 * size)
    return Case(log.select(log.states[log.bounds[:-1], 0] > 0), "", "selection integrity")


def three_arms(rng, size, keep=False):
    log = play(
        rng,
        size * (1 + keep),
        4,
        lambda n: rng.normal(size=(n, 1)),
        lambda s, last, t: die(rng, s * [0.5, 0, -0.5]),
        lambda s, a, t: 0.6 * s + 0.8 * (a - 1) + 0.5 * rng.normal(size=s.shape),
    )
    if keep:
        return Case(log.select(log.states[log.bounds[1:] - 1, 0] > 0), "selection")
    return Case(log, "hindsight", "integrity selection confounding time_dependence overlap")


def three_arms_filtered(rng, size):
    return three_arms(rng, size, keep=True)


def protocol(rng, size):
    """Past a slanted line, treatment is mandatory."""
    log = play(
        rng,
        size,
        8,
        lambda n: rng.normal(size=(n, 2)),
        lambda s, last, t: (coin(rng, 50.0 * (s.sum(axis=1) > 0.2))[0], None),
        lambda s, a, t: 0.6 * s - 0.3 * (a - 0.7) + 0.7 * rng.normal(size=s.shape),
    )
    return Case(log, "overlap")


def scripted_doses(rng, size):
    log = play(
        rng,
        size,
        8,
        lambda n: rng.normal(size=(n, 2)),
        lambda s, last, t: (np.tanh(s[:, :1] - s[:, 1:]), None),
        lambda s, a, t: 0.7 * s - 0.3 * a + 0.6 * rng.normal(size=s.shape),
    )
    return Case(log, "overlap")


def habit(rng, size, sign=-1):
    log = play(
        rng,
        size,
        2,
        lambda n: 0.5 * rng.normal(size=(n, 1)),
        lambda s, last, t: coin(rng, 1.8 + 0.3 * s),
        lambda s, a, t: 0.3 * s + sign * 0.5 * (a - 0.85) + 0.6 * rng.normal(size=s.shape),
    )
    if sign < 0:
        return Case(log, "behavior_prior", "goal_support", {"target": 0.8})
    return Case(log, "", "behavior_prior goal_support", {"target": 0.8})


def good_habit(rng, size):
    return habit(rng, size, sign=1)


def far_target(rng, size):
    return Case(clinic(rng, size), "goal_support", "", {"target": [9, 0]})


def smooth_robot(rng, size, width=4, noise=0.0):
    """Dynamics given by a random network."""
    inner = rng.normal(size=(width + 2, 24)) * 1.2 / np.sqrt(width + 2)
    outer = rng.normal(size=(24, width)) / 4

    def move(s, a, t):
        change = 0.5 * np.tanh(np.hstack([s, a]) @ inner) @ outer
        return 0.85 * s + change + noise * rng.normal(size=s.shape)

    log = play(rng, size, 25, lambda n: rng.normal(size=(n, width)), gaussian(rng, 2), move)
    if noise:
        return Case(log, "hindsight", "confounding time_dependence overlap")
    return Case(log, "", "integrity hindsight confounding time_dependence overlap")


def wide_robot(rng, size):
    return smooth_robot(rng, size, width=12)


def noisy_robot(rng, size):
    return smooth_robot(rng, size, noise=0.15)


def bouncing_ball(rng, size):
    """Deterministic, with walls."""

    def move(s, a, t):
        speed = 0.95 * s[:, 2:] + 0.1 * a
        place = s[:, :2] + 0.2 * speed
        return np.hstack([place.clip(-1, 1), np.where(np.abs(place) > 1, -0.5 * speed, speed)])

    def start(n):
        return np.hstack([rng.uniform(-1, 1, (n, 2)), np.zeros((n, 2))])

    return Case(play(rng, size, 40, start, gaussian(rng, 2), move), "", "hindsight overlap")


def gusts(rng, size):
    """One step in eight is blown off course."""

    def move(s, a, t):
        blown = rng.random((len(s), 1)) < 1 / 8
        return 0.9 * s + 0.3 * a + blown * rng.normal(size=s.shape)

    log = play(rng, size, 15, lambda n: rng.normal(size=(n, 2)), gaussian(rng, 2), move)
    return Case(log, "hindsight", "confounding overlap")


def grid(rng, size, slip=0.0):
    moves = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])

    def move(s, a, t):
        heading = np.where(rng.random(len(s)) < slip, rng.integers(4, size=len(s)), a[:, 0])
        return (s + moves[heading.astype(int)]).clip(0, 5)

    log = play(
        rng,
        size,
        12,
        lambda n: rng.integers(6, size=(n, 2)).astype(float),
        lambda s, last, t: die(rng, np.sin(s @ [[1, 2, 3, 4], [4, 1, 2, 0]])),
        move,
    )
    clear = "integrity selection confounding time_dependence overlap"
    return Case(log, "hindsight", clear) if slip else Case(log, "", f"hindsight {clear}")


def slippery_grid(rng, size):
    return grid(rng, size, slip=0.3)


def gappy_trial(rng, size):
    """Ragged episodes with values missing at random."""
    log = clinic(rng, size * 4 // 3, horizon=12)
    states = np.where(rng.random(log.states.shape) < 0.1, np.nan, log.states)
    grids = [log.padded(x) for x in (states, log.actions, log.rewards, log.propensity)]
    log = Trajectories.from_arrays(
        grids[0],
        grids[1][:, :-1],
        grids[2][:, :-1],
        propensity=grids[3][:, :-1],
        lengths=rng.integers(6, 13, log.n_episodes),
    )
    return Case(log, "integrity hindsight", "selection confounding time_dependence overlap")


def leaking_column(rng, size):
    log = clinic(rng, size)
    late = np.where(log.linked, np.roll(log.states[:, 0], -1), 0)
    late += 0.02 * rng.normal(size=len(log))
    states = np.column_stack([log.states, late])
    return Case(replace(log, states=states, state_names=("s0", "s1", "s2")), "integrity")


def remembering_column(rng, size):
    log = clinic(rng, size, sticky=2.0)
    states = np.column_stack([log.states, np.roll(log.states[:, 0], 1) * (log.step > 0)])
    return Case(replace(log, states=states, state_names=("s0", "s1", "s2")), "", "integrity")


def propensity_of_treatment(rng, size):
    log = clinic(rng, size, lean=0.8)
    chance = np.where(log.actions[:, 0] == 1, log.propensity, 1 - log.propensity)
    return Case(replace(log, propensity=chance), "", "integrity selection confounding")


def dropouts(rng, size):
    """Those whose second column is high stop reporting."""
    log = clinic(rng, 2 * size)
    states, actions, rewards = (log.padded(x) for x in (log.states, log.actions, log.rewards))
    leaves = rng.random(states[:, 1:, 1].shape) < 0.4 * expit(4 * (states[:, 1:, 1] - 0.5))
    leaves[:, -1] = True
    lengths = leaves.argmax(axis=1) + 1
    log = Trajectories.from_arrays(states, actions[:, :-1], rewards[:, :-1], lengths=lengths)
    log = replace(log, timeout=log.step == lengths[log.episode] - 1)
    return Case(log, "attrition", "integrity", {"relabel": "final"})


def hidden_severity(rng, size):
    """Something unlogged and fleeting drives the treatment. Only its propensity shows that."""
    memory = {}

    def choose(s, last, t):
        memory["severity"] = rng.normal(size=s.shape)
        return die(rng, memory["severity"] * [-0.8, 0, 0.8])

    def move(s, a, t):
        return 0.6 * s + 0.3 * a - memory["severity"] + 0.4 * rng.normal(size=s.shape)

    log = play(rng, size, 5, lambda n: rng.normal(size=(n, 1)), choose, move)
    return Case(log, "confounding hindsight", "integrity")


def wrapping_angle(rng, size):
    """Deterministic, with a jump where the angle passes π."""

    def move(s, a, t):
        speed = s[:, 1] + 0.75 * np.sin(s[:, 0]) + 0.3 * a[:, 0]
        return np.column_stack([(s[:, 0] + 0.05 * speed + np.pi) % (2 * np.pi) - np.pi, speed])

    log = play(rng, size, 40, lambda n: rng.uniform(-3, 3, (n, 2)), gaussian(rng, 1), move)
    return Case(log, "", "hindsight")


FAMILIES = [
    trial, heavy_tails, drifting_state, trait_alone, back_door, delayed_dose, fading_effect,
    one_odd_step, survivors, enrolled_by_baseline, three_arms, three_arms_filtered, protocol,
    scripted_doses, habit, good_habit, far_target, smooth_robot, wide_robot, noisy_robot,
    bouncing_ball, gusts, grid, slippery_grid, gappy_trial, leaking_column, remembering_column,
    propensity_of_treatment, dropouts, hidden_severity, wrapping_angle,
]  # fmt: skip
