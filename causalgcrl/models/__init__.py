"""Dynamics fitted to a log. The model is a `Simulator`, so the one rollout runs it."""
