"""Decide what is recoverable, and say why."""
