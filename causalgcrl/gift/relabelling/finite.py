"""The finite MDPs on which the bias of relabelling is shown."""

from causalgcrl.envs.finite import FiniteMDP, frozen_lake, shortcut

__all__ = ["FiniteMDP", "frozen_lake", "shortcut"]
