"""What `evaluate` returns: as text, JSON, a plot and a notebook's HTML."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from causalgcrl.estimation.sensitivity import LARGEST_GAMMA
from causalgcrl.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from causalgcrl.files import PathLike

VERSION = 1
VERDICTS = {
    "improves": "improves on the behaviour policy",
    "harms": "does worse than the behaviour policy",
    "fails_to_improve": "fails to improve on the behaviour policy",
    "inconclusive": "may do better or worse than the behaviour policy",
    "unsupported": "cannot be judged from this log",
}


@dataclass(frozen=True)
class Evaluation:
    """How well a policy would do. An estimate is None where the log cannot support it.

    Attributes
    ----------
    name : str
        What the policy is called.
    verdict : str
        `improves`, `harms`, `fails_to_improve`, `inconclusive` or `unsupported`.
    measure : str
        What `value` measures, in words.
    value, behavior, gain : Estimate or None
        The chance of success of the policy and of the behaviour policy, and their difference.
        With no target they are mean returns.
    mean_return, behavior_return : Estimate or None
        The two mean returns, if the log has rewards.
    ratio : Estimate or None
        From a log of successes alone, the policy's success over the behaviour policy's.
    reason : str
        Why the verdict is `unsupported`.
    outside : float
        The share of the policy's episodes that leave the log's support.
    where : str
        Where they leave it.
    assumptions : tuple of str
        What the estimates take on trust.
    overturning_gamma : float or None
        For `improves`, the least hidden bias Γ at which the gain's interval would reach zero.
    bounds : tuple
        Triples of Γ and the two ends of the gain's interval under that hidden bias.
    """

    name: str
    verdict: str
    measure: str
    value: Estimate | None = None
    behavior: Estimate | None = None
    gain: Estimate | None = None
    mean_return: Estimate | None = None
    behavior_return: Estimate | None = None
    ratio: Estimate | None = None
    reason: str = ""
    outside: float = 0.0
    where: str = ""
    assumptions: tuple[str, ...] = ()
    overturning_gamma: float | None = None
    bounds: tuple[tuple[float, float, float], ...] = ()

    def __str__(self) -> str:
        return str(Comparison({self.name: self}))

    def _repr_html_(self) -> str:
        return Comparison({self.name: self})._repr_html_()

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON values."""
        found = {k: v._asdict() if isinstance(v, Estimate) else v for k, v in asdict(self).items()}
        return {"version": VERSION, **found}

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw the policy against the behaviour policy, and save the figure if given a `path`."""
        return Comparison({self.name: self}).plot(path)

    def findings(self) -> Iterator[str]:
        """The verdict and what qualifies it, as sentences."""
        yield f"{self.name} {VERDICTS[self.verdict]}" + (f": {self.gain}." if self.gain else ".")
        if self.reason:
            yield f"  {self.reason}"
        if self.ratio:
            yield f"  It succeeds {self.ratio} times as often."
        if self.where:
            yield f"  {self.outside:.0%} of its episodes leave the log's support, at {self.where}."
        if self.overturning_gamma and self.overturning_gamma >= LARGEST_GAMMA:
            yield "  No hidden bias of the kind that Γ measures would overturn that."
        elif self.overturning_gamma:
            steps = (
                " Over so many steps, the bounds say little."
                if self.overturning_gamma < 1.05
                else ""
            )
            yield f"  A hidden bias of Γ = {self.overturning_gamma:.2f} would overturn that.{steps}"


@dataclass(frozen=True)
class Comparison(Mapping[str, Evaluation]):
    """Several policies' evaluations by name, from one fit.

    Attributes
    ----------
    evaluations : mapping
        Each policy's `Evaluation`.
    differences : mapping
        For each pair of names, the first's value less the second's, with a paired interval.
    """

    evaluations: Mapping[str, Evaluation]
    differences: Mapping[tuple[str, str], Estimate] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Evaluation:
        return self.evaluations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.evaluations)

    def __len__(self) -> int:
        return len(self.evaluations)

    def __str__(self) -> str:
        first, rows = next(iter(self.values())), self.rows()
        lines = [sentence for result in self.values() for sentence in result.findings()]
        if rows:
            width = max(len(name) for name, _, _ in rows)
            lines += ["", f"Estimated {first.measure}:"]
            for name, value, returned in rows:
                beside = f"   mean return {returned}" if returned and returned != value else ""
                lines.append(f"  {name:<{width}}  {value}{beside}")
        lines += [f"  {one} − {other}: {gap}" for (one, other), gap in self.differences.items()]
        if assumed := dict.fromkeys(
            text for result in self.values() for text in result.assumptions
        ):
            lines += ["", "Assumed:", *(f"  {text}" for text in assumed)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def rows(self) -> list[tuple[str, Estimate, Estimate | None]]:
        """The name, value and mean return of the behaviour policy and of each estimated policy."""
        first = next(iter(self.values()))
        found = [("behaviour policy", first.behavior, first.behavior_return)]
        found += [(name, result.value, result.mean_return) for name, result in self.items()]
        return [(name, value, returned) for name, value, returned in found if value]

    def to_dict(self) -> dict[str, Any]:
        """The results as JSON values."""
        return {
            "version": VERSION,
            "policies": {name: result.to_dict() for name, result in self.items()},
            "differences": [
                {"policy": one, "minus": other, **gap._asdict()}
                for (one, other), gap in self.differences.items()
            ],
        }

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw each policy against the behaviour policy, and save the figure if given a `path`."""
        from causalgcrl.evaluation.plots import plot_comparison

        return plot_comparison(self, path)
