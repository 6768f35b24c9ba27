"""Arrays laid out by slot and environment: Stable-Baselines3's buffers, and vector environments."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from causalgcrl.data.readers.columns import from_arrays, leaves, numbered, without_images
from causalgcrl.data.source import Source, chunk_rows
from causalgcrl.data.trajectories import Note
from causalgcrl.errors import InputError

STEPS = ("observations", "next_observations", "actions", "rewards")
_TERMINALS = ("dones", "terminals", "terminations")
_TIMEOUTS = ("timeouts", "truncations")
_RING = ("ep_start", "ep_length")
_CURSOR = ("pos", "full")


def read_buffer(buffer: Any) -> Source:
    """A live `ReplayBuffer`, `DictReplayBuffer` or `HerReplayBuffer`."""
    keys = (*STEPS, "dones", "timeouts", *_RING, *_CURSOR)
    tree = {key: getattr(buffer, key) for key in keys if getattr(buffer, key, None) is not None}
    space, notes = getattr(buffer, "action_space", None), []
    if type(space).__name__ == "Box" and space and space.is_bounded():
        low, high = (np.ravel(bound).astype(float) for bound in (space.low, space.high))
        scaled = (low != -1).any() or (high != 1).any()
        if scaled and abs(tree["actions"]).max() <= 1 + 1e-5:
            tree["actions"] = low + (tree["actions"] + 1) / 2 * (high - low)
            notes.append(Note("Actions were scaled back from [-1, 1] to the environment's units."))
    source = read_slots("the buffer", {key: np.asarray(value) for key, value in leaves(tree)})
    source.notes.extend(notes)

    seen = getattr(buffer, "observation_space", None)
    parts = getattr(seen, "spaces", None)
    spaces = dict(leaves({"observations": parts or seen, "actions": space}))
    levels: dict[str, range] = {}
    for key, part in spaces.items():
        if type(part).__name__ in ("Discrete", "MultiDiscrete"):
            counts = np.ravel(part.nvec if hasattr(part, "nvec") else part.n)
            ranges = map(range, np.ravel(part.start), np.ravel(part.start) + counts)
            levels |= dict(zip(numbered(key, len(counts)), ranges, strict=True))
    return replace(source, levels=levels)


def has_slots(arrays: Mapping[str, Any]) -> bool:
    """Whether arrays are laid out by slot and environment, and not with a row for each step."""
    flags = [arrays[key] for key in _TERMINALS + _TIMEOUTS if key in arrays]
    if not flags or len(flags[0].shape) != 2 or "actions" not in arrays:
        return False
    buffer = set(_RING) <= arrays.keys() or set(_CURSOR) <= arrays.keys()
    return buffer or flags[0].shape[1] > 1


def read_slots(name: str, arrays: Mapping[str, Any], packed: int = 0) -> Source:
    """Each environment's steps in turn. A row's number is its slot."""
    wanted = (*STEPS, *_TERMINALS, *_TIMEOUTS, *_RING)
    chosen = {key: array for key, array in arrays.items() if key.partition(".")[0] in wanted}
    kept, notes = without_images(name, chosen, 2, packed)
    kept = {key: np.asarray(array[:]) for key, array in kept.items()}
    shape = kept["actions"].shape[:2]
    flags = [[kept.pop(key) > 0 for key in keys if key in kept] for keys in (_TERMINALS, _TIMEOUTS)]
    ended, cut = (np.any([np.zeros(shape, bool), *found], axis=0) for found in flags)
    # A buffer calls a timeout done too.
    kept |= {"terminals": ended & ~cut if "dones" in arrays else ended, "timeouts": cut}
    if set(_RING) <= kept.keys():
        start, length = (kept.pop(key) for key in _RING)
        slot, env = np.nonzero(length > 0)
        kept["episode"] = np.arange(shape[1]) * shape[0] + start
        kept["step"] = (np.arange(shape[0])[:, None] - start) % shape[0]
        message = "Rows of the buffer that are in no finished episode were left out."
    else:
        order = _oldest_first(arrays, kept, notes)
        kept["environment"] = np.broadcast_to(np.arange(shape[1]), shape)
        slot, env = np.tile(order, shape[1]), np.repeat(np.arange(shape[1]), len(order))
        message = "Slots of the buffer that hold no step were left out."
    if unused := prod(shape) - len(slot):
        notes.append(Note(message, unused))
    if not len(slot):
        raise InputError(f"{name} holds no finished episode yet. Collect more steps first.")
    size = chunk_rows(name, sum(prod(array.shape[2:]) for array in kept.values()))

    def chunks() -> Iterator[pd.DataFrame]:
        for i in range(0, len(slot), size):
            at = slot[i : i + size], env[i : i + size]
            yield from_arrays({key: array[at] for key, array in kept.items()}, at[0])

    streams = {"stream": ("environment",)} if "environment" in kept else {}
    return Source(name, chunks(), notes, native=True, defaults=streams)


def _oldest_first(arrays: Mapping[str, Any], kept: Mapping[str, Any], notes: list[Note]) -> Any:
    """The slots that hold steps, in the order in which they were filled."""
    slots = len(kept["actions"])
    if not set(_CURSOR) <= arrays.keys():
        written = np.any([a.reshape(slots, -1).any(axis=1) for a in kept.values()], axis=0)
        return np.arange(np.flatnonzero(np.append(True, written))[-1])
    position, full = (int(np.ravel(arrays[key][...])[0]) for key in _CURSOR)
    if not full:
        return np.arange(position)
    notes.append(Note("The buffer is full, so its oldest episodes may have lost their starts."))
    # To save memory, a buffer may keep the newest next state in place of the oldest state.
    overwritten = not any(key.startswith("next_observations") for key in kept)
    return (position + np.arange(int(overwritten), slots)) % slots
