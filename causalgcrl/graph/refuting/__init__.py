"""Build two models that agree on the data and differ on a query."""
