"""The report's opening: what hindsight costs, what that rests on, and the one step to take next."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from causalgcrl.auditing.checks.selection import NO_CHOICE
from causalgcrl.auditing.leaks import Leaks
from causalgcrl.auditing.results import Check, Status
from causalgcrl.auditing.trials import IMITATIONS, Trials
from causalgcrl.data.goal import Goal
from causalgcrl.estimation.sensitivity import LARGEST_GAMMA
from causalgcrl.evaluation.population import Population
from causalgcrl.evaluation.results import VERDICTS, Evaluation
from causalgcrl.intervals import Estimate

TITLES = {
    "behavior": "behaviour policy",
    "hindsight": "hindsight imitation, greedy",
    "hindsight_sampled": "hindsight imitation, sampled",
}
SLIGHT = 0.05
"""Hindsight loses nothing if it surely loses less success than this, or this many standard
deviations of the return."""


@dataclass(frozen=True, slots=True)
class Request:
    """The log and the options that an audit was given, to write the next command from."""

    path: Path | None
    options: Mapping[str, Any]

    def command(self, verb: str, **changes: Any) -> str:
        """A line for the shell if the log is a file, and otherwise for Python."""
        options = {k: v for k, v in {**self.options, **changes}.items() if v is not None}
        options = {k: v for k, v in options.items() if v is not False}
        if self.path is None:
            options.pop("out", None)
            given = (f", {k}={np.asarray(v).tolist()!r}" for k, v in options.items())
            return f"causalgcrl.{verb}(data{''.join(given)})"
        words = ["causalgcrl", verb, f"./{self.path}" if str(self.path)[0] == "-" else self.path]
        for name, value in options.items():
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(",".join(map(str, np.ravel(np.array(value, object)))))
        return shlex.join(map(str, words))


@dataclass(frozen=True, slots=True)
class Outlook:
    """What hindsight costs on a log, or why there is no estimate, and what to do next.

    Parameters
    ----------
    verdict : str
        How greedy hindsight imitation compares with the behaviour policy: `improves`, `harms`,
        `fails_to_improve`, `inconclusive` or `unsupported`.
    summary : str
        The same in words, with what it loses.
    step : str
        The one recommended step.
    command : str or None
        That step as a line to paste, unless there is nothing to run.
    target : Goal
        What counts as success.
    success, mean_return : mapping of str to Estimate
        Of `behavior`, `hindsight`, `hindsight_sampled` and each repair, where there is an estimate.
    repair : str or None
        The best repair's name.
    loss : Estimate or None
        What greedy imitation loses to it: in success or, with no target, in mean return.
    caveats : tuple of str
        The assumptions that no check could test. Those that one found against are in `summary`.
    evaluations : mapping of str to Evaluation
        Each learner's whole result, with its bounds under hidden bias.
    fitted : mapping of str to list
        The policies that were evaluated.
    """

    verdict: str
    summary: str
    step: str
    command: str | None
    target: Goal
    success: Mapping[str, Estimate] = field(default_factory=dict)
    mean_return: Mapping[str, Estimate] = field(default_factory=dict)
    repair: str | None = None
    loss: Estimate | None = None
    caveats: tuple[str, ...] = ()
    evaluations: Mapping[str, Evaluation] = field(default_factory=dict)
    fitted: Mapping[str, list[Any]] = field(default_factory=dict)

    @property
    def titles(self) -> dict[str, str]:
        """The policies that the report shows, by name."""
        titles = TITLES | ({self.repair: f"best repair, {self.repair}"} if self.repair else {})
        return {k: v for k, v in titles.items() if k in self.success or k in self.mean_return}

    @property
    def columns(self) -> dict[str, Mapping[str, Estimate]]:
        """The measures that have estimates."""
        columns = {"success": self.success, "mean return": self.mean_return}
        return {title: column for title, column in columns.items() if column}

    def to_dict(self) -> dict[str, Any]:
        """The opening as JSON's types."""
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "target": self.target.text,
            "success": {name: found._asdict() for name, found in self.success.items()},
            "mean_return": {name: found._asdict() for name, found in self.mean_return.items()},
            "repair": self.repair,
            "loss": self.loss and self.loss._asdict(),
            "caveats": list(self.caveats),
            "step": self.step,
            "command": self.command,
            "evaluations": {name: found.to_dict() for name, found in self.evaluations.items()},
        }


def conclude(
    trials: Trials,
    checks: Mapping[str, Check],
    leaks: Leaks,
    population: Population,
    request: Request,
) -> Outlook:
    """Set the estimates against the checks, which may qualify them or withhold them."""
    goal, behavior = population.goal, trials.behavior
    void = _void(checks, leaks, population, request)
    results = {} if void else {k: v for k, v in trials.results.items() if not v.reason}
    values = {"behavior": behavior.behavior} | {k: v.value for k, v in results.items()}
    returns = {"behavior": behavior.behavior_return} | {
        k: v.mean_return for k, v in results.items()
    }
    if void and checks["selection"].status == Status.FOUND:
        values, returns = {}, {}
    figures: dict[str, Any] = {
        "success": {k: v for k, v in values.items() if v and population.main == "success"},
        "mean_return": {k: v for k, v in returns.items() if v},
    }
    if not results:
        reason, step, command = void or _unsupported(trials, request)
        summary = f"The log cannot say what hindsight costs. {reason}"
        return Outlook("unsupported", summary, step, command, goal, **figures)
    repairs = [name for name in results if name not in IMITATIONS]
    repair = max(repairs, key=lambda name: _size(results[name]), default=None)
    greedy, loss = trials.results["hindsight"], trials.losses.get(repair or "")
    unit = 1 if population.main == "success" else population.outcomes["return"].logged.std()
    lossless = loss is not None and loss.high < SLIGHT * unit
    provisos = list(_provisos(checks, leaks, population))
    start = f"If {' and '.join(provisos)}, hindsight" if provisos else "Hindsight"
    summary = f"{start} imitation {_judged(greedy)}. "
    if repair:
        summary += f"The best repair, {repair}, {_judged(results[repair])}. "
    if loss:
        summary += f"Against it, hindsight loses {'next to nothing: ' if lossless else ''}{loss}. "
    summary += f"The measure is the {population.measure}."
    step, command = _next(greedy, repair and results[repair], loss, lossless, request)
    helped = any(result.verdict == "improves" for result in results.values())
    if not helped and checks["overlap"].status == Status.FOUND and population.data.eligible is None:
        step, command = f"Many decisions show one action only. {NO_CHOICE}", None
    return Outlook(
        greedy.verdict,
        summary,
        step,
        command,
        goal,
        **figures,
        repair=repair,
        loss=loss,
        caveats=tuple(_caveats(checks, population, greedy)),
        evaluations=trials.results,
        fitted=trials.fitted,
    )


