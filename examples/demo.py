"""The whole product on one task: check its graph, audit a log, repair, and run for real.

python examples/demo.py [EPISODES]
"""

import sys

import causalgcrl as cg
from causalgcrl.envs import IG1, rollout, simulate
from causalgcrl.graph import example_path
from causalgcrl.policies import GCRLSL

EPISODES = int(sys.argv[1]) if sys.argv[1:] else 2000
TARGET, TOLERANCE = 2.4, 0.4
goal = {"relabel": "final", "target": TARGET, "tolerance": TOLERANCE}
env = IG1()

print("1. The graph. Do the episodes that ended well show what the first action does?\n")
graph = cg.read_graph(example_path("figure7_selected"))
print(cg.check_recoverability(graph, "P(S[T] | do(A[1]), S[1])"), flush=True)

print(f"\n2. The audit. What would hindsight cost on a log of {EPISODES:,} episodes?\n", flush=True)
log = simulate(env, EPISODES)
report = cg.audit(log, **goal)
print(report)

print("\n3. The repair. Train the learner that the audit advised.\n", flush=True)
repaired = cg.train(log, learner=report.policies.repair, **goal)
print(repaired.evaluation)

print("\n4. The truth. Run each policy in the simulator, on 2,000 new episodes.\n")
policies = {"behaviour": None, "hindsight": GCRLSL(**goal).fit(log), "repaired": repaired}
for name, policy in policies.items():
    final = rollout(env, 2000, policy, goal=[TARGET], seed=1).history.states[:, -1]
    print(f"  {name:9}  succeeds in {(abs(final - TARGET) <= TOLERANCE).mean():.1%}")
