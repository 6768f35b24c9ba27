"""What a log of recurring states knows of each action: whether it was tried, and got anywhere."""

import numpy as np

from causalgcrl.arrays import Bools, Floats
from causalgcrl.data.schema import Schema
from causalgcrl.data.trajectories import Trajectories
from causalgcrl.features.states import StateIndex
from causalgcrl.models.followup import followed


class Tried:
    """The actions that a policy should choose among in each state.

    Those are the ones that were logged there, since a wall or a pit may lie behind any other.

    Where most episodes end by themselves, an action that always left the state as it was, at a
    cost, is left out too. Its value is the state's own less that cost, so it is never the best. But
    noise can hide so small a gap, and a policy that took it once would take it for ever.

    Parameters
    ----------
    data : Trajectories
        The log.
    schema : Schema
        Its table of actions.
    returns : bool
        Whether the goal is a return, so that a negative reward is a cost.
    """

    def __init__(self, data: Trajectories, schema: Schema, *, returns: bool) -> None:
        data = followed(data)[0]
        assert schema.action_table is not None and data.terminal is not None
        self.index = StateIndex(data.states)
        state, codes = self.index(data.states), schema.action_codes(data.actions)
        shape = len(self.index), len(schema.action_table)

        def ever(rows: Bools) -> Bools:
            pairs = (state * shape[1] + codes)[rows & (codes >= 0)]
            return np.asarray(np.bincount(pairs, minlength=np.prod(shape)).reshape(shape) > 0)

        stalls = np.zeros(len(data), dtype=bool)
        if returns and data.rewards is not None and 2 * data.terminal.sum() > data.n_episodes:
            stalls = data.linked & ~data.terminal & (state == np.roll(state, -1))
            stalls &= data.rewards < 0
        useful = ~ever(stalls) | ever((data.linked | data.terminal) & ~stalls)
        self.ranks = useful * (1 + ever(data.acted).astype(np.int8))

    def among(self, states: Floats, allowed: Bools | bool = True) -> Bools:
        """The allowed actions that were tried and of use, or else the untried, or else all."""
        ranks = np.where(allowed, self.ranks[self.index(states)], -1)
        return np.asarray(ranks == ranks.max(axis=1, keepdims=True))
