"""`train` beside d3rlpy's CQL and IQL, on the same logs and with the same CPU time.

pip install d3rlpy==2.8.1; python benchmarks/training_peers.py [--seed 0] [lottery arm3 ...]

The worlds come from `acceptance/worlds.py` in the shared folder beside the checkout, and are
skipped without it. The peers' results are kept in ~/.cache/causalgcrl-benchmarks.
"""

import argparse
import time
from types import SimpleNamespace

import d3rlpy
import numpy as np
import pandas as pd
from d3rlpy_logs import NETWORK, PaddedLog, updates
from environments import cached, shared_worlds

import causalgcrl as cg

WORLDS = shared_worlds()
NAMES = ["lottery", "volatility", "doses24", "insulin", "cliff_wind", "arm3"]
RATE, TRIALS = 1e-3, 10_000


def configured(peer, discrete):
    """Settings for a run of seconds. The defaults, meant for hours, have hardly begun by then."""
    algos, scaling = d3rlpy.algos, d3rlpy.preprocessing
    common = {"batch_size": 128, "reward_scaler": scaling.MultiplyRewardScaler(10)}
    if discrete:
        own = {"learning_rate": RATE, "encoder_factory": NETWORK, "target_update_interval": 100}
        return algos.DiscreteCQLConfig(**common | own | {"alpha": 0.1})
    common |= {
        "actor_learning_rate": RATE,
        "critic_learning_rate": RATE,
        "actor_encoder_factory": NETWORK,
        "critic_encoder_factory": NETWORK,
        "action_scaler": scaling.MinMaxActionScaler(),
        "tau": 0.05,
    }
    if peer == "IQL":
        own = {"value_encoder_factory": NETWORK, "expectile": 0.9, "weight_temp": 1.0}
        return algos.IQLConfig(**common | own)
    own = {"conservative_weight": 1.0, "n_action_samples": 4, "initial_temperature": 0.1}
    return algos.CQLConfig(**common | own | {"alpha_learning_rate": 0})


@cached
def peer_success(name, seed, peer, seconds):
    world = WORLDS[name]
    frame = world.log(seed)
    log = PaddedLog(name, frame, world.options(frame))
    d3rlpy.seed(seed)
    model = configured(peer, log.discrete).create()
    steps = updates(model, log.dataset(log.at_each_step(log.observe)))
    next(steps)  # The first step pays for imports.
    end = time.process_time() + seconds
    while time.process_time() < end:
        next(steps)

    def act(history, goal, remaining):
        return model.predict(log.observe(history, goal)).reshape(len(history), -1)

    return world.true_success(SimpleNamespace(act=act), TRIALS)


def compared(name, seed):
    world = WORLDS[name]
    log, start = world.log(seed), time.process_time()
    policy = cg.train(log, workers=1, **world.options(log))
    seconds = int(np.ceil(time.process_time() - start))
    rules = {"behaviour": None, "best rule": world.policies["best"], "train": policy}
    row = {key: world.true_success(rule, TRIALS) for key, rule in rules.items()}
    for peer in ["CQL", "IQL"] if world.controls else ["CQL"]:  # d3rlpy has no discrete IQL.
        row[peer] = peer_success(name, seed, peer, seconds)
    print(f"{name}: {policy.learner}, {row}, {seconds} s", flush=True)
    return row | {"seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not WORLDS:
        return print("Skipped: there is no shared folder beside the checkout.")
    table = pd.DataFrame({name: compared(name, args.seed) for name in args.names}).T
    print(table.to_string(float_format="{:.3f}".format))
    peers = table.filter(["CQL", "IQL"])
    for peer, found in peers.assign(**{"the better peer": peers.max(axis=1)}).items():
        both = pd.concat([table["train"], found], axis=1).dropna()
        ours, theirs = both.rsub(table["best rule"][both.index], axis=0).clip(lower=0).mean()
        print(f"Below the best rule in {len(both)} worlds: train {ours:.3f}, {peer} {theirs:.3f}")
    return None


if __name__ == "__main__":
    main()
