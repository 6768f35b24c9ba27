"""How `read_trajectories` divides flat arrays whose end flags are damaged, without next states.

    python benchmarks/damaged_ends.py [--seed 0]

A log is `right` if no step is linked across a reset and every true step is kept, `reported` if it
is wrong and a note marks a fault, and otherwise `SILENT`. A sound log must get no fault.
"""

import argparse

import gymnasium
import numpy as np
import pandas as pd

from causalgcrl import InputError, read_trajectories

STEPS = 6000
TASKS = {
    "CartPole-v1": 25,
    "Pendulum-v1": 60,
    "MountainCar-v0": 60,
    "Acrobot-v1": 60,
    "FrozenLake-v1": 12,
    "FrozenLake8x8-v1": 40,
    "CliffWalking-v1": 40,
    "Taxi-v4": 50,
    "Blackjack-v1": 10,
}
"""Each task's time limit."""


def played(name, limit, seed):
    """Random play, as rows of state, action, reward, next state, terminal and timeout."""
    env, rng, rows = gymnasium.make(name, max_episode_steps=limit), np.random.default_rng(seed), []
    env.action_space.seed(seed)
    while len(rows) < STEPS:
        state, ended = env.reset(seed=int(rng.integers(2**31)))[0], False
        while not ended:
            after, reward, terminal, timeout, _ = env.step(action := env.action_space.sample())
            rows.append((state, action, reward, after, terminal, timeout and not terminal))
            state, ended = after, terminal or timeout
    return [np.array(column) for column in zip(*rows, strict=True)]


def damaged(states, actions, rewards, after, terminals, timeouts, rng):
    """Each kind of damage: its arrays, and the rows whose next row is truly their next state."""
    ends = terminals | timeouts
    sound = {"observations": states, "actions": actions, "rewards": rewards}

    def flagged(terminal, timeout):
        return sound | {"terminals": terminal, "timeouts": timeout}, ~ends

    yield "sound", flagged(terminals, timeouts)
    yield "a row early", flagged(np.roll(terminals, -1), np.roll(timeouts, -1))
    yield "a row late", flagged(*(np.append(False, x[:-1]) for x in (terminals, timeouts)))
    kept = rng.random(len(ends)) > 0.25
    yield "a quarter lost", flagged(terminals & kept, timeouts & kept)
    if terminals.any() and timeouts.any():
        yield "no timeouts", flagged(terminals, 0 * timeouts)
    rows = np.repeat(np.arange(len(ends)), 1 + ends)
    reset = np.append(False, np.diff(rows) == 0)
    vector = {key: array[rows] for key, array in flagged(terminals, timeouts)[0].items()}
    vector["observations"][reset] = after[ends]
    for key in "rewards", "terminals", "timeouts":
        vector[key][reset] = 0
    yield "reset steps", (vector, ~reset)


def verdict(arrays, truth, sound):
    try:
        log = read_trajectories(arrays)
    except InputError:
        return "refused"
    linked = np.isin(np.arange(len(truth)), log.source_row[log.transitions])
    right, fault = np.array_equal(linked[:-1], truth[:-1]), any(note.fault for note in log.notes)
    if sound and (fault or not right):
        return "FALSE ALARM"
    return "right" if right else "reported" if fault else "SILENT"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, table = parser.parse_args().seed, {}
    for name, limit in TASKS.items():
        cases = damaged(*played(name, limit, seed), np.random.default_rng(seed))
        table[name] = {kind: verdict(*case, kind == "sound") for kind, case in cases}
    results = pd.DataFrame(table).T
    print(results.fillna("").to_string())
    print(results.drop(columns="sound").stack().value_counts().to_string())
