"""What a policy sees when it acts."""

from dataclasses import dataclass

from causalgcrl.arrays import Numbers


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """A batch of n episodes that have each taken t actions, in the log's units and columns.

    Labels are given as the log spelled them, in an array of objects if some are words.

    Parameters
    ----------
    states : ndarray of shape (n, t + 1, state columns)
        The last is the current state.
    actions : ndarray of shape (n, t, action columns)
        The actions taken so far.
    """

    states: Numbers
    actions: Numbers

    def __len__(self) -> int:
        return len(self.states)

    @property
    def step(self) -> int:
        """How many actions have been taken."""
        return int(self.actions.shape[1])
