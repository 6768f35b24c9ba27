import numpy as np
import pandas as pd
import pytest

from causalgcrl import History


class Walk:
    """A level that treatment raises. Success is ending within 0.5 of 1.5, after five steps."""

    goal = {"relabel": "final", "target": 1.5, "tolerance": 0.5}  # noqa: RUF012

    @staticmethod
    def good(states):
        return (states[:, 0] < 1.5) * 1

    @staticmethod
    def run(n, policy=None, seed=0, steps=5, hidden=0.0):
        """States, actions and propensities. A `hidden` severity drives treatment and harm."""
        rng = np.random.default_rng(seed)
        states, (actions, chances) = np.zeros((n, steps + 1)), np.zeros((2, n, steps))
        states[:, 0] = rng.normal(0, 0.5, n)
        for t in range(steps):
            severity = rng.normal(size=n)
            treat = 0.1 + 0.8 / (1 + np.exp(0.5 * states[:, t] - 3 * hidden * severity))
            if policy is None:
                actions[:, t] = rng.random(n) < treat
            elif hasattr(policy, "act"):
                past = History(states[:, : t + 1, None], actions[:, :t, None])
                actions[:, t] = policy.act(past, remaining=steps - t)[:, 0]
            else:
                actions[:, t] = policy(states[:, t, None])
            chances[:, t] = np.where(actions[:, t], treat, 1 - treat)
            noise = 0.3 * rng.normal(size=n) - 0.5 * hidden * severity
            states[:, t + 1] = 0.8 * states[:, t] + 0.7 * actions[:, t] - 0.1 + noise
        return states, actions, chances

    def truth(self, policy=None, **settings):
        return np.mean(abs(self.run(40_000, policy, 99, **settings)[0][:, -1] - 1.5) <= 0.5)

    def log(self, n=600, seed=0, failures=1.0, **settings):
        """A table, in which only this share of the failures is kept."""
        states, actions, chances = self.run(n, None, seed, **settings)
        won = abs(states[:, -1] - 1.5) <= 0.5
        kept = won | (np.random.default_rng(seed + 1).random(n) < failures)
        episode, step = np.nonzero(kept[:, None] & np.isfinite(states))
        table = pd.DataFrame({"episode": episode, "step": step, "state": states[kept].ravel()})
        for name, values in ("action", actions), ("reward", states[:, 1:]), ("propensity", chances):
            table[name] = np.pad(values[kept], [(0, 0), (0, 1)], constant_values=np.nan).ravel()
        return table


@pytest.fixture(scope="session")
def walk():
    return Walk()
