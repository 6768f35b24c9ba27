"""Gymnasium's classic tasks and ICU-Sepsis, each with a behaviour policy, run in batches."""

import runpy
from functools import cached_property
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
from joblib import Memory

import causalgcrl as cg

SHARED = Path(__file__).resolve().parents[2] / "shared"
CACHE = Path.home() / ".cache" / "causalgcrl-benchmarks"
cached = Memory(CACHE, verbose=0).cache


def shared_worlds():
    """The simulated worlds in the shared folder beside the checkout, or none without it."""
    path = SHARED / "acceptance/worlds.py"
    return runpy.run_path(str(path))["WORLDS"] if path.exists() else {}


def drawn(chances, rng):
    """An index from each row of chances."""
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


class Task:
    """A subclass writes `start`, `step`, and either `chances` or `behave`."""

    horizon: int
    episodes: int
    columns = ("cell",)

    def behave(self, states, rng):
        """The behaviour policy's actions, with their propensities."""
        chances = self.chances(states)
        actions = drawn(chances, rng)
        return actions, chances[np.arange(len(actions)), actions]

    def run(self, n, seed, policy=None, options=None, horizon=None):
        """Arrays of n episodes. The policy is asked for the goal in `options`, if there is one."""
        rng, horizon, options = np.random.default_rng(seed), horizon or self.horizon, options or {}
        states = np.zeros((n, horizon + 1, len(self.columns)))
        actions, rewards, chances = np.zeros((3, n, horizon))
        lengths, ended = np.zeros(n, int), np.zeros(n, bool)
        states[:, 0] = self.start(n, rng)
        for t in range(horizon):
            states[:, t + 1] = states[:, t]
            if not len(on := np.flatnonzero(~ended)):
                continue
            if policy is None:
                actions[on, t], chances[on, t] = self.behave(states[on, t], rng)
            else:
                goal = options.get("target")
                if goal is not None and options["relabel"] == "return":
                    goal = goal - rewards[on, :t].sum(axis=1, keepdims=True)
                history = cg.History(states[on, : t + 1], actions[on, :t, None])
                actions[on, t] = np.ravel(policy.act(history, goal, horizon - t))
            states[on, t + 1], rewards[on, t], ended[on] = self.step(on, actions[on, t], rng)
            lengths[on] += 1
        arrays = states, actions, rewards, chances, lengths, ended
        names = "states", "actions", "rewards", "chances", "lengths", "ended"
        return dict(zip(names, arrays, strict=True))

    def log(self, seed):
        """The behaviour policy's episodes as a table, with a last row for the final state."""
        run = self.run(self.episodes, seed)
        episode, step = np.nonzero(np.arange(self.horizon + 1) <= run["lengths"][:, None])
        left, at = run["lengths"][episode] - step, (episode, np.minimum(step, self.horizon - 1))
        log = pd.DataFrame({"episode": episode, "step": step})
        log[[f"state.{name}" for name in self.columns]] = run["states"][episode, step]
        for column, key in ("action", "actions"), ("reward", "rewards"), ("propensity", "chances"):
            log[column] = np.where(left > 0, run[key][at], np.nan)
        log["terminal"] = (left == 1) & run["ended"][episode]
        log["timeout"] = (left == 1) & ~run["ended"][episode]
        return log.dropna(axis=1, how="all")


class Stepped(Task):
    """Steps one real environment for each episode."""

    def start(self, n, rng):
        kind = type(gymnasium.make(self.name).unwrapped)
        self.envs = [kind(**gymnasium.spec(self.name).kwargs) for _ in range(n)]
        for env in self.envs:
            env.np_random = rng
        return [env.reset()[0] for env in self.envs]

    def step(self, running, actions, rng):
        steps = [self.envs[i].step(self.spelled(a)) for i, a in zip(running, actions, strict=True)]
        return list(zip(*steps, strict=True))[:3]


class Blackjack(Stepped):
    """The player hits below 17, but tosses a coin four times in ten."""

    name, horizon, episodes, columns = "Blackjack-v1", 12, 5000, ("total", "dealer", "ace")
    spelled = int

    def chances(self, states):
        return 0.6 * np.eye(2)[(states[:, 0] < 17) * 1] + 0.2


