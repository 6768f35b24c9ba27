"""What `train` returns: the chosen policy, with the evidence for it."""

import html
import json
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from causalgcrl.arrays import Bools, Floats
from causalgcrl.data.history import History
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.evaluation.results import VERSION, Evaluation
from causalgcrl.intervals import Estimate
from causalgcrl.policies.base import Policy


@dataclass(eq=False)
class TrainedPolicy(Policy):
    """The policy that `train` chose. It acts and saves like any other.

    Attributes
    ----------
    policy : Policy
        The fitted learner.
    learner : str
        Its name among the candidates.
    reason : str
        Why it was chosen.
    evaluation : Evaluation
        Its estimate, on episodes that neither fitted nor chose it.
    candidates : DataFrame
        For each learner tried: its `value` from `low` to `high` on the episodes that chose, and its
        `verdict`, or in `note` why it has none. The winner's figure there is flattered.
    tree : str
        A small decision tree that imitates it. Steps count from 0.
    agreement : float
        The share of logged decisions at which the tree takes the policy's action.
    tree_value : Estimate or None
        What the tree itself would score.
    """

    policy: Policy
    learner: str
    reason: str
    evaluation: Evaluation
    candidates: pd.DataFrame
    tree: str
    agreement: float
    tree_value: Estimate | None

    def __post_init__(self) -> None:
        self.schema_, self.support_ = self.policy.schema_, self.policy.support_
        self.goal_ = self.policy.goal_

    def __str__(self) -> str:
        width, lines = self.candidates["learner"].str.len().max(), []
        for row in self.candidates.itertuples():
            found = row.note or f"{Estimate(row.value, row.low, row.high)}  {row.verdict}"
            lines.append(f"  {row.learner:<{width}}  {found}")
        scored = f", and would score {self.tree_value}" if self.tree_value else ""
        return "\n".join(
            [
                self.reason,
                "",
                str(self.evaluation),
                "",
                "Candidates, on the episodes that chose among them:",
                *lines,
                "",
                f"This tree agrees with the policy in {self.agreement:.0%} of decisions{scored}:",
                *(f"  {line}" for line in self.tree.splitlines()),
            ]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def to_dict(self) -> dict[str, Any]:
        """The evidence as JSON values."""
        return {
            "version": VERSION,
            "learner": self.learner,
            "reason": self.reason,
            "evaluation": self.evaluation.to_dict(),
            "candidates": json.loads(self.candidates.to_json(orient="records")),
            "tree": {
                "text": self.tree,
                "agreement": self.agreement,
                "value": self.tree_value and self.tree_value._asdict(),
            },
        }

    def _fit(self, data: Trajectories) -> None:
        raise InputError("A trained policy is not fitted again. Call train on the new log.")

    def _goals(self, goal: ArrayLike | None, n: int) -> Floats | None:
        return self.policy._goals(goal, n)

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        return self.policy._act(history, goals, remaining, allowed)
