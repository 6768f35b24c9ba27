"""The methods that `reproduce gift` knows, and the settings that tuning chose for them."""

from typing import Any

Settings = dict[str, Any]

REFERENCES = ("behavior", "constant", "oracle")
OUTCOME_MODELS = ("rmsn", "crn", "ct", "actin", "vcip")
LEARNERS = ("planner", "gift", *OUTCOME_MODELS, "scrl")
PAPER: dict[str, Settings] = {
    "planner": {},
    "gift": {"rescale": True, "cql": 0.0, "supported": False},
    **{baseline: {"supported": False} for baseline in (*OUTCOME_MODELS, "scrl")},
}
"""Where the paper's methods depart from the learners' safer defaults."""
ABLATIONS: dict[str, Settings] = {
    "gift_no_rescaling": {"rescale": False},
    "gift_no_relabelling": {"goals": 0},
    "gift_cql": {"rescale": False, "cql": 1.0},
    "gift_z_scores": {"logarithms": False},
}
METHODS = (*REFERENCES, *LEARNERS, *ABLATIONS)

SEARCHES: dict[str, Settings] = {
    "": {"mode": "episode", "converge": False},
    "_step": {"mode": "step", "converge": False},
    "_converged": {"mode": "episode"},
    "_step_converged": {"mode": "step"},
}
"""Each outcome model is trained once and run with each search, named by these endings."""
REPLANNING: dict[str, Settings] = {"_replanned": {"mode": "episode"}}
"""Not in the paper: a new converged plan at every step, as the planner makes."""

TUNED: dict[str, dict[str, Settings]] = {
    "tumor": {
        "planner": {"hidden": 48, "rate": 0.003, "decay": 0.2, "sparsity": 0.5, "traits": 6},
        "gift": {
            "rate": 0.002,
            "batch": 1024,
            "hidden": 32,
            "layer": 32,
            "discount": 0.9,
            "goals": 3,
            "hit_ratio": 0.7,
        },
        "rmsn": {"hidden": 48, "rate": 0.01, "decay": 0.05, "sparsity": 0.0, "dropout": 0.0},
        "crn": {
            "hidden": 48,
            "rate": 0.02,
            "decay": 0.05,
            "sparsity": 0.5,
            "dropout": 0.1,
            "balance": 1.0,
        },
        "ct": {
            "hidden": 16,
            "rate": 0.02,
            "decay": 0.2,
            "sparsity": 0.5,
            "dropout": 0.1,
            "balance": 0.01,
        },
        "vcip": {
            "hidden": 32,
            "rate": 0.01,
            "decay": 0.05,
            "sparsity": 0.0,
            "dropout": 0.0,
            "action_weight": 0.1,
        },
        "scrl": {
            "hidden": 16,
            "rate": 0.001,
            "decay": 0.05,
            "sparsity": 2.0,
            "temperature": 0.1,
            "cloning": 0.001,
        },
    },
    "icu": {
        "gift": {
            "rate": 0.0005,
            "batch": 256,
            "hidden": 72,
            "layer": 32,
            "discount": 0.7,
            "goals": 5,
            "hit_ratio": 0.6,
        },
        "rmsn": {"hidden": 32, "rate": 0.003, "decay": 0.2, "sparsity": 2.0, "dropout": 0.1},
        "crn": {
            "hidden": 16,
            "rate": 0.01,
            "decay": 1.0,
            "sparsity": 0.5,
            "dropout": 0.1,
            "balance": 0.1,
        },
        "actin": {
            "hidden": 48,
            "rate": 0.01,
            "decay": 1.0,
            "sparsity": 0.0,
            "dropout": 0.1,
            "balance": 1.0,
        },
        "vcip": {
            "hidden": 48,
            "rate": 0.01,
            "decay": 0.2,
            "sparsity": 0.5,
            "dropout": 0.1,
            "action_weight": 0.1,
        },
        "scrl": {
            "hidden": 32,
            "rate": 0.003,
            "decay": 1.0,
            "sparsity": 0.0,
            "temperature": 0.3,
            "cloning": 0.1,
        },
    },
}
"""The best trial of `--study tuning`, where it is not the learner's defaults."""


def learner_of(method: str) -> str:
    return method.partition("_")[0]


def settings_of(method: str, env: str) -> Settings:
    return TUNED[env].get(learner_of(method), {}) | ABLATIONS.get(method, {})
