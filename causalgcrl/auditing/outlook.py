"""What hindsight costs: the success of the behaviour, hindsight and corrected policies.

Each learned policy is fitted on one half of the episodes and run in a model of the other, both
ways round, because episodes flatter a policy that was fitted to them. The estimates are therefore
of policies that saw half the log. An interval adds the log's noise, the simulation's, and the
model's error on the one policy whose success is known: the behaviour policy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from causalgcrl.arrays import Floats, Rng
from causalgcrl.auditing.evidence import Evidence, with_goals
from causalgcrl.auditing.regression import FOLDS
from causalgcrl.auditing.resampling import enough, share
from causalgcrl.auditing.results import CannotTellError, Estimate, Status
from causalgcrl.auditing.targets import Target, rewarded_target, successes
from causalgcrl.auditing.worlds.base import World
from causalgcrl.auditing.worlds.counted import CountedWorld
from causalgcrl.auditing.worlds.modelled import ModelledWorld
from causalgcrl.data.history import History
from causalgcrl.data.schema import Schema
from causalgcrl.envs.rollouts import rollout
from causalgcrl.errors import InputError
from causalgcrl.policies.supervised import GCRLSL, Debiased

MAX_HORIZON = 100
MAX_ROWS = 100_000
"""Policies and models are fitted on a sample of whole episodes with about this many rows."""
MAX_UNSUPPORTED = 1 / 3
MARGIN = 0.2
"""A policy fails to improve if it surely adds less than this to the log odds of success."""
VERDICTS = {
    "harms": "The hindsight policy does worse than the behaviour policy.",
    "improves": "The hindsight policy improves on the behaviour policy.",
    "fails_to_improve": "The hindsight policy fails to improve on the behaviour policy.",
    "inconclusive": "The log cannot tell whether the hindsight policy helps or harms.",
}


@dataclass(frozen=True, slots=True)
class Outlook:
    """Each policy's chance of success, or the reason why there is no estimate."""

    verdict: str
    summary: str
    success: Mapping[str, Estimate] = field(default_factory=dict)
    loss: Estimate | None = None
    """What the hindsight policy loses against the corrected one."""
    target: Target | None = None
    fitted: Mapping[str, list[GCRLSL]] = field(default_factory=dict)
    """The two fits of each learned policy."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "target": self.target and self.target.text,
            "success": {name: estimate._asdict() for name, estimate in self.success.items()},
            "loss": self.loss and self.loss._asdict(),
        }


@dataclass(frozen=True, slots=True)
class _Constrained:
    """A policy that sees only the state columns, and acts only where there is a choice."""

    policy: GCRLSL
    world: World
    width: int
    rng: Rng

    def act(
        self, history: History, goal: Floats | None = None, remaining: int | None = None
    ) -> Floats:
        seen = History(history.states[:, :, : self.width], history.actions)
        goals = None if goal is None else np.broadcast_to(goal, (len(seen), len(goal)))
        chosen = self.policy.act_encoded(seen, goals)
        if not self.world.forced.any():
            return chosen
        habit, forced = self.world.habit(history, self.rng)
        return np.where(forced[:, None], habit, chosen)


def estimate_success(log: Evidence, found: Callable[[str], bool], radius: float) -> Outlook:
    """`found` says whether the check of a given name found a bias."""
    try:
        return _estimate(log, found, radius)
    except CannotTellError as error:
        verdict = "not_applicable" if error.status == Status.NOT_APPLICABLE else "unsupported"
        return Outlook(verdict, f"No estimate of success. {error} {error.advice}".strip())
    except InputError as error:
        return Outlook("unsupported", f"No estimate of success. {error}")


def _estimate(log: Evidence, found: Callable[[str], bool], radius: float) -> Outlook:
    data, table, rng = log.data, log.data.action_table, log.rng()
    if table is None or len(table) < 2:
        raise CannotTellError("It takes two or more discrete actions.", "", Status.NOT_APPLICABLE)
    if found("selection"):
        raise CannotTellError("The log is selected, so any model of it is biased too.", "")
    target = log.target
    if target is None or target.value.ndim > 1:
        target = rewarded_target(data, log.strategy, radius)
    whole = log.strategy == "return"
    groups = log.row_groups[data.bounds[:-1]]
    enough(len(np.unique(log.groups)) // 2)
    counted = data.acted & (data.linked | whole)
    if not counted.any():
        raise CannotTellError(
            "No next state is known.", "Use --relabel return.", Status.NOT_APPLICABLE
        )
    longest = int(data.step[counted].max()) + 1
    horizon = min(longest, MAX_HORIZON)
    early = replace(
        data,
        achieved=np.where(data.step[:, None] <= horizon, data.achieved, np.nan),
        rewards=None if data.rewards is None else data.rewards * (data.step < horizon),
    )
    behavior = share(groups, successes(early, target, log.strategy))

    sampled = rng.random(data.n_episodes) < max(MAX_ROWS / len(data), 40 / data.n_episodes)
    halves = [data.select(sampled & (groups % 2 == half)) for half in (0, 1)]
    markov = log.cells is not None and not (found("confounding") or found("time_dependence"))
    kind = CountedWorld if markov and np.isfinite(data.states).all() else ModelledWorld
    spelled = Schema.of(data).decode(table, data.action_names)
    settings: dict[str, Any] = {"relabel": log.strategy, "actions": spelled, "seed": log.seed}
    settings["propensities"] = False
    fitted = {
        name: [policy(**settings).fit(half) for half in halves]
        for name, policy in (("hindsight", GCRLSL), ("debiased", Debiased))
    }
    worlds = [kind(with_goals(half), table, horizon, whole) for half in reversed(halves)]

    def trial(policies: list[Any]) -> tuple[float, Floats, float]:
        pairs = zip(worlds, policies, strict=True)
        runs = [
            _run(log, world, policy, target, 2 * log.seed + i)
            for i, (world, policy) in enumerate(pairs)
        ]
        values, deviations, unsupported = zip(*runs, strict=True)
        return float(np.mean(values)), np.concatenate(deviations) / 2, float(np.mean(unsupported))

    replayed, noise, _ = trial([None, None])
    misfit = max(abs(replayed - behavior.value) - float(np.linalg.norm(noise)), 0)
    if misfit > 0.15:
        raise CannotTellError(
            f"A model of the log gives the behaviour policy {replayed:.0%}, where it has "
            f"{behavior.value:.0%}, so it cannot judge others.",
            "",
        )

    def interval(value: float, deviations: Floats) -> Estimate:
        margin = 2.2 * float(np.linalg.norm(deviations)) + misfit + 1 / data.n_episodes
        return Estimate(value, value - margin, value + margin)

    success, terms = {"behavior": behavior}, {}
    for name, policies in fitted.items():
        value, terms[name], unsupported = trial(policies)
        if unsupported > MAX_UNSUPPORTED:
            raise CannotTellError(
                f"Overlap cannot support one: in {unsupported:.0%} of the {name} policy's "
                "decisions, the log hardly shows its action.",
                "Log more episodes, or more exploration.",
            )
        success[name] = interval(value, terms[name]).clip()
    gain = interval(success["hindsight"].value - replayed, np.append(terms["hindsight"], noise))
    loss = success["debiased"].value - success["hindsight"].value
    if gain.high < 0 or gain.low > 0:
        verdict = "harms" if gain.high < 0 else "improves"
    else:
        slight = gain.high < MARGIN * behavior.value * (1 - behavior.value)
        verdict = "fails_to_improve" if slight else "inconclusive"
    aim = {"final": "ending at", "return": "earning"}.get(log.strategy, "reaching")
    within = f", within {horizon} steps" * (longest > horizon)
    summary = f"{VERDICTS[verdict]} Success is {aim} {target.text}{within}."
    if found("confounding"):
        summary += " The estimates assume that the logged history closes the back door."
    return Outlook(
        verdict,
        summary,
        success,
        interval(loss, np.concatenate([*terms.values()])).clip(-1),
        target,
        fitted,
    )


def _run(
    log: Evidence, world: World, policy: GCRLSL | None, target: Target, seed: int
) -> tuple[float, Floats, float]:
    """A policy's success in a world, the terms of its error, and its share of unsupported steps."""
    n = FOLDS * int(np.clip(min(8000 / world.horizon, 4e5 / world.horizon**2), 100, 1200))
    width = len(log.data.state_names)
    actor = policy and _Constrained(policy, world, width, np.random.default_rng(seed))
    goal = None if log.strategy == "return" else target.value
    episodes = rollout(world, n, actor, goal=goal, seed=seed)
    won = successes(episodes.log(), target, log.strategy)
    independent = n if isinstance(world, CountedWorld) else min(n // FOLDS, world.data.n_episodes)
    chance = (won.mean() * independent + 2) / (independent + 4)
    terms = world.deviations(won, episodes.hidden, episodes.lengths)
    terms = np.append(terms, np.sqrt(chance * (1 - chance) / independent))
    return (
        won.mean(),
        terms,
        episodes.hidden.unsupported[np.arange(world.horizon) < episodes.lengths[:, None]].mean(),
    )
