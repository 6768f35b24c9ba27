"""The results for a graph as text and JSON, with equal steps folded into ranges."""

from __future__ import annotations

import json
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from causalgcrl.errors import InputError, brief
from causalgcrl.graph.queries import Query
from causalgcrl.graph.verdicts.deciding import Verdict
from causalgcrl.graph.verdicts.recoverability import Result

if TYPE_CHECKING:
    import pandas as pd

MOST_EXPLAINED, MOST_WITH_EVIDENCE, MOST_RUNS = 8, 300, 12


def runs(results: Sequence[Result]) -> list[list[Result]]:
    """The results in groups: consecutive steps of one query that have one verdict."""
    by_pattern: dict[object, list[list[Result]]] = {}
    for result in results:
        own = by_pattern.setdefault(result.pattern or result, [])
        last = own[-1][-1] if own else None
        if last and last.label == result.label and last.step == (result.step or 0) - 1:
            own[-1].append(result)
        else:
            own.append([result])
    return [run for own in by_pattern.values() for run in own]


@dataclass
class RecoverabilityReport:
    """A graph's results, with the estimates, bounds and counterexample that were asked for.

    Parameters
    ----------
    graph : networkx.DiGraph
        What the queries were asked of.
    results : sequence of Result
        As `check_graph` returns them.
    """

    graph: nx.DiGraph
    results: Sequence[Result]
    estimates: dict[Result, pd.DataFrame] = field(default_factory=dict, init=False)
    bounds: dict[Result, pd.DataFrame] = field(default_factory=dict, init=False)
    remarks: list[str] = field(default_factory=list, init=False)
    model_files: list[Path] = field(default_factory=list, init=False)

    @cached_property
    def most_telling(self) -> Result:
        """The first result of the worst kind: not recoverable, undecided, or needing a formula."""
        order = [Verdict.NOT_RECOVERABLE, Verdict.UNKNOWN, Verdict.RECOVERABLE]
        firsts = (run[0] for run in runs(self.results))
        return min(firsts, key=lambda r: (order.index(r.verdict), r.label == r.verdict))

    def estimate(self, rows: pd.DataFrame | None, **options: Any) -> None:
        """Evaluate every recoverable query. Empty strata go into the report, not into warnings."""
        from causalgcrl.graph.estimation import EmptyStratumWarning

        if len(self.results) > MOST_WITH_EVIDENCE:
            raise InputError(f"at most {MOST_WITH_EVIDENCE} queries are estimated. Use --query.")
        with warnings.catch_warnings(action="ignore", category=EmptyStratumWarning):
            for result in self.results:
                if result.verdict is Verdict.RECOVERABLE:
                    self.estimates[result] = result.estimate(rows, **options)

    def bound(self, bounds_of: Callable[[Query], pd.DataFrame]) -> None:
        """Bound every other query, or say why its data do not allow that."""
        for result in self.results:
            if result.verdict is not Verdict.RECOVERABLE:
                try:
                    self.bounds[result] = bounds_of(result.query)
                except InputError as error:
                    self.remarks.append(f"{result.query} has no bounds: {error}")

    def write_counterexample(self, folder: Path) -> None:
        if self.most_telling.verdict is Verdict.NOT_RECOVERABLE:
            self.model_files = self.most_telling.models.write(folder)

    def plot(self, path: Path) -> None:
        from causalgcrl.graph.drawing.figure import draw_graph, save_picture

        result = self.most_telling
        given = result.query.do + result.query.given
        save_picture(
            draw_graph(self.graph, result.biasing_path, given, f"{result.query}: {result.label}"),
            path,
        )

    def to_dict(self) -> dict[str, Any]:
        """In a long table only the first row of each run has evidence, as paths are long too."""
        shown = set(self.results if len(self.results) <= MOST_WITH_EVIDENCE else self._explained())
        entries = {result: result.to_dict(evidence=result in shown) for result in self.results}
        for result, frame in self.estimates.items():
            entries[result]["estimate"] = _records(frame)
            entries[result]["empty_strata"] = frame.attrs["empty_strata"]
        for result, frame in self.bounds.items():
            entries[result]["bounds"] = _records(frame)
        if self.model_files:
            entry, *answers = self.most_telling.models.disagreement()
            files = list(map(str, self.model_files))
            found = {"entry": entry, "answers": answers, "files": files}
            entries[self.most_telling]["counterexample"] = found
        notes = [*self.graph.graph.get("notes", []), *self.remarks]
        return {"version": 1, "results": list(entries.values()), "notes": notes}

    def __str__(self) -> str:
        groups, explained = runs(self.results), self._explained()
        blocks = ["\n".join([summary(self.graph), *self.graph.graph.get("notes", [])[:5]])]
        blocks += [_table(groups)] * (len(self.results) > 1)
        blocks += map(str, explained)
        if len(explained) < len(groups):
            blocks.append("For the reason of any other row, ask for it with --query.")
        blocks += (_estimate(result, frame) for result, frame in self.estimates.items())
        blocks += (_bounds(result, frame) for result, frame in self.bounds.items())
        blocks += self.remarks[:MOST_EXPLAINED]
        if self.model_files:
            entry, *answers = self.most_telling.models.disagreement()
            lines = (
                f"  {path}: {p:.6f}" for path, p in zip(self.model_files, answers, strict=True)
            )
            blocks.append(
                "\n".join([f"Two models with the same data disagree on {entry}:", *lines])
            )
        return "\n\n".join(blocks)

    def _explained(self) -> list[Result]:
        """Each single query, and the first step of the first few runs."""
        firsts = [run[0] for run in runs(self.results)]
        stepped = [result for result in firsts if result.pattern][:MOST_EXPLAINED]
        return [result for result in firsts if not result.pattern] + stepped


