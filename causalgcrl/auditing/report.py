"""An audit's results, as text, JSON and a page."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from causalgcrl.auditing.checks import CHECKS
from causalgcrl.auditing.outlook import Outlook
from causalgcrl.auditing.results import Check, Status
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.files import PathLike, replacing

if TYPE_CHECKING:
    from causalgcrl.auditing.structure import Structure

FORMAT_VERSION = 1
WIDTH = 100


@dataclass(frozen=True, repr=False)
class Report:
    """An audit's results. `print` gives one screen, and a notebook shows the whole page.

    Parameters
    ----------
    data : Trajectories
        The log.
    relabel : str
        How the learner draws goals.
    checks : mapping of str to Check
        Each check's answer.
    policies : Outlook, optional
        What hindsight costs, and the next step. None if only some checks were asked for.
    structure : Structure, optional
        What a causal graph says, if one was given.
    """

    data: Trajectories
    relabel: str
    checks: Mapping[str, Check]
    policies: Outlook | None = None
    structure: Structure | None = None

    @property
    def found(self) -> list[str]:
        """The checks that found a fault or a bias."""
        return [name for name, check in self.checks.items() if check.status == Status.FOUND]

    @property
    def counts(self) -> dict[str, int]:
        """The log's size."""
        return {
            "episodes": self.data.n_episodes,
            "steps": int(self.data.acted.sum()),
            "transitions": len(self.data.transitions),
            "decisions": len(self.data.decisions),
        }

    @property
    def notes(self) -> list[str]:
        """Facts about how the log was read."""
        return [note.message for note in self.data.notes if not note.fault]

    @property
    def headline(self) -> str:
        """The checks that found something, and those that could not tell."""
        titles = {Status.FOUND: "Found", Status.INCONCLUSIVE: "Not settled"}
        titles |= {Status.NOT_APPLICABLE: "Not tested"}
        parts = [
            f"{title}: {', '.join(names)}."
            for status, title in titles.items()
            if (names := [name for name, check in self.checks.items() if check.status == status])
        ]
        return " ".join(parts) or "Every check is clear."

    def explained(self, name: str) -> list[str]:
        """A check's further measurements, each with its meaning."""
        details = self.checks[name].details.items()
        return [f"{title}: {found} {CHECKS[name].DETAILS[title]}" for title, found in details]

    def beside(self, name: str) -> str | None:
        """What the graph says to a check's question."""
        return self.structure.beside.get(name) if self.structure else None

    def to_dict(self) -> dict[str, Any]:
        """The whole report as JSON's types."""
        checks = {k: v.to_dict() | {"graph": self.beside(k)} for k, v in self.checks.items()}
        return {
            "version": FORMAT_VERSION,
            "data": self.counts | {"source": self.data.source, "notes": self.notes},
            "relabel": self.relabel,
            "policies": self.policies and self.policies.to_dict(),
            "checks": checks,
            "graph": self.structure and self.structure.to_dict(),
        }

    def to_html(self) -> str:
        """One page that needs no other file."""
        from causalgcrl.auditing.page import render

        return render(self)

    def save(self, path: PathLike) -> None:
        """Write the page.

        Parameters
        ----------
        path : path-like
            The HTML file.
        """
        page = self.to_html()
        with replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")

    def _repr_html_(self) -> str:
        page = html.escape(self.to_html())
        return (
            f'<div><iframe sandbox srcdoc="{page}" style="width:100%;height:48em"></iframe></div>'
        )

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def __str__(self) -> str:
        return self.to_text()

    def to_text(self, *, details: bool = False) -> str:
        """The opening and a table of the checks.

        Parameters
        ----------
        details : bool
            Whether to add each check's evidence and advice, and the graph's verdicts.
        """
        counts = f"{self.counts['episodes']:,} episodes, {self.counts['steps']:,} steps"
        lines = [_wrap(f"{self.data.source}: {counts}", 0), *map(_wrap, self.notes), ""]
        if self.policies:
            lines += [*_opening(self.policies), ""]
        lines += [_wrap(self.headline, 0), *self._table()]
        if self.structure:
            lines.append(_wrap(self.structure.summary, 0))
        return "\n".join([*lines, *self._details()] if details else lines)

    def _table(self) -> Iterator[str]:
        for name, check in self.checks.items():
            row = f"{name:>17}: {check.status.replace('_', ' ').upper():15}"
            if check.effect and name != "integrity":
                row += f"{check.effect}, threshold {check.threshold}"
            else:
                said = _printable((*check.findings, check.summary)[0])
                row += textwrap.shorten(said, WIDTH - len(row), placeholder="…")
            yield row

    def _details(self) -> Iterator[str]:
        for name, check in self.checks.items():
            yield "\n" + _wrap(f"{name}: {CHECKS[name].QUESTION}", 0)
            yield _wrap(check.summary)
            yield from (_wrap(f"- {finding}") for finding in check.findings)
            yield from map(_wrap, self.explained(name))
            if check.status == Status.FOUND and str(check.where):
                yield _wrap(f"Where: {check.where}")
            if said := self.beside(name):
                yield _wrap(f"Graph: {said}")
            yield _wrap(f"Advice: {check.advice}")
        if self.structure:
            yield "\nThe graph's queries"
            yield from (_wrap(f"{verdict}: {query}") for query, verdict in self.structure.ranges())
            yield "\nIndependences that the graph implies, with their residual correlations"
            for text, found in self.structure.independences.items():
                yield _wrap(f"{self.structure.fit(text)}: {text}  {found or ''}")
            if not self.structure.independences:
                yield "  None among the nodes that match the log's columns."


def _opening(outlook: Outlook) -> Iterator[str]:
    yield _wrap(outlook.summary, 0)
    rows = [["", *outlook.columns]] if outlook.titles else []
    for name, title in outlook.titles.items():
        rows.append([title, *(str(column.get(name, "")) for column in outlook.columns.values())])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    if outlook.caveats:
        yield _wrap(f"Assumed, untested: {' '.join(outlook.caveats)}", 0)
    yield "\n" + _wrap(f"Next: {outlook.step}", 0)
    if outlook.command:
        yield f"  {_printable(outlook.command)}"


def _printable(text: str) -> str:
    """Text from a file, with nothing that could send codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _wrap(text: str, indent: int = 2) -> str:
    lines = textwrap.fill(_printable(text), WIDTH - indent, break_on_hyphens=False)
    return textwrap.indent(lines, " " * indent)
