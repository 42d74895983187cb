"""The parts of a score. Each has columns, and a prior on their weights."""
