"""A linear model bound to its rows, and the NumPy methods that engines ask of it."""
