"""The learners that need torch."""

from causalgcrl.errors import require

require("torch", "deep")
