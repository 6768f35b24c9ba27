"""Read a graph from a file, from text or from another library."""