class Pendulum(Stepped):
    """The operator pumps energy and then balances, with noise of deviation 1 in the torque."""

    name, horizon, episodes, columns = "Pendulum-v1", 200, 100, ("cos", "sin", "speed")
    spelled = staticmethod(np.atleast_1d)

    def behave(self, states, rng):
        cos, sin, speed = states.T
        pump = np.sign(speed) * (15 * (1 - cos) - speed**2 / 2)
        torque = np.where(cos > 0.9, -5 * sin - speed, pump).clip(-1.5, 1.5)
        return (torque + rng.normal(size=len(cos))).clip(-2, 2), np.nan


class Tabular(Task):
    """Draws from `table`: the chance, cell, reward and ending of each outcome of each action."""

    def observed(self, cells):
        return cells[:, None]

    def start(self, n, rng):
        self.cells = rng.choice(len(self.first), n, p=self.first)
        self.running = np.arange(n)
        return self.observed(self.cells)

    def step(self, running, actions, rng):
        now = self.cells[running], actions.astype(int)
        chance, cell, reward, ended = self.table
        outcome = (*now, drawn(chance[now], rng))
        self.cells[running] = cell[outcome]
        self.running = running[ended[outcome] == 0]
        return self.observed(self.cells[running]), reward[outcome], ended[outcome]

    def chances(self, states):
        return self.behavior[self.cells[self.running]]


class ToyText(Tabular):
    """The environment's own table. Behaviour is optimal, but uniform with chance `noise`."""

    def __init__(self, name, horizon, episodes, noise, **settings):
        self.env = gymnasium.make(name, **settings).unwrapped
        self.horizon, self.episodes, self.noise = horizon, episodes, noise
        self.first = self.env.initial_state_distrib

    @cached_property
    def table(self):
        table = np.zeros((self.env.observation_space.n, self.env.action_space.n, 3, 4))
        for cell, choices in self.env.P.items():
            for action, outcomes in choices.items():
                table[cell, action, : len(outcomes)] = outcomes
        return np.moveaxis(table, -1, 0)

    @cached_property
    def behavior(self):
        chance, cell, reward, ended = self.table
        q = np.zeros(chance.shape[:2])
        for _ in range(500):
            ahead = 0.99 * (1 - ended) * q.max(axis=1)[cell.astype(int)]
            q = (chance * (reward + ahead)).sum(axis=2)
        return (1 - self.noise) * np.eye(q.shape[1])[q.argmax(axis=1)] + self.noise / q.shape[1]


class DecodedTaxi(ToyText):
    """Taxi, with its state's number split into what it stands for."""

    columns = ("row", "column", "passenger", "destination")

    def observed(self, cells):
        return np.column_stack(np.unravel_index(cells, (5, 5, 5, 4)))


class Sepsis(Tabular):
    """ICU-Sepsis (Choudhary, Gupta and Thomas 2024), under its clinicians' policy."""

    horizon, episodes = 100, 3000

    def __init__(self, path):
        model = np.load(path)
        self.first, self.behavior, chance = model["d_0"], model["expert_policy"], model["tx_mat"]
        cell = np.broadcast_to(np.arange(len(chance)), chance.shape)
        self.table = chance, cell, cell == 714, cell >= 713

    def survival(self, policy, horizon):
        """The exact chance of survival under a `ByCell` policy, by dynamic programming."""
        chance = self.table[0][np.arange(713), policy.actions]
        value = np.eye(chance.shape[1])[714]
        for _ in range(horizon):
            value[:713] = chance @ value
        return self.first @ value


class ByCell:
    """A policy's first choice in each of ICU-Sepsis's 713 living states, made at every step."""

    def __init__(self, policy):
        first = cg.History(np.arange(713.0)[:, None, None], np.empty((713, 0, 1)))
        self.actions = np.ravel(policy.act(first, np.ones((713, 1)))).astype(int)

    def act(self, history, goal=None, remaining=None):
        return self.actions[history.states[:, -1, 0].astype(int).clip(0, 712), None]


TASKS = {
    "Blackjack": Blackjack(),
    "CliffWalking": ToyText("CliffWalking-v1", 100, 300, 0.15, is_slippery=True),
    "Taxi": ToyText("Taxi-v4", 200, 1000, 0.3, is_rainy=True),
    "Taxi, decoded": DecodedTaxi("Taxi-v4", 200, 1000, 0.3, is_rainy=True),
    "FrozenLake": ToyText("FrozenLake8x8-v1", 200, 400, 0.2),
    "Pendulum": Pendulum(),
}
if (SEPSIS := SHARED / "data/real/icu_sepsis_model.npz").exists():
    TASKS["ICU-Sepsis"] = Sepsis(SEPSIS)
