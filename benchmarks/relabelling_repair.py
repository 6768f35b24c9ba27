"""Plain and repaired relabelling on the slippery FrozenLake, scored on the true dynamics."""

import numpy as np
import pandas as pd

from causalgcrl.envs import frozen_lake, rollout
from causalgcrl.gift.relabelling import HindsightQ

EPISODES, SEEDS = 20_000, 20
TARGETS = {"the goal alone": [15], "every square": list(range(16))}


def main() -> None:
    lake, states, rows = frozen_lake(), np.arange(16), []
    for seed in range(SEEDS):
        log = rollout(lake, EPISODES, seed=seed).log()
        for wanted, targets in TARGETS.items():
            for repair in (False, True):
                learner = HindsightQ(repair=repair, targets=targets, seed=seed).fit(log)
                q = learner.values(states, lake.goal)
                policy = q.argmax(axis=1)
                true = lake.values(policy=policy)[states, policy]
                steps = np.linalg.matrix_power(lake.dynamics[states, policy], lake.horizon)
                rows.append(
                    {
                        "targets": wanted,
                        "repair": repair,
                        "claimed": q[0].max(),
                        "true": true[0],
                        "largest optimism": (q.max(axis=1) - true)[: lake.goal].max(),
                        "success": steps[0, lake.goal],
                    }
                )
    best = lake.values()
    steps = np.linalg.matrix_power(lake.dynamics[states, best.argmax(axis=1)], lake.horizon)
    table = pd.DataFrame(rows).groupby(["targets", "repair"]).agg(["mean", "sem"])
    print(table.round(3).to_string())
    print(f"The optimum: value {best[0].max():.3f}, success {steps[0, lake.goal]:.3f}")


if __name__ == "__main__":
    main()
