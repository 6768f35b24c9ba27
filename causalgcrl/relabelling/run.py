"""`relabel`: from a log to rows with goals."""

from typing import Any, Literal, get_args, overload

import numpy as np

from causalgcrl.arrays import Floats, Ints, Rng
from causalgcrl.data import relabelling as hindsight
from causalgcrl.data.goal import Goal, Target, returns
from causalgcrl.data.reading import read_trajectories
from causalgcrl.data.relabelling import Relabelled, Strategy
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.finite import check_discount
from causalgcrl.errors import InputError, suggest
from causalgcrl.features.encoder import carried
from causalgcrl.models.followup import followed
from causalgcrl.policies.transitions import Transitions
from causalgcrl.relabelling.neighbors import Neighbors
from causalgcrl.relabelling.rows import WeightedRows

STRATEGIES = ("neighbor", *get_args(Strategy))
MAX_ROWS = 20_000_000


@overload
def relabel(data: Any, strategy: Literal["neighbor"] = ..., **options: Any) -> WeightedRows: ...
@overload
def relabel(data: Any, strategy: Strategy, **options: Any) -> Relabelled: ...
def relabel(
    data: Any,
    strategy: str = "neighbor",
    *,
    relabel: Strategy = "future",
    target: Target | None = None,
    tolerance: float | None = None,
    radius: float | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    rows: Ints | None = None,
    copies: int | None = None,
    seed: int | Rng = 0,
    **columns: Any,
) -> Relabelled:
    """Pair a log's steps with goals, and weight them so that luck misleads no learner.

    Parameters
    ----------
    data : Trajectories, path, DataFrame or mapping
        Anything that `read_trajectories` takes.
    strategy : {"neighbor", "future", "final", "episode", "random", "return"}
        `neighbor` takes each goal from the most similar step of another episode. The others are
        plain hindsight, as in `causalgcrl.data.relabel`. They give no weights, and take only
        `rows`, `copies`, `seed`, the columns and a Euclidean `radius` in the goal's own units.
    relabel : {"future", "final", "episode", "random", "return"}
        Which of the neighbour's goals is taken, and so what counts as success.
    target, tolerance, radius : optional
        The goal, as for `Goal.of`.
    horizon : int, optional
        The steps allowed. By default it is the longest episode's length.
    discount : float, optional
        What each step of delay leaves of a value, for the imitation weights. By default it is
        1 - 1 / horizon, and at least 0.9. `final` and `return` are not discounted.
    rows : ndarray, optional
        The log's rows to pair. By default, all with an action and a known outcome.
    copies : int, optional
        How many goals each step borrows: by default 4, or 1 in plain hindsight. Under `neighbor`
        it also gets one goal that nothing similar need have reached, so that dead ends are learned:
        the target, else its logged goal, else a random one.
    seed : int or numpy.random.Generator
        Fixes the goals and the weights.
    **columns
        The options of `read_trajectories`.

    Returns
    -------
    WeightedRows or Relabelled
        The first under `neighbor`, and the second under plain hindsight.
    """
    if strategy not in STRATEGIES:
        raise InputError(f"Unknown relabelling {strategy!r}. {suggest(strategy, STRATEGIES)}")
    log = read_trajectories(data, **columns)
    if strategy != "neighbor":
        if relabel != "future" or any(
            x is not None for x in (target, tolerance, horizon, discount)
        ):
            raise InputError(f"Plain {strategy!r} goals take no goal options. Use 'neighbor'.")
        plain: Any = strategy
        copies = 1 if copies is None else copies
        return hindsight.relabel(
            log, plain, rows=rows, copies=copies, radius=radius or 0, seed=seed
        )
    copies = 4 if copies is None else copies
    if not 0 <= copies < MAX_ROWS // len(log):
        most = MAX_ROWS // len(log) - 1
        raise InputError(f"Cannot draw {copies:,} goals for each step. Ask for 0 to {most:,}.")
    goal = Goal.of(log, relabel, target, tolerance=tolerance, radius=radius)
    steps, rng = Transitions.of(log, goal, horizon), np.random.default_rng(seed)
    discount = 1 - 1 / max(steps.horizon, 10) if discount is None else discount
    check_discount(discount)
    places = np.arange(len(steps.rows))
    if rows is not None:
        places = places[np.isin(steps.rows, rows)]
    goals, goal_rows = _goals(log, goal, steps.rows[places], steps.horizon, copies, rng)
    return WeightedRows.of(
        log, goal, steps, places.repeat(copies + 1), goals, goal_rows, discount, rng
    )


def _goals(
    log: Trajectories, goal: Goal, rows: Ints, horizon: int, copies: int, rng: Rng
) -> tuple[Floats, Ints]:
    """Each row's original goal and then its borrowed ones, with the rows that achieved them."""
    cut, place = followed(log, horizon)[0], np.flatnonzero(log.step <= horizon)
    lenders = hindsight.relabel(cut, goal.strategy).rows
    if len(np.unique(cut.episode[lenders])) < 2:
        raise InputError(
            f"{log.source} needs two episodes or more, since each takes its goals from another."
        )
    steps = np.hstack([carried(log.states, log.episode), log.actions])
    names, labelled = [*log.state_names, *log.action_names], [*log.categories]
    if goal.strategy in ("final", "return"):
        steps, names = np.column_stack([steps, log.step]), [*names, " step"]
    neighbors = Neighbors(steps[place[lenders]], cut.episode[lenders], names, labelled)
    near = neighbors.nearest(steps[rows], log.episode[rows], rng, copies)
    chosen = lenders[np.column_stack([neighbors.random(log.episode[rows], rng), near])]
    drawn = hindsight.relabel(cut, goal.strategy, rows=chosen.ravel(), seed=rng)
    goals, goal_rows = drawn.goals, place[drawn.goal_rows]

    if (targets := goal.targets(log)) is not None:
        if goal.strategy == "return":
            to_come = hindsight.expected_goals(log, "return")
            targets = targets - (returns(log)[log.episode, None] - to_come)
        known = np.flatnonzero(np.isfinite(targets[rows]).all(axis=1))
        goals[known * (copies + 1)], goal_rows[known * (copies + 1)] = targets[rows[known]], -1
    return goals, goal_rows
