from .rows import WeightedRows as WeightedRows
from .run import relabel as relabel
from .sb3 import NeighborReplayBuffer as NeighborReplayBuffer
