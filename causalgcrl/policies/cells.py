"""Planning over cells of the state space, for long routes to any goal."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalgcrl.arrays import Bools, Floats, Ints, Rng
from causalgcrl.data.goal import Goal, Target
from causalgcrl.data.history import History
from causalgcrl.data.relabelling import Strategy
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.envs.finite import TransitionTable, check_discount
from causalgcrl.errors import InputError
from causalgcrl.features.encoder import Encoder, carried
from causalgcrl.features.states import StateIndex, recur
from causalgcrl.policies.base import Policy
from causalgcrl.policies.borrowing import borrowed_steps
from causalgcrl.policies.cover import Cover, cell_means
from causalgcrl.policies.transitions import Transitions

MAX_STATE_COLUMNS, MAX_ACTION_COLUMNS = 6, 3
"""With more continuous columns than these, a cell is too wide to stand for its rows."""
MIN_CELLS, MIN_ROWS = 20, 5
"""The fewest cells worth planning over, and the fewest rows in a cell of continuous states."""
MAX_CELLS = 20_000
GROUPS = 12
"""How many groups continuous actions are put in."""
STEPS_PER_PAIR = 12
"""Cells are made wide enough to show each action this often, on average."""
DOUBT = 2
"""Imagined steps, added to each cell and action, that lead to the worst place nearby."""
DOUBTED, VOTERS, RING = 5, 4, 12
"""How many of the nearest cells count as nearby, choose an action, and take turns in a stall."""
SURROUNDING = 40
"""A step that ends beyond this many of the nearest cells is a leap."""
PATIENCE = 8
"""An episode has stalled if it moved less than a cell's width in this many steps."""
MAX_PLANNED = 50_000_000
"""The most values kept for the goals already planned."""


