"""Goal-conditioned cloning in torch, on rows that do not mislead it.

python examples/weighted_cloning.py
"""

from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

from causalgcrl.envs import Ledge, rollout
from causalgcrl.relabelling import relabel


def clone(states, goals, actions, weights, seed=0):
    """Ordinary weighted imitation: a network from a state and a goal to the action."""
    torch.manual_seed(seed)
    inputs = torch.tensor(np.hstack([states, goals]), dtype=torch.float32)
    actions, weights = (torch.tensor(x, dtype=torch.float32) for x in (actions, weights))
    network = nn.Sequential(nn.Linear(inputs.shape[1], 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())
    network.append(nn.Linear(64, actions.shape[1]))
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    for batch in torch.randint(len(inputs), (1500, 512)):
        errors = (network(inputs[batch]) - actions[batch]).square().sum(dim=1)
        optimizer.zero_grad()
        (weights[batch] * errors).mean().backward()
        optimizer.step()

    def act(history, goal, remaining):
        seen = np.column_stack([history.states[:, -1], np.full(len(history), goal)])
        return network(torch.tensor(seen, dtype=torch.float32)).detach().numpy().clip(0, 1)

    return SimpleNamespace(act=act)


if __name__ == "__main__":
    ledge = Ledge()
    log = rollout(ledge, 4000).log()
    rows = relabel(log, target=ledge.goal, tolerance=ledge.tolerance)
    policy = clone(
        log.states[rows.rows], rows.goals, log.actions[rows.rows], rows.imitation_weights
    )
    rewards = rollout(ledge, 2000, policy, goal=ledge.goal, seed=1).rewards
    print(f"The clone arrives in {ledge.succeeded(rewards).mean():.1%} of new episodes.")
