"""Where a policy leaves the log's support, and what that may do to its estimate."""

from dataclasses import dataclass, field, replace

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints
from causalgcrl.data.history import History
from causalgcrl.evaluation.measure import Measure
from causalgcrl.models.coverage import Coverage
from causalgcrl.policies.support import Support

WATCHED_STEPS = 6000
FEWEST_WATCHED = 100


@dataclass(eq=False)
class Straying:
    """Watches the decisions in some of a batch's episodes.

    Parameters
    ----------
    coverage : Coverage
        Doubts steps that lie far from all logged ones.
    support : Support
        Knows the actions that the log rules out in a situation.
    horizon : int
        The number of steps in a full episode.
    """

    coverage: Coverage
    support: Support
    horizon: int
    seen: list[tuple[int, Ints, Floats, Floats, Floats]] = field(default_factory=list)

    def watch(self, history: History, actions: Floats, free: Bools) -> None:
        """Take note of one step's actions, where they were `free` choices that still matter."""
        self.stride = max(len(history) // max(WATCHED_STEPS // self.horizon, FEWEST_WATCHED), 1)
        some = slice(None, None, self.stride)
        past, actions, free = (
            History(history.states[some], history.actions[some]),
            actions[some],
            free[some],
        )
        if not self.seen:
            self.doubt = np.zeros(len(past))
        rows, schema = np.flatnonzero(free), self.coverage.features.schema
        doubt = self.coverage.doubt(past.states[rows, -1], actions[rows])
        if schema.action_table is not None:
            doubt[~self.support.allowed(past)[rows, schema.action_codes(actions[rows])]] = 1
        added = np.maximum(doubt - self.doubt[rows], 0)
        self.doubt[rows] += added
        self.seen.append((history.step, rows, added, past.states[rows, -1], actions[rows]))

    @property
    def share(self) -> float:
        """The share of episodes that stray, each counted by the doubt about its worst step."""
        return float(self.doubt.mean()) if self.seen else 0.0

    def widened(self, measure: Measure, outcomes: Floats, low: float, high: float) -> Measure:
        """A measure whose strayed episodes, with these `outcomes`, may end anywhere in a range."""
        if not self.seen:
            return measure
        watched = outcomes[:: self.stride].clip(low, high)
        below, above = (float(np.mean(self.doubt * x)) for x in (watched - low, high - watched))
        return replace(measure, below=below, above=above)

    def where(self) -> str:
        """The steps, states and actions at which episodes first stray."""
        steps = np.concatenate([np.full(len(rows), step) for step, rows, *_ in self.seen])
        weights, states, actions = (np.concatenate([x[k] for x in self.seen]) for k in (2, 3, 4))
        features = self.coverage.features
        schema, encoder = features.schema, features.states

        def span(values: Floats, name: str = "") -> str:
            low, high = np.quantile(values, [0.1, 0.9], weights=weights, method="inverted_cdf")
            if name in schema.categories:
                return schema.categories[name][np.bincount(values.astype(int), weights).argmax()]
            return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"

        odd = np.abs(np.average(encoder(states), axis=0, weights=weights))
        columns = list(dict.fromkeys(encoder.columns[np.argsort(-odd)]))[:2]
        named = [(schema.state_names[j], states[:, j]) for j in columns]
        named += list(zip(schema.action_names[:3], actions.T, strict=False))
        return f"step {span(steps)}; " + "; ".join(f"{n} {span(values, n)}" for n, values in named)
