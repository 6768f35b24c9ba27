"""Audit the relabelling of a live replay buffer. Nothing here needs torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from causalgcrl.auditing.results import Check, Status
from causalgcrl.auditing.run import audit
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.relabelling import Strategy
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.errors import InputError
from causalgcrl.gift.relabelling.structure import Structure, audit_structure
from causalgcrl.intervals import Estimate


@dataclass(frozen=True, slots=True)
class BufferAudit:
    """What a buffer's relabelling can do to Bellman backups, and what it does on these data.

    Parameters
    ----------
    structure : Structure
        The collider and the open path, for dynamics with noise.
    check : Check
        The audit's `hindsight` check on the buffer's episodes.
    """

    structure: Structure
    check: Check

    @property
    def status(self) -> Status:
        """Whether the buffer's goals were found to know their steps' luck."""
        return self.check.status

    @property
    def shift(self) -> Estimate | None:
        """How much nearer its goal a relabelled transition lands than the true dynamics would.

        It is in standard deviations of the goal, and None if the data cannot tell.
        """
        return self.check.details.get("shift")

    @property
    def optimism(self) -> Estimate | None:
        """The excess that follows in the backup of a relabelled row, under GIFT's reward."""
        return self.check.details.get("optimism")

    def __str__(self) -> str:
        doubt = " (may be model error)" * (self.status == Status.INCONCLUSIVE and bool(self.shift))
        return (
            f"Graph: {self.structure}\n"
            f"Data: {self.status}. {self.check.summary}\n"
            f"Shift towards the goal: {self.shift or 'not measured'}{doubt}\n"
            f"Optimism in Q: {self.optimism or 'not measured'}{doubt}\n"
            f"Advice: {self.check.advice}"
        )


def audit_relabeling(buffer: Any, *, seed: int = 0) -> BufferAudit:
    """Audit GIFT's `ReplayBuffer` or a Stable-Baselines3 `HerReplayBuffer`, under its own strategy.

    The buffer is only read. For a log that is not in a buffer, use `causalgcrl.audit`.

    Parameters
    ----------
    buffer : ReplayBuffer, HerReplayBuffer or NeighborReplayBuffer
        A fitted GIFT's `buffer_`, or an agent's `replay_buffer`.
    seed : int
        Fixes the audit's draws.
    """
    data, strategy = _contents(buffer)
    # A neighbour's goals, like random ones, come from other episodes.
    if borrows := not getattr(buffer, "deterministic", True):
        strategy = "random"
    check = audit(data, relabel=strategy, checks=["hindsight"], seed=seed).checks["hindsight"]
    return BufferAudit(audit_structure("neighbor" if borrows else strategy, "bellman"), check)


def _contents(buffer: Any) -> tuple[Trajectories, Strategy]:
    if hasattr(buffer, "goal_selection_strategy"):
        # A buffer that draws no hindsight goals has, like `random`, none that depend on luck.
        drawn = buffer.goal_selection_strategy.name.lower() if buffer.n_sampled_goal else "random"
        return read_trajectories(buffer), drawn  # type: ignore[return-value]
    if hasattr(buffer, "strategy") and isinstance(getattr(buffer, "data", None), Trajectories):
        return buffer.data, buffer.strategy
    raise InputError(
        f"A {type(buffer).__name__} is not a buffer that relabels. Pass a fitted GIFT's buffer_ or "
        "a Stable-Baselines3 model's HerReplayBuffer, or audit a log with causalgcrl.audit."
    )
