"""The report as one HTML page. Pictures are images, so no text of the user's becomes markup."""

from __future__ import annotations

import base64
import io
import warnings
from typing import TYPE_CHECKING

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from causalgcrl.auditing.checks import CHECKS
from causalgcrl.auditing.report import POLICIES
from causalgcrl.auditing.results import Check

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
    loader = jinja2.PackageLoader("causalgcrl.auditing", "")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    with mpl.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type,unused-ignore]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plots = {k: _image(_check_plot(v)) for k, v in report.checks.items() if v.effect}
        if report.policies and report.policies.success:
            plots["policies"] = _image(_policy_plot(report.policies))
        if structure := report.structure:
            from causalgcrl.graph.drawing.figure import draw_graph

            plots["graph"] = _image(draw_graph(structure.graph, structure.path, structure.given))
    questions = {name: module.QUESTION for name, module in CHECKS.items()}
    return template.render(
        report=report, plots=plots, questions=questions, colours=COLOURS, policies=POLICIES
    )


def _image(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _check_plot(check: Check) -> Figure:
    assert check.effect is not None and check.threshold is not None
    figure, colour = Figure((8, 2.1), layout="constrained"), COLOURS[check.status]
    gauge, detail = figure.subplots(1, 2, width_ratios=(1, 2))
    value, low, high = check.effect
    gauge.plot([low, high], [0, 0], color=colour, linewidth=3, clip_on=False)
    gauge.plot(value, 0, "o", color=colour, markersize=8, clip_on=False)
    gauge.axvline(check.threshold, color="black", linestyle="--", linewidth=1)
    limit = 1.15 * max(high, 1.5 * check.threshold) or 1
    gauge.set(xlim=(0, limit), yticks=[], title="Effect, 95% interval, threshold")
    gauge.spines["left"].set_visible(False)
    if check.chart is None:
        detail.set_axis_off()
        return figure
    labels, heights = [text[:48] for text in check.chart.bars], list(check.chart.bars.values())
    places = np.arange(len(labels))
    if max(map(len, labels)) > 9:
        detail.barh(places, heights, color=colour)
        detail.set_yticks(places, labels)
        detail.set_ylim(max(len(labels), 4) - 0.5, -0.5)
    else:
        every = len(labels) // 12 + 1
        detail.bar(places, heights, color=colour)
        detail.set_xticks(places[::every], labels[::every])
    if not any(heights):
        detail.set_ylim(0, 1)
    detail.set_title(check.chart.title[:80])
    return figure


def _policy_plot(outlook: Outlook) -> Figure:
    figure = Figure((8, 1.5), layout="constrained")
    axes = figure.subplots()
    for place, (value, low, high) in enumerate(outlook.success.values()):
        axes.plot([low, high], [place, place], color="#24507a", linewidth=3)
        axes.plot(value, place, "o", color="#24507a", markersize=8)
    axes.axvline(outlook.success["behavior"].value, color="grey", linestyle=":", linewidth=1)
    axes.set_yticks(range(len(outlook.success)), [POLICIES[name] for name in outlook.success])
    axes.set(ylim=(len(outlook.success) - 0.5, -0.5), xlabel="Chance of success, with 95% interval")
    return figure
