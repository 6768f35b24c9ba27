"""The nine checks. Each module has a `QUESTION`, and a `check` that answers it.

Its `DETAILS`, if any, say what the further measurements mean.
"""

from types import ModuleType

from causalgcrl.auditing.checks import (
    attrition,
    behavior_prior,
    confounding,
    goal_support,
    hindsight,
    integrity,
    overlap,
    selection,
    time_dependence,
)

CHECKS: dict[str, ModuleType] = {
    "integrity": integrity,
    "selection": selection,
    "attrition": attrition,
    "hindsight": hindsight,
    "confounding": confounding,
    "behavior_prior": behavior_prior,
    "time_dependence": time_dependence,
    "overlap": overlap,
    "goal_support": goal_support,
}