def _records(frame: pd.DataFrame) -> Any:
    return json.loads(frame.to_json(orient="records", double_precision=15))


def _probabilities(frame: pd.DataFrame) -> str:
    table = frame.to_string(
        index=False,
        max_rows=200,
        na_rep="undefined",
        formatters=dict.fromkeys(("probability", "low", "high"), "{:.4f}".format),
    )
    return textwrap.indent(table, "  ")


def _bounds(result: Result, frame: pd.DataFrame) -> str:
    lines = [f"{result.query}, bounded (before sampling error):", _probabilities(frame)]
    if (frame["high"] - frame["low"] == 1).all():
        lines.append("  The rows rule out no value. Narrow the bounds with --kept or --gamma.")
    return "\n".join(lines)


def _estimate(result: Result, frame: pd.DataFrame) -> str:
    lines = [f"{result.query}, estimated:", _probabilities(frame)]
    if strata := frame.attrs["empty_strata"]:
        lines.append(
            f"  Undefined because {brief(strata)}. Merge rare values, or collect more rows."
        )
    return "\n".join(lines)


def summary(graph: nx.DiGraph) -> str:
    marked = [(node, marks) for node, marks in graph.nodes(data=True) if marks]
    selection, latent, external = (
        [node for node, marks in marked if marks.get(flag) and not marks.get("bidirected")]
        for flag in ("selection", "latent", "external")
    )
    count = len(graph) - sum(bool(marks.get("bidirected")) for _, marks in marked)
    steps = (
        f" over {horizon:,} step{'s' * (horizon > 1)}"
        if (horizon := graph.graph.get("horizon"))
        else ""
    )
    lines = [f"{graph.graph.get('source', 'The graph')}: {count:,} node{'s' * (count > 1)}{steps}."]
    if selection:
        causes = dict.fromkeys(parent for node in selection for parent in graph.predecessors(node))
        kept = brief((f"{node} = 1" for node in selection), 3)
        depends = brief(causes, 4) or "nothing"
        lines.append(f"The data hold only the rows with {kept}, which depends on {depends}.")
    else:
        lines[0] += " No selection node: the data hold every row."
    hidden = [(node, marks["missing"]) for node, marks in marked if marks.get("missing")]
    kinds = {
        "Sometimes missing": [f"{node} (seen if {indicator} = 1)" for node, indicator in hidden],
        "Not measured": latent,
        "Also known for the whole population": external,
    }
    lines += [f"{kind}: {brief(nodes)}." for kind, nodes in kinds.items() if nodes]
    return "\n".join(lines)


def _table(groups: list[list[Result]]) -> str:
    """A line for each run. A query whose verdict keeps changing gets a line for each verdict."""
    by_query: dict[str, list[tuple[str, str]]] = {}
    for run in groups:
        first, last = run[0], run[-1]
        steps = (
            ""
            if first.step is None
            else f"{first.step}-{last.step}"
            if run[1:]
            else str(first.step)
        )
        verdict = first.label
        by_query.setdefault(first.pattern or str(first.query), []).append((steps, verdict))
    rows = [("Query", "Steps", "Verdict")]
    for query, lines in by_query.items():
        if len(lines) > MOST_RUNS:
            verdicts = dict.fromkeys(verdict for _, verdict in lines)
            lines = [(brief(s for s, v in lines if v == verdict), verdict) for verdict in verdicts]
        rows += [(query if i == 0 else "", *line) for i, line in enumerate(lines)]
    shown = [0, 1] if any(row[1] for row in rows[1:]) else [0]
    widths = [max(len(row[i]) for row in rows) + 3 for i in shown]
    return "\n".join("".join(map(str.ljust, row, widths)) + row[2] for row in rows)