def _size(result: Evaluation) -> float:
    found = result.value or result.ratio
    return found.value if found else -np.inf


def _judged(result: Evaluation) -> str:
    """A verdict in words, with the hidden bias that would overturn a good one."""
    notes = [f"{result.ratio} times its success"] if result.ratio else []
    if result.overturning_gamma and result.overturning_gamma < LARGEST_GAMMA:
        notes.append(f"unless hidden bias reaches Γ = {result.overturning_gamma:.3g}")
    return VERDICTS[result.verdict] + (f" ({', '.join(notes)})" if notes else "")


def _void(
    checks: Mapping[str, Check], leaks: Leaks, population: Population, request: Request
) -> tuple[str, str, str | None] | None:
    """A finding that leaves no estimate standing, with the step to take and its command."""
    selection = population.selection
    if leaked := leaks.found:
        kept = [name for name in population.data.state_names if name not in leaked]
        reason = f"The state gives the future away, in {', '.join(leaked)}."
        return reason, "Audit the log without that.", request.command("audit", state=kept)
    if checks["selection"].advice == NO_CHOICE:
        return checks["selection"].summary, NO_CHOICE, None
    handled = selection.failed is not None or population.only_successes or selection.problem
    if checks["selection"].status == Status.FOUND and not (handled or request.options["gamma"]):
        reason = "Episodes were selected, or the propensities are wrong, and nothing undoes that."
        return reason, *_bounded(request)
    return None


def _bounded(request: Request) -> tuple[str, str]:
    step = "See what holds if hidden bias is limited, here to a factor of 1.5."
    return step, request.command("audit", gamma=1.5)


def _unsupported(trials: Trials, request: Request) -> tuple[str, str, str | None]:
    """Why the evaluator gave up, with the step to take and its command."""
    reason = trials.results["hindsight"].reason if trials.results else trials.behavior.reason
    if "--gamma" in reason:
        return reason.removesuffix(" Bound it with --gamma."), *_bounded(request)
    cause, _, step = reason.removesuffix(".").partition(". ")
    step = step or "Log more episodes, with some exploration. Until then, keep to what was done"
    return f"{cause[:1].upper()}{cause[1:]}.", f"{step}.", None


def _next(
    greedy: Evaluation, repair: Any, loss: Estimate | None, lossless: bool, request: Request
) -> tuple[str, str | None]:
    """The one step. It names a learner only if that was evaluated, and surely does better."""
    helps = greedy.verdict == "improves"
    if repair and not lossless:
        beats_hindsight = loss is not None and loss.low > 0
        improves = repair.verdict == "improves"
        if (improves and not helps) or (beats_hindsight and (improves or helps)):
            command = request.command("train", learner=repair.name, out="policy.safetensors")
            return f"Train {repair.name} in place of hindsight imitation.", command
    if helps:
        doubt = "" if lossless else " No repair tried is surely better."
        return f"Keep hindsight imitation.{doubt}", None
    command = request.command("train", out="policy.safetensors")
    return (
        "Keep the behaviour policy: no quick learner surely beats it. To try slower ones:",
        command,
    )


def _provisos(checks: Mapping[str, Check], leaks: Leaks, population: Population) -> Iterator[str]:
    """The conditions on the verdict itself: what must be so, given what the checks found."""
    if leaks.doubts:
        yield "the state came before the action, which the integrity check doubts"
    if population.only_successes or population.selection.failed is not None:
        yield "episodes were kept for their success alone"
    elif checks["selection"].status == Status.FOUND:
        yield "the selection that was found is within --gamma"
    if checks["confounding"].status == Status.FOUND:
        logged = checks["selection"].status != Status.NOT_APPLICABLE
        remedy = "the logged propensities close" if logged else "the logged history closes"
        yield f"{remedy} the back door that was found"


def _caveats(
    checks: Mapping[str, Check], population: Population, greedy: Evaluation
) -> Iterator[str]:
    """What else the estimates assume, that no check could test."""
    status = {name: check.status for name, check in checks.items()}
    if population.selection.failed is not None:
        yield population.selection.assumption
    if status["attrition"] != Status.CLEAR:
        yield "Episodes that were cut short left for reasons that the log shows."
    if Status.FOUND in (status["overlap"], status["goal_support"]) or greedy.where:
        yield "A model of the log holds where the log itself is thin."
    if status["selection"] == Status.NOT_APPLICABLE:
        yield "No episode was dropped for its outcome, and no confounder hides without a trace."
    elif unsure := [k for k in ("selection", "confounding") if status[k] == Status.INCONCLUSIVE]:
        yield f"No {' or '.join(unsure)} is left uncorrected."
