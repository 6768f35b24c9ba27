"""A log as d3rlpy and SCOPE-RL want it: Markov observations, and success as the only reward."""

import logging

import d3rlpy
import numpy as np
import structlog
import torch

import causalgcrl as cg
from causalgcrl.data.goal import Goal
from causalgcrl.features.encoder import Encoder

torch.set_num_threads(1)
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
NETWORK = d3rlpy.models.VectorEncoderFactory([64, 64])
LAGS = {"insulin": 3}
"""The worlds whose state is not Markov, and how many past actions make it nearly so."""
MAX_STEP_INDICATORS = 16


class PaddedLog:
    """Arrays by episode and step. An episode stops once it reaches a goal that need not be kept."""

    def __init__(self, name, log, options):
        columns = {key: options[key] for key in ("goal", "categorical") if key in options}
        data = cg.read_trajectories(log, **columns)
        goal = Goal.of(
            data, options["relabel"], options["target"], tolerance=options.get("tolerance")
        )
        self.target, self.by_return = options["target"], goal.strategy == "return"
        self.lags, self.discrete = LAGS.get(name, 0), data.action_table is not None
        self.horizon = int(data.step.max())

        def padded(values):
            table = np.zeros((data.n_episodes, self.horizon + 1, *values.shape[1:]))
            table[data.episode, data.step] = np.nan_to_num(values)
            return table

        states = log.filter(like="state.").to_numpy()
        labelled = data.state_names if "categorical" in options else ()
        self.encoder = Encoder(states, data.state_names, labelled, most=1000)
        self.states, self.actions = padded(states), padded(data.actions)[:, :-1]
        self.earned = padded(np.roll(data.rewards, 1) * (data.step > 0)).cumsum(axis=1)
        self.running = padded(data.acted)[:, :-1] > 0
        if goal.strategy == "future":
            hits = padded(goal.reached(data.achieved) & (data.step > 0))
            self.running &= hits.cumsum(axis=1)[:, :-1] == 0
        self.last = self.running & ~np.pad(self.running[:, 1:], ((0, 0), (0, 1)))
        self.rewards = self.last * goal.successes(data)[:, None] * 1.0
        if data.propensity is not None:
            self.propensities = np.where(self.running, padded(data.propensity)[:, :-1], 1)

    def observe(self, history, goal):
        """The scaled state, the step, any return still to come, and past actions where needed."""
        n, step = len(history), history.step
        blocks = [self.encoder(history.states[:, -1]), np.full((n, 1), step / self.horizon)]
        if self.horizon <= MAX_STEP_INDICATORS:
            blocks.append(np.tile(np.arange(self.horizon) == step, (n, 1)))
        if self.by_return:
            blocks.append(np.arcsinh(goal / (self.earned[:, -1].std() + 1e-9)))
        past = np.pad(history.actions, ((0, 0), (self.lags, 0), (0, 0)))
        blocks.append(past[:, step:].reshape(n, -1))
        return np.hstack(blocks, dtype=np.float32)

    def at_each_step(self, function):
        """A function of histories and goals, at every logged step. It is 0 after an episode."""
        results = []
        for step, on in enumerate(self.running.T):
            history = cg.History(self.states[on, : step + 1], self.actions[on, :step])
            goal = self.target - self.earned[on, step, None] if self.by_return else self.target
            found = function(history, goal)
            results.append(np.zeros((len(on), found.shape[1]), np.float32))
            results[-1][on] = found
        return np.stack(results, axis=1)

    def dataset(self, observations):
        """The log for d3rlpy. The step is observed, so the horizon is terminal too."""
        on, spaces = self.running, d3rlpy.constants.ActionSpace
        return d3rlpy.dataset.MDPDataset(
            observations[on],
            self.actions[on].astype(int if self.discrete else np.float32),
            self.rewards[on].astype(np.float32),
            self.last[on],
            action_space=spaces.DISCRETE if self.discrete else spaces.CONTINUOUS,
        )


def updates(algorithm, dataset):
    """Take one gradient step at a time, without the time that `fit` spends on its logs."""
    d3rlpy.algos.utility.build_scalers_with_transition_picker(algorithm, dataset)
    algorithm.build_with_dataset(dataset)
    while True:
        yield algorithm.update(dataset.sample_transition_batch(algorithm.batch_size))
