"""The figures of `reproduce returns`. Error bars are one standard error."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.experiments.outputs import PALETTE, panels

BLUE, RED, GREEN, PURPLE, ORANGE, _, BLACK, GREY = PALETTE
METHODS: dict[str, dict[str, Any]] = {
    "optimal": {"label": "optimal", "color": BLACK, "linestyle": "--", "zorder": 3},
    "train": {"label": "train", "color": ORANGE, "marker": "P", "zorder": 2.5},
    "fqi": {"label": "FQI", "color": BLUE, "marker": "s"},
    "debiased": {"label": "debiased", "color": GREEN, "marker": "o"},
    "debiased_return": {"label": "debiased, return goal", "color": PURPLE, "marker": "D"},
    "repaired": {"label": "debiased, with propensities", "color": PURPLE, "marker": "v"},
    "gcrl_sl": {"label": "GCRL-SL", "color": RED, "marker": "^"},
    "behavior": {"label": "behaviour policy", "color": GREY, "linestyle": ":"},
}
LEARNERS = {
    "glm": "GLM",
    "gam": "GAM",
    "boosting": "boosting",
    "super_learner": "Super Learner",
    "mlp": "network",
    "mlp_dropout": "network, dropout",
}
CAUSES = {
    "step": ("blind to the step", BLUE),
    "habit": ("behaviour policy's habit", RED),
    "epsilon": ("hidden ε", GREEN),
    "goal": ("unsupported goal", ORANGE),
    "rest": ("none of these", GREY),
}


def curves(table: pd.DataFrame, across: str, path: Path, value: str = "mean") -> None:
    """A row of panels for each environment, and a column for each σ or each learner."""
    envs, columns, first = table.env.unique(), table[across].unique(), table.iloc[0]
    fixed = LEARNERS[first.learner] if across == "sigma" else f"σ = {first.sigma:g}"
    what = "Mean return" if value == "mean" else "Final state's distance from the goal"
    with panels(path, len(envs), len(columns), title=f"{what} ({fixed})", sharex=True) as axes:
        for (i, j), ax in np.ndenumerate(axes):
            panel = table[(table.env == envs[i]) & (table[across] == columns[j])]
            for method, style in METHODS.items():
                _line(ax, panel[panel.method == method], value, **style)
            name = f"σ = {columns[j]:g}" if across == "sigma" else LEARNERS[columns[j]]
            counts = sorted(set(panel.iterations)) or [0]
            runs = counts[0] if len(counts) == 1 else f"{counts[0]}–{counts[-1]}"
            ax.set_title(f"{envs[i].upper()}, {name} ({runs} runs)", fontsize=10)
            if across == "learner" and j:
                ax.sharey(axes[i, 0])
                ax.autoscale()
        _label(axes, "return" if value == "mean" else "distance")


def shortfall(table: pd.DataFrame, path: Path) -> None:
    envs = table.env.unique()
    title = f"What GCRL-SL loses to each cause (GLM, n = {table.n.max():,})"
    with panels(path, 1, len(envs), title=title, size=(5.0, 3.0)) as axes:
        for ax, env in zip(axes[0], envs, strict=True):
            panel = table[table.env == env]
            for k, (cause, (label, color)) in enumerate(CAUSES.items()):
                bars = panel[panel.cause == cause]
                place = np.arange(len(bars)) + (k - 2) * 0.17
                ax.bar(place, bars["mean"], 0.16, yerr=bars.se.fillna(0), label=label, color=color)
            ax.axhline(0, color=BLACK, linewidth=0.8)
            ax.set_xticks(range(len(bars)), [f"σ = {sigma:g}" for sigma in bars.sigma])
            ax.set(title=env.upper(), ylabel="return lost (Shapley value)")


def experts(table: pd.DataFrame, success: pd.DataFrame, path: Path) -> None:
    envs = table.env.unique()
    title = f"Learning from experts only (GLM, σ = {table.sigma.max():g})"
    with panels(path, len(envs), 3, title=title, size=(3.4, 2.5), sharex=True) as axes:
        for (effect, *returns), env in zip(axes, envs, strict=True):
            panel = table[table.env == env]
            effect.axhline(panel.truth.iloc[0], color=BLACK, linestyle="--", label="true effect")
            effect.set(title=f"{env.upper()}: the last action's effect", ylabel="estimate")
            logs = ("all", "all episodes", GREY), ("experts", "experts only", ORANGE)
            for ax, (log, label, color) in zip(returns, logs, strict=True):
                rows = panel[panel.log == log]
                _line(effect, rows[rows.method == "fqi"], "effect", label=label, color=color)
                scores = success[(success.env == env) & (success.log == log)]
                for method, lines in scores.groupby("method", sort=False):
                    _line(ax, lines, "mean", **METHODS[method])
                ax.set(title=f"{env.upper()}: {label}", ylabel="success")
            returns[1].sharey(returns[0])
            returns[1].autoscale()
        _label(axes)


def _line(ax: Any, rows: pd.DataFrame, value: str, **style: Any) -> None:
    if not rows.empty:
        rows = rows.sort_values("n")
        error = rows["se" if value == "mean" else f"{value}_se"].fillna(0)
        ax.errorbar(rows.n, rows[value], error, markersize=4, elinewidth=1, **style)


def _label(axes: Any, vertical: str | None = None) -> None:
    for ax in axes[-1]:
        ax.set(xscale="log", xlabel="training episodes")
    for ax in axes[:, 0] if vertical else ():
        ax.set_ylabel(vertical)
