"""What a log says without a model: the behaviour policy's outcomes, and who is missing."""

from dataclasses import replace

import numpy as np

from causalgcrl.arrays import Rng
from causalgcrl.data.goal import Goal
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.evaluation.measure import Measure
from causalgcrl.evaluation.observed import Outcomes
from causalgcrl.evaluation.selection import NO_FAILURES, Selection, find_selection
from causalgcrl.models import followup
from causalgcrl.models.progress import GoalPool

FEWEST_LASTING = 8


class Population:
    """A log followed to the horizon, and weighted to stand for those it was drawn from.

    Parameters
    ----------
    data : Trajectories
        The log.
    goal : Goal
        What counts as success.
    horizon : int, optional
        By default the longest episode's length.
    population_success : float, optional
        The success rate before episodes were dropped.
    selection : Selection, optional
        How the episodes were kept, if that was found from a larger log.

    Attributes
    ----------
    outcomes : dict
        The episodes' `success` if there is a goal, and `return` if there are rewards. The first
        is the one that verdicts go by.
    behavior : dict
        The behaviour policy's mean of each.
    """

    def __init__(
        self,
        data: Trajectories,
        goal: Goal,
        horizon: int | None,
        population_success: float | None,
        rng: Rng,
        selection: Selection | None = None,
    ) -> None:
        self.flagged = data.terminal is not None or data.timeout is not None
        data, self.horizon = followup.followed(data, horizon)
        self.goal, self.longest = goal, int(followup.lengths(data).max())
        members = data.episode if data.cluster is None else data.cluster
        self.groups = np.unique(members[data.bounds[:-1]], return_inverse=True)[1]
        self.goals = GoalPool(data, goal, rng) if goal.kind == "any" else None
        self.targets = goal.targets(data)
        if self.goals is not None:
            self.goals.reach *= self.horizon / self.longest
            self.targets = self.goals.for_log(data, rng)
        self.outcomes: dict[str, Outcomes] = {}
        if self.targets is not None:
            self.outcomes["success"] = Outcomes.success(data, goal, self.targets)
        if data.rewards is not None:
            self.outcomes["return"] = Outcomes.returns(data)
        self.main = next(iter(self.outcomes))
        outcome, binary = self.outcomes[self.main].logged, goal.kind in ("target", "logged")
        self.selection = selection or find_selection(
            data, outcome, binary, population_success, self.groups, rng
        )
        self.only_successes = self.selection.problem == NO_FAILURES
        weights = self.selection.weights
        self.data = (
            data if self.selection.failed is None else replace(data, weight=weights[data.episode])
        )
        self.behavior = {
            name: Measure.mean_of(found.uncensored(data, weights, rng), weights, found.logged)
            for name, found in self.outcomes.items()
        }

    @property
    def thin(self) -> bool:
        """Whether too few episodes are followed to the horizon to stand for those cut short."""
        outcome = self.outcomes[self.main]
        lasting = np.sum(outcome.lengths == outcome.lengths.max())
        return self.horizon > self.longest or bool(
            lasting < min(FEWEST_LASTING, outcome.censored.sum())
        )

    @property
    def measure(self) -> str:
        """What the main outcome is, in words."""
        what = "mean return" if self.main == "return" else f"chance of {self.goal.text}"
        return f"{what}, over {self.horizon:,} step{'s' if self.horizon > 1 else ''}"

    def assumptions(self) -> list[str]:
        """What the behaviour policy's figure takes on trust."""
        found, outcome = [self.selection.assumption], self.outcomes[self.main]
        if outcome.censored.any():
            found.append(
                f"{outcome.censored.sum():,} episodes were cut short, for reasons in the log."
            )
            naive = np.average(outcome.logged, weights=self.selection.weights)
            if not self.flagged and abs(naive - self.behavior[self.main].value) > 0.005:
                found[-1] += (
                    f" If they ended for good, behaviour scores {naive:.3f}: use --terminal."
                )
        if not np.isfinite(self.data.states).all():
            found.append("Missing values are missing at random.")
        if self.thin:
            found.append(
                f"Hardly any episode lasts {self.horizon:,} steps, so late steps are taken to be "
                "like earlier ones. Consider a shorter --horizon."
            )
        return found