@dataclass(eq=False, kw_only=True)
class CellPlanner(Policy):
    """Takes the surest route to any goal, through cells that cover the logged states.

    It counts where each action led from each cell, and solves that finite MDP for each goal that
    it is given. No goal enters the counts, so nothing conditions on a collider. It sees only the
    current state, and ignores rewards and the steps that remain. It cannot see a wall that is
    thinner than a cell.

    Parameters
    ----------
    relabel : {"future", "final", "episode", "random"}
        The strategy. Under each, it heads for the goal and then stays as near as it can.
    target : sequence or str, optional
        The goal to take when `act` is given none.
    tolerance, radius : float, optional
        How near counts, as for `Goal.of`.
    cells : int
        The most cells. A small log gets fewer, and discrete states get one each.
    discount : float
        What each step of delay leaves of a value. Near 1, a slow sure route beats a quick gamble.
    seed : int
        Fixes the cells.

    Notes
    -----
    A cell of continuous states also borrows the moves of the nearest steps that took each action.
    So a corridor that the log walked only one way is taken to be open both ways, at a cost.

    Among thousands of cells, some risky ones will have been lucky every time, and a planner seeks
    those out. So an action seen n times in a cell leads, with chance 2 / (n + 2), to the worst
    place that any step from the nearest cells ever led to. This is the contamination model of
    robust MDPs [1]_. That loss is charged as a delay, so doubt never reverses a route's progress.
    A rare leap to a distant cell is doubted again, by its own count and a wider ring of cells.

    References
    ----------
    .. [1] Wang and Zou (2021). Online robust reinforcement learning with model uncertainty.
    """

    relabel: Strategy = "future"
    target: Target | None = None
    tolerance: float | None = None
    radius: float | None = None
    cells: int = 4000
    discount: float = 0.9999
    seed: int = 0

    def _fit(self, data: Trajectories) -> None:
        check_discount(self.discount)
        if not 1 <= self.cells <= MAX_CELLS:
            raise InputError(f"Cannot plan over {self.cells:,} cells. Allow 1 to {MAX_CELLS:,}.")
        if self.relabel == "return":
            raise InputError("CellPlanner plans routes to states, and cannot aim for a return.")
        goal = Goal.of(
            data, self.relabel, self.target, tolerance=self.tolerance, radius=self.radius
        )
        self.goal_ = replace(goal, kind="any") if goal.kind == "mean_return" else goal
        rng, steps = np.random.default_rng(self.seed), Transitions.of(data, goal)
        states = carried(data.states, data.episode)
        self.encoder_ = Encoder(states, data.state_names, data.categories)
        points = self.encoder_(states)
        self.choices_, choice = _choices(data, steps.rows, rng)
        index = StateIndex(states) if recur(states) else None
        self.exact_ = index is not None and len(index) - 1 <= self.cells
        if index is not None and self.exact_:
            cell = index(states)
            self.cover_ = Cover(cell_means(points, cell, len(index) - 1))
        else:
            self.cover_ = self._cover(data, points, len(steps.rows), rng)
            cell = self.cover_(points)

        triples = np.column_stack([cell[steps.rows], choice, cell[steps.following]])
        self._count(data, steps, points, triples, rng)
        self.achieved_ = cell_means(data.achieved, cell, len(self.cover_))
        offsets = points - self.cover_.centers[cell]
        residuals = np.nan_to_num(data.achieved - self.achieved_[cell])
        self.slopes_ = np.linalg.lstsq(offsets, residuals)[0]
        for stale in ("_plans", "_surroundings"):
            vars(self).pop(stale, None)

    def _cover(self, data: Trajectories, points: Floats, steps: int, rng: Rng) -> Cover:
        varying = len(np.unique(self.encoder_.columns[np.ptp(points, axis=0) > 0]))
        if varying > MAX_STATE_COLUMNS:
            raise InputError(
                f"{data.source} has {varying} state columns, and cells can cover at most "
                f"{MAX_STATE_COLUMNS}. Name fewer with `state`, or use another learner."
            )
        cells = min(self.cells, steps // (STEPS_PER_PAIR * len(self.choices_)))
        if cells < (least := max(MIN_CELLS, 3**varying)):
            raise InputError(
                f"{data.source} and these settings allow {cells} cells, and its states need at "
                f"least {least}. Give a longer log, or use another learner."
            )
        return Cover.of(points, cells, MIN_ROWS, rng)

    def _count(
        self, data: Trajectories, steps: Transitions, points: Floats, triples: Ints, rng: Rng
    ) -> None:
        """Each cell and action's outcomes, effective number of steps, and usual move."""
        source, credit = np.arange(len(triples)), np.ones(len(triples))
        if not self.exact_:
            discrete = self.schema_.action_table is not None
            allowed = self.support_.allowed_in(data, steps.rows) if discrete else None
            lenders, replays, shares = borrowed_steps(
                self.cover_, points[steps.rows], points[steps.following], triples, allowed, rng
            )
            source, credit = np.append(source, lenders), np.append(credit, shares)
            triples = np.vstack([triples, replays])
        shape, weights = (len(self.cover_), len(self.choices_)), steps.weights[source]
        self.table_ = TransitionTable.counted(shape, triples, credit * weights, steps.ended[source])
        pair, pairs = triples[:, 0] * shape[1] + triples[:, 1], shape[0] * shape[1]
        total, squares = (np.bincount(pair, credit * weights**k, pairs) for k in (1, 2))
        self.sizes_ = (total**2 / np.where(squares > 0, squares, 1)).reshape(shape)
        moves = data.achieved[steps.following] - data.achieved[steps.rows]
        self.moves_ = cell_means(moves[source], pair, pairs).reshape(*shape, -1)

    def _act(
        self, history: History, goals: Floats | None, remaining: int | None, allowed: Bools | None
    ) -> Floats:
        assert self.goal_ is not None and goals is not None
        points = self.encoder_(_latest(history.states))
        near = self._voters(history, points)
        distinct, which = np.unique(goals, axis=0, return_inverse=True)
        regrets, arrived = np.empty((len(near), len(self.choices_))), np.empty(len(near), bool)
        for number, goal in enumerate(distinct):
            rows, (hit, plan) = which == number, self._plan(goal)
            regrets[rows], arrived[rows] = plan[near[rows, 1:]].mean(axis=1), hit[near[rows, 0]]
        if not self.exact_ and arrived.any():
            regrets[arrived] = self._misses(points[arrived], near[arrived, 0], goals[arrived])
        if allowed is not None:
            regrets[~allowed] = np.inf
        return np.asarray(self.choices_[regrets.argmin(axis=1)])

    def _voters(self, history: History, points: Floats) -> Ints:
        """Each episode's own cell, and then the cells whose plans it follows.

        Those are the nearest. A cell's plan counts on chance to leave it, though, and may hold a
        point for ever. So an episode that has stalled follows each of a wider ring in turn.
        """
        if self.exact_:
            return self.cover_.nearest(points, 1).repeat(2, axis=1)
        near = self.cover_.nearest(points, RING)
        voters = near[:, :VOTERS].copy()
        turn = history.step // PATIENCE
        if turn:
            now, before = (self.encoder_(history.states[:, k * PATIENCE]) for k in (turn, turn - 1))
            stalled = np.linalg.norm(now - before, axis=1) < self.cover_.widths[near[:, 0]]
            # A stride of 5 visits the whole ring, near and far cells alternately.
            voters[stalled] = near[stalled, turn * 5 % near.shape[1], None]
        return np.column_stack([near[:, 0], voters])

    def _misses(self, points: Floats, cell: Ints, goals: Floats) -> Floats:
        """How far from its goal each action's usual move would end."""
        assert self.goal_ is not None
        here = self.achieved_[cell] + (points - self.cover_.centers[cell]) @ self.slopes_
        misses = self.goal_.distance(here[:, None] + self.moves_[cell], goals[:, None])
        return np.nan_to_num(misses, nan=np.finfo(float).max)

    def _plan(self, goal: Floats) -> tuple[Bools, Floats]:
        """The cells that reach a goal, and how many steps each cell's actions lose to its best."""
        assert self.goal_ is not None
        if (key := goal.tobytes()) not in self._plans:
            if len(self._plans) * self.sizes_.size > MAX_PLANNED:
                del self._plans[next(iter(self._plans))]
            misses = np.nan_to_num(self.goal_.distance(self.achieved_, goal), nan=np.inf)
            hit = misses <= max(1, misses.min())
            self._plans[key] = hit, self._regrets(hit).astype(np.float32)
        return self._plans[key]

    def _regrets(self, hit: Bools) -> Floats:
        table, steps = self.table_, self.table_.steps(hit)
        lost = table.ended & ~hit[table.following]
        after = np.where(lost, np.inf, steps[table.following])
        worst = np.zeros(len(hit))
        np.maximum.at(worst, table.pair // table.shape[1], after)
        here = np.where(np.isfinite(steps), steps, 0)

        def trust(sizes: Floats, nearby: Ints) -> Floats:
            setback = np.maximum(worst[nearby].max(axis=1) - here, 0)
            loss = 1 - self.discount**setback
            return np.asarray(1 - DOUBT / (sizes + DOUBT) * loss[:, None]).ravel()[table.pair]

        surroundings, leaps = self._surroundings
        leaping = self.sizes_ * np.bincount(
            table.pair, table.chance * leaps, self.sizes_.size
        ).reshape(table.shape)
        chance = table.chance * trust(self.sizes_, surroundings[:, :DOUBTED])
        doubted = replace(table, chance=chance * np.where(leaps, trust(leaping, surroundings), 1))
        q = doubted.values(hit, self.discount, guess=self.discount**steps)
        delays = np.log(np.maximum(q, 1e-300)) / np.log(self.discount)
        return np.asarray(delays - delays.min(axis=1, keepdims=True))

    @cached_property
    def _surroundings(self) -> tuple[Ints, Bools]:
        """The cells around each cell, the nearest first, and which outcomes leap beyond them."""
        around = self.cover_.nearest(self.cover_.centers, 1 if self.exact_ else SURROUNDING)
        origin = self.table_.pair // self.table_.shape[1]
        inside = (around[origin] == self.table_.following[:, None]).any(axis=1)
        return around, ~inside & (not self.exact_)

    @cached_property
    def _plans(self) -> dict[bytes, tuple[Bools, Floats]]:
        return {}


def _choices(data: Trajectories, rows: Ints, rng: Rng) -> tuple[Floats, Ints]:
    """The actions to choose among, and which of them each row took."""
    if data.action_table is not None:
        return data.action_table, data.action_codes[rows]
    if len(data.action_names) > MAX_ACTION_COLUMNS or data.categories.keys() & data.action_names:
        raise InputError(
            f"CellPlanner needs discrete actions, or up to {MAX_ACTION_COLUMNS} columns of "
            f"amounts. Use another learner for {data.source}."
        )
    from sklearn.cluster import KMeans

    actions = data.actions[rows]
    points = Encoder(actions, data.action_names)(actions)
    sample = points[rng.permutation(len(points))[:20_000]]
    groups = min(GROUPS, len(np.unique(sample, axis=0)))
    kmeans = KMeans(groups, random_state=int(rng.integers(2**31))).fit(sample)
    choice = kmeans.predict(points)
    return cell_means(actions, choice, groups), choice


def _latest(states: Floats) -> Floats:
    """Each episode's last known value of each column. Only a gap makes it look back."""
    latest = states[:, -1].copy()
    for t in reversed(range(states.shape[1] - 1)):
        if not (gaps := np.isnan(latest)).any():
            break
        latest[gaps] = states[:, t][gaps]
    return latest
