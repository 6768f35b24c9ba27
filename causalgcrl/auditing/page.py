"""The report as one HTML page. Pictures are images, so no text of the user's becomes markup."""

from __future__ import annotations

import base64
import io
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from causalgcrl.auditing.checks import CHECKS
from causalgcrl.auditing.results import Check
from causalgcrl.evaluation.evaluator import SENSITIVITY
from causalgcrl.evaluation.results import Comparison

if TYPE_CHECKING:
    from causalgcrl.auditing.outlook import Outlook
    from causalgcrl.auditing.report import Report

COLOURS = {
    "found": "#b3401d",
    "clear": "#1d7a55",
    "inconclusive": "#94700a",
    "not_applicable": "#667079",
}
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def render(report: Report) -> str:
    """The page's HTML."""
    loader = jinja2.PackageLoader("causalgcrl.auditing", "")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    with mpl.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type,unused-ignore]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plots = {k: _image(plot) for k, v in report.checks.items() if (plot := _check_plot(v))}
        if report.policies and "hindsight" in report.policies.titles:
            plots["policies"] = _image(_policy_plot(report.policies))
        if structure := report.structure:
            from causalgcrl.graph.drawing.figure import draw_graph

            plots["graph"] = _image(draw_graph(structure.graph, structure.path, structure.given))
    questions = {name: module.QUESTION for name, module in CHECKS.items()}
    return template.render(
        report=report, plots=plots, questions=questions, colours=COLOURS, sensitivity=SENSITIVITY
    )


def _image(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _check_plot(check: Check) -> Figure | None:
    """The bars that break a check's effect down, unless there is nothing to see."""
    if check.chart is None or max(map(abs, check.chart.bars.values()), default=0) < 1e-3:
        return None
    figure, colour = Figure((8, 2.1), layout="constrained"), COLOURS[check.status]
    axes = figure.subplots()
    labels, heights = [text[:48] for text in check.chart.bars], list(check.chart.bars.values())
    places = np.arange(len(labels))
    if max(map(len, labels)) > 9:
        axes.barh(places, heights, color=colour)
        axes.set_yticks(places, labels)
        axes.set_ylim(max(len(labels), 4) - 0.5, -0.5)
    else:
        every = len(labels) // 12 + 1
        axes.bar(places, heights, color=colour)
        axes.set_xticks(places[::every], labels[::every])
    axes.set_title(check.chart.title[:80])
    return figure


def _policy_plot(outlook: Outlook) -> Figure:
    """Each policy against behaviour, and the bounds on its gain against Γ."""
    behavior = next(iter(outlook.columns.values())).get("behavior")
    shown = {
        title: replace(outlook.evaluations[name], behavior=behavior)
        for name, title in outlook.titles.items()
        if name != "behavior"
    }
    return Comparison(shown).plot()
