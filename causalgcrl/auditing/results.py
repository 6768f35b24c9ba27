"""The shape that every check's answer takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from causalgcrl.intervals import Estimate as Estimate


class Status(StrEnum):
    """A check's answer: `found`, `clear`, `inconclusive` or `not_applicable`."""

    FOUND = "found"
    CLEAR = "clear"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not_applicable"


def judge(effect: Estimate, threshold: float) -> Status:
    """`found` if the interval is past the threshold, and `clear` if short of it. NaN is neither."""
    if effect.low > threshold:
        return Status.FOUND
    return Status.CLEAR if effect.high < threshold else Status.INCONCLUSIVE


class CannotTellError(Exception):
    """Raised inside a check that the log cannot support. The report shows the reason."""

    def __init__(self, reason: str, advice: str, status: Status = Status.INCONCLUSIVE) -> None:
        super().__init__(reason)
        self.advice, self.status = advice, status


@dataclass(frozen=True, slots=True)
class Where:
    """What lies behind a finding, worst first. Steps count from 0 within each episode."""

    steps: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()
    episodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = asdict(self).items()
        return "; ".join(f"{kind} {', '.join(map(str, names))}" for kind, names in parts if names)


@dataclass(frozen=True, slots=True)
class Chart:
    """Labelled bars that break a check's effect down."""

    title: str
    bars: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Check:
    """One check's verdict, with its evidence and what to do about it.

    Parameters
    ----------
    status : Status
        The verdict.
    summary, advice : str
        What was measured, and what to do.
    effect : Estimate, optional
        The size of the bias, unless the check could not run.
    threshold : float, optional
        The size that counts as a finding.
    where : Where
        The steps, columns and episodes behind it.
    details : mapping of str to Estimate
        Further measurements.
    findings : tuple of str
        Particular faults, doubts and remarks.
    chart : Chart, optional
        The effect, broken down.
    """

    status: Status
    summary: str
    advice: str
    effect: Estimate | None = None
    threshold: float | None = None
    where: Where = Where()
    details: Mapping[str, Estimate] = field(default_factory=dict)
    findings: tuple[str, ...] = ()
    chart: Chart | None = None

    def to_dict(self) -> dict[str, Any]:
        """The check as JSON's types."""
        return {
            "status": str(self.status),
            "effect": self.effect and self.effect.value,
            "interval": self.effect and [self.effect.low, self.effect.high],
            "threshold": self.threshold,
            "summary": self.summary,
            "advice": self.advice,
            "where": asdict(self.where),
            "details": {name: estimate._asdict() for name, estimate in self.details.items()},
            "findings": list(self.findings),
        }


MORE_DATA = "The log cannot settle this. Log more episodes, and until then do not rely on it."


def advise(status: Status, *, found: str, clear: str, otherwise: str = MORE_DATA) -> str:
    """The advice that goes with a status."""
    return {Status.FOUND: found, Status.CLEAR: clear}.get(status, otherwise)
