"""What models and policies see: encoded columns, a summary of history, and recurring states."""
