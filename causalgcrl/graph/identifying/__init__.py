"""Derive a formula for a query from the data that are available."""
