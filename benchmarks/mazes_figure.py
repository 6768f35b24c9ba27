"""Draw docs/results/teleport.png: a hindsight imitator's routes beside the planner's."""

import runpy
from pathlib import Path

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from causalgcrl.policies import CellPlanner, Cloning

HERE = Path(__file__).resolve().parent
MAZES = runpy.run_path(str(HERE / "mazes.py"))
SEED, TASK, EACH = MAZES["SEED"], 4, 20


class Recorded:
    def __init__(self, policy):
        self.policy = policy

    def act(self, history, goals, remaining):
        self.states, self.goals = history.states, goals
        return self.policy.act(history, goals, remaining)


def draw(axes, name, policy):
    np.random.seed(SEED)  # noqa: NPY002 (the maze draws its teleports from this generator)
    run = Recorded(policy)
    print(f"{name}: {MAZES['PROTOCOL']['success'](run, 'teleport', EACH):.0%} over the five tasks")
    maze = gymnasium.make("pointmaze-teleport-v0").unwrapped
    height, width = maze.maze_map.shape
    extent = (-6, 4 * width - 6, -6, 4 * height - 6)
    shades = ListedColormap(["white", "0.85"])
    axes.imshow(maze.maze_map, cmap=shades, origin="lower", extent=extent)
    shown = slice((TASK - 1) * EACH, TASK * EACH)
    routes, goals = run.states[shown], run.goals[shown]
    arrived = np.linalg.norm(routes[:, -1] - goals, axis=1) <= 1.3  # The last step is not recorded.
    for route, won in zip(routes, arrived, strict=True):
        color = "tab:blue" if won else "tab:red"
        jumps = np.flatnonzero(np.linalg.norm(np.diff(route, axis=0), axis=1) > 2)
        for walked in np.split(route, jumps + 1):
            axes.plot(*walked.T, color=color, linewidth=1, alpha=0.6)
        for jump in jumps:
            axes.plot(*route[jump : jump + 2].T, ":", color=color, linewidth=0.8, alpha=0.5)
    axes.scatter(*routes[~arrived, -1].T, marker="x", color="tab:red", zorder=3)
    for gate in (0, 16), (20, 12):
        axes.add_patch(plt.Circle(gate, 1.5, color="tab:orange", alpha=0.6))
    labels = {
        "start": (0, 26.5),
        "goal": (36, 26.5),
        "dead end": (24, -4.5),
        "teleport": (20, 14.3),
    }
    for text, place in labels.items():
        axes.text(*place, text, ha="center")
    axes.set_title(f"{name}: {arrived.sum()} of {EACH} arrive")
    axes.set_axis_off()


def main():
    log = MAZES["three_quarters"]("teleport-navigate")
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    draw(left, "Hindsight cloning", Cloning(tolerance=0.7, seed=SEED).fit(log))
    draw(right, "CellPlanner", CellPlanner(tolerance=0.7, seed=SEED).fit(log))
    figure.savefig(HERE.parent / "docs/results/teleport.png", dpi=120)


if __name__ == "__main__":
    main()
