"""The planner and the training loop that it shares with GIFT. They need torch."""

from causalgcrl.errors import require

require("torch", "deep")
