"""Table 1's network on a CPU, beside the same network in a plain float32 loop of torch's.

    python benchmarks/networks.py [--seeds 3]

Both start from the same weights and see the same batches. They learn GCRL-SL's classifier from
1,000 episodes at σ = 0.1, and are scored on 1,000 more.
"""

import argparse
import time
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import log_loss

from causalgcrl.envs import CG1, IG1, rollout
from causalgcrl.learners import make_learner, mlp


def plain(weights, inputs, targets, rng, *, loss, dropout, rate, epochs, batch_size):
    optimizer = torch.optim.Adam([weight.requires_grad_() for weight in weights], rate, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs), generator=rng).split(batch_size):
            optimizer.zero_grad()
            loss(mlp._forward(weights, inputs[rows], dropout), targets[rows]).backward()
            optimizer.step()
    return weights


def rows(env, seed):
    history = rollout(env, 1000, seed=seed).history
    states, final = np.broadcast_arrays(history.states[:, :-1], history.states[:, -1:])
    return np.dstack([states, final]).reshape(-1, 2), history.actions.ravel()


def scored(env, learner, seed, descend):
    start = time.process_time()
    with patch.object(mlp, "descend", descend):
        model = make_learner(learner, "Classifier", seed).set_params(device="cpu")
        model.fit(*rows(env, 2 * seed))
    seconds, (inputs, actions) = time.process_time() - start, rows(env, 2 * seed + 1)
    return {"seconds": seconds, "loss": log_loss(actions, model.predict_proba(inputs))}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    cases = list(
        product((CG1(0.1), IG1(0.1)), ("mlp", "mlp_dropout"), range(parser.parse_args().seeds))
    )
    ours, theirs = (pd.DataFrame([scored(*c, how) for c in cases]) for how in (mlp.descend, plain))
    change = ours.loss / theirs.loss - 1
    print(f"CPU seconds a fit: {ours.seconds.mean():.1f}, against {theirs.seconds.mean():.1f}")
    print(f"Held-out loss: {change.mean():+.2%} ± {change.sem():.2%}, at worst {change.max():+.2%}")
