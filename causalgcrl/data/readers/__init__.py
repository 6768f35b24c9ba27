"""A reader for each format. Each gives a `Source`, and none knows how a log is assembled."""
