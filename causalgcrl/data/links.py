"""Decide which rows follow on from which."""

import numpy as np

from causalgcrl.arrays import Bools, Floats
from causalgcrl.data.resets import Moves, differ, shifted
from causalgcrl.data.roles import Roles
from causalgcrl.data.steps import Steps
from causalgcrl.data.trajectories import Note

FEWEST_TIMEOUTS = 5
"""So many timeouts at one step show a time limit, if they are half of all."""


def breaks(steps: Steps, goes_on: Bools, acted: Bools, ended: Bools) -> Bools:
    """The rows after which the episode's next row is not the next step."""
    early = ended & goes_on & np.roll(acted, -1)
    steps.note(early, "The episode goes on after an end flag, so the next state is unknown")
    if steps.time is not None and goes_on.any() and not steps.source.scheduled:
        wait = np.append(np.diff(steps.time), 0)
        pace = np.quantile(wait[goes_on], 0.5, method="lower")
        ratio = wait[goes_on] / pace
        # Regular: half the waits or more are one length, give or take, and hardly any are less.
        if np.mean(abs(ratio - 1) <= 0.15) >= 0.5 and np.mean(ratio < 0.85) <= 0.02:
            gaps = goes_on & (wait > 1.5 * pace)
            gaps &= ~_planned(steps.time, gaps & ~np.roll(acted, -1))
            steps.note(gaps, "Steps are missing after a row, so its next state is unknown")
            return np.asarray(early | gaps)
        irregular = f"Times are irregular, {wait[goes_on].min():g} to {wait[goes_on].max():g} apart"
        steps.source.notes.append(Note(f"{irregular}. Each row's next state is the next row's."))
    left_out = np.ones(len(steps.table) + 1, dtype=bool)
    left_out[steps.order] = False
    gaps = goes_on & left_out[steps.order + 1] & (np.roll(steps.order, -1) > steps.order)
    steps.note(gaps, "The row after was left out, so the next state is unknown")
    return np.asarray(early | gaps)


def _planned(time: Floats, waits: Bools) -> Bools:
    """Which of some long waits are by design: episodes share them, and none has a row inside."""
    rows = np.flatnonzero(waits)
    planned = np.zeros_like(waits)
    if len(rows):
        visits = np.unique(time)
        start, stop = np.searchsorted(visits, time[rows]), np.searchsorted(visits, time[rows + 1])
        empty = stop - start == 1
        planned[rows] = empty & (np.bincount(start, empty)[start] > 1)
    return planned


def misplaced_ends(steps: Steps, head: Floats, goes_on: Bools) -> Bools:
    """The steps that are really resets, if the first states show that ids change a row early."""
    ends = ~goes_on[: len(head)]
    moves = Moves(head, ends, np.zeros_like(ends))
    if moves.ordinary.sum() < 10 or moves.offset() != 1:
        return np.zeros_like(goes_on)
    resets = shifted(~goes_on, 1) & goes_on
    cause = "as in a vector environment, so its next state is unknown"
    steps.note(resets, f"An episode's first step resets the state, {cause}")
    return resets


def note_ends(steps: Steps, roles: Roles, unflagged: Bools, timeout: Bools | None) -> None:
    """Say where episodes were ended without a flag, in a log that only flags divide."""
    where = "the log stops or the state is reset"
    steps.note(unflagged, f"An episode ends without a flag, where {where}", fault=False)
    if timeout is not None and timeout.any():
        step = np.arange(len(timeout)) - np.searchsorted(steps.episode, steps.episode)
        counts = np.bincount(step[timeout])
        if counts.max() >= max(FEWEST_TIMEOUTS, counts.sum() / 2):
            last = counts.argmax()  # The row after it may hold a final state.
            lost = f"An episode outlasts the time limit of {last + 1:,} steps, so a flag was lost"
            steps.note(step == last + 2, lost)
    if not roles["timeout"] and not roles.following:
        message = (
            "No timeouts are flagged, so an episode that was cut short may run on into the next."
        )
        steps.source.notes.append(Note(message))


def next_states(values: dict[str, Floats], roles: Roles, acted: Bools) -> tuple[Bools, Bools]:
    """Which steps log a next state, and at which it is not the state of the next row."""
    known, jumps = np.zeros_like(acted), np.zeros_like(acted)
    for name in roles["state"]:
        after = values[roles.following[name]]
        known |= ~np.isnan(after)
        jumps |= differ(after[:, None], np.roll(values[name], -1)[:, None])
    return known & acted, jumps & acted


def added_times(steps: Steps, linked: Bools, added: Bools) -> Floats:
    """The time of each added state: the usual wait after its step, and before the next row."""
    assert steps.time is not None
    wait = np.where(np.diff(steps.episode, append=-1) == 0, np.diff(steps.time, append=0), np.inf)
    pace = np.median(wait[linked]) if linked.any() else 1.0
    return np.asarray(steps.time + np.where(wait > pace, pace, wait / 2))[added]
