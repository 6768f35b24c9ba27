"""Audit GIFT's replay buffer on each simulator."""

from causalgcrl.envs import ICU, Tumor, frozen_lake, rollout
from causalgcrl.gift import ReplayBuffer, audit_relabeling

CASES = {
    "FrozenLake, slippery": (frozen_lake(), 3000),
    "FrozenLake, firm": (frozen_lake(slippery=False), 3000),
    "ICU, generated vitals": (ICU(), 300),
    "Tumour, κ = 4": (Tumor(kappa=4), 1000),
}

if __name__ == "__main__":
    for name, (env, episodes) in CASES.items():
        result = audit_relabeling(ReplayBuffer(rollout(env, episodes).log()))
        print(f"| {name} | {episodes:,} | {result.status} | {result.shift} | {result.optimism} |")
