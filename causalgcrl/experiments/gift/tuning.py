"""The same random search for every learner, on a seed that no reported result uses."""

from collections.abc import Sequence
from typing import Any

from causalgcrl.experiments.gift.methods import Settings
from causalgcrl.runner import stream

SEED, TRIALS, PATIENTS = 0, 8, 1000

_COMMON: dict[str, Sequence[Any]] = {
    "hidden": (16, 32, 48),
    "rate": (0.003, 0.01, 0.02),
    "decay": (0.05, 0.2, 1.0),
    "sparsity": (0.0, 0.5, 2.0),
}
_MODEL = _COMMON | {"dropout": (0.0, 0.1)}
_BALANCED = _MODEL | {"balance": (0.01, 0.1, 1.0)}
RANGES: dict[str, dict[str, Sequence[Any]]] = {
    "planner": _COMMON | {"traits": (2, 4, 6)},
    "gift": {  # Table 4, without its largest networks.
        "rate": (5e-4, 1e-3, 2e-3),
        "batch": (256, 512, 1024),
        "hidden": (32, 72),
        "layer": (32, 64),
        "discount": (0.5, 0.7, 0.9),
        "goals": (3, 5),
    },
    "rmsn": _MODEL,
    "crn": _BALANCED,
    "ct": _BALANCED | {"hidden": (16, 24)},
    "actin": _BALANCED,
    "vcip": _MODEL | {"action_weight": (0.01, 0.1, 1.0)},
    "scrl": _COMMON
    | {
        "rate": (0.001, 0.003, 0.01),
        "temperature": (0.02, 0.1, 0.3),
        "cloning": (0.001, 0.01, 0.1, 0.5),
    },
}
HIT_RATIOS = {
    "tumor": tuple(percent / 100 for percent in range(45, 91, 5)),
    "icu": tuple(percent / 100 for percent in range(25, 76, 5)),
}


def trials(learner: str, env: str) -> list[Settings]:
    """The learner's defaults, then a Latin hypercube over its ranges."""
    ranges = RANGES[learner] | ({"hit_ratio": HIT_RATIOS[env]} if learner == "gift" else {})
    rng, count = stream("tuning", learner), TRIALS - 1
    columns = [
        [values[int((rank + 0.5) * len(values) / count)] for rank in rng.permutation(count)]
        for values in ranges.values()
    ]
    return [{}, *(dict(zip(ranges, row, strict=True)) for row in zip(*columns, strict=True))]
