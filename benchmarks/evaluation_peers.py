"""`evaluate` beside d3rlpy's FQE and SCOPE-RL's estimators, on the same logs and policies.

pip install d3rlpy==2.8.1 scope-rl==0.2.1; pip install --upgrade gymnasium
python benchmarks/evaluation_peers.py [--seeds 1] [--first-seed 0] [lottery Blackjack ...]

The worlds with lower-case names come from `acceptance/worlds.py` in the shared folder beside the
checkout, and are skipped without it. The peers' results are kept in ~/.cache/causalgcrl-benchmarks.
"""

import argparse
import time
from itertools import islice
from types import SimpleNamespace

import d3rlpy
import numpy as np
import pandas as pd
from d3rlpy_logs import NETWORK, PaddedLog, updates
from environments import cached, shared_worlds
from learned_policies import CASES, learned, task_of, truth
from scope_rl.ope import discrete

import causalgcrl as cg

WORLDS = shared_worlds()
SIMULATED = ["lottery", "volatility", "triage_logged", "doses24"]
GYMNASIUM = {
    "Blackjack": "Blackjack: numbers, win",
    "Taxi": "Taxi, decoded: numbers, return of -10",
    "FrozenLake": "FrozenLake: labels, reach the goal",
}
ESTIMATORS = {
    "TIS": discrete.TrajectoryWiseImportanceSampling,
    "PDIS": discrete.PerDecisionImportanceSampling,
    "DR": discrete.DoublyRobust,
    "SNTIS": discrete.SelfNormalizedTIS,
    "SNPDIS": discrete.SelfNormalizedPDIS,
    "SNDR": discrete.SelfNormalizedDR,
}
STEPS, RATE = 10_000, 1e-3
"""SCOPE-RL's default number of FQE's updates, and their first learning rate."""


def problem(name, seed):
    """A log, what success is in it, and two policies by name."""
    if name in GYMNASIUM:
        case = GYMNASIUM[name]
        policies = {learner: learned(case, learner) for learner in ("GCRLSL", "Cloning")}
        return task_of(case).log(seed), CASES[case][0] | CASES[case][1], policies
    world = WORLDS[name]
    log = world.log(seed)
    return log, world.options(log), {rule: world.policies[rule] for rule in ("best", "fair")}


def true_value(name, policy, horizon):
    if name in GYMNASIUM:
        return truth(GYMNASIUM[name], policy, horizon)["success"].mean()
    return WORLDS[name].true_success(WORLDS[name].policies[policy], 100_000)


def fitted_q(log, observations, count):
    """FQE's value of each action. The last `count` observations mark the policy's own action."""
    target = SimpleNamespace(predict_best_action=lambda x: x[:, -count:].argmax(dim=1))
    decay = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=STEPS)
    config = d3rlpy.ope.FQEConfig(
        learning_rate=RATE,
        optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=decay),
        encoder_factory=NETWORK,
        gamma=1.0,
        target_update_interval=min(100, STEPS // (3 * log.horizon)),
    )
    fqe = d3rlpy.ope.DiscreteFQE(SimpleNamespace(impl=target), config)
    list(islice(updates(fqe, log.dataset(observations)), STEPS))
    q, seen = np.zeros((*log.running.shape, count)), observations[log.running]
    for action in range(count):
        q[log.running, action] = fqe.predict_value(seen, np.full(len(seen), action))
    return q


@cached
def peers(name, seed, policy):
    """Each peer's estimate, cut to the range of a chance, and FQE's CPU seconds."""
    frame, options, policies = problem(name, seed)
    log = PaddedLog(name, frame, options)
    count = int(log.actions.max()) + 1
    chosen = log.at_each_step(lambda h, g: policies[policy].act(h, g, log.horizon - h.step))
    chances = np.eye(count, dtype=np.float32)[chosen[:, :, 0].astype(int)]
    observations = np.concatenate([log.at_each_step(log.observe), chances], axis=2)
    d3rlpy.seed(seed)
    start = time.process_time()
    q = fitted_q(log, observations, count)
    seconds = time.process_time() - start
    inputs = {
        "step_per_trajectory": log.horizon,
        "action": log.actions.ravel().astype(int),
        "reward": log.rewards.ravel(),
        "pscore": log.propensities.ravel(),
        "evaluation_policy_action_dist": chances.reshape(-1, count),
        "state_action_value_prediction": q.reshape(-1, count),
    }
    estimators = {"FQE": discrete.DirectMethod} | ESTIMATORS
    found = {key: kind().estimate_policy_value(**inputs) for key, kind in estimators.items()}
    return {key: float(np.clip(value, 0, 1)) for key, value in found.items()}, seconds


def errors(name, seed):
    log, options, policies = problem(name, seed)
    for policy, rule in policies.items():
        start = time.process_time()
        result = cg.evaluate(rule, log, **options)
        seconds, true = time.process_time() - start, true_value(name, policy, log["step"].max())
        found, fqe_seconds = peers(name, seed, policy)
        found = {"evaluate": result.value.value if result.value else np.nan} | found
        shown = ", ".join(f"{key} {value:.3f}" for key, value in found.items())
        print(f"{name}, {seed}, {policy}: truly {true:.3f}; {shown}", flush=True)
        row = {key: abs(value - true) for key, value in found.items()}
        yield {"world": name, **row, "evaluate, s": seconds, "FQE, s": fqe_seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SIMULATED, *GYMNASIUM])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    names = [name for name in args.names if name in WORLDS or name in GYMNASIUM]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    rows = pd.DataFrame([row for name in names for seed in seeds for row in errors(name, seed)])
    table = rows.groupby("world", sort=False).mean(skipna=False)
    table.loc["mean"] = table.mean(skipna=False)
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
