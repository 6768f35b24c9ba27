"""Has the log ever come near the target?"""

import numpy as np

from causalgcrl.auditing.evidence import Evidence
from causalgcrl.auditing.resampling import share
from causalgcrl.auditing.results import Chart, Check, Status, Where, advise, judge
from causalgcrl.data.goal import returns

QUESTION = "Has the log ever come near the target?"
THRESHOLD = 0.01


def check(log: Evidence) -> Check:
    """Measure the share of episodes that succeed. Here it is a small one that is the finding."""
    log.require_target()
    data, goal = log.data, log.goal
    reached = goal.successes(data)
    effect = share(log.row_groups[data.bounds[:-1]], reached)
    opposite = {Status.FOUND: Status.CLEAR, Status.CLEAR: Status.FOUND}
    status = opposite.get(judge(effect, THRESHOLD), Status.INCONCLUSIVE)
    if goal.strategy == "return" and goal.target is not None:
        misses, unit = (goal.target - returns(data)).clip(0), "reward"
    else:
        rows = np.where(data.step > 0, goal.distance(data.achieved, goal.targets(data)), np.nan)
        misses, unit = np.fmin.reduceat(rows, data.bounds[:-1]), "tolerances"
    measured = misses[np.isfinite(misses)]
    counts, edges = np.histogram(measured, 8, (0, measured.max(initial=1e-9)))
    nearest = np.argsort(misses, kind="stable")[:5].tolist()
    return Check(
        status,
        f"{reached.sum():,} of {len(reached):,} episodes succeed in {goal.text}.",
        advise(
            status,
            found="A policy asked for this goal is extrapolating. Choose a target that the log "
            "reaches, or a wider --tolerance.",
            clear="The target is inside the log, though not necessarily from every start.",
        ),
        effect,
        THRESHOLD,
        Where(columns=goal.names, episodes=tuple(map(data.label, nearest))),
        chart=Chart(
            f"Share of episodes, by their smallest miss in {unit}",
            {f"{edge:.2g}+": n / len(misses) for edge, n in zip(edges, counts, strict=False)},
        ),
    )
