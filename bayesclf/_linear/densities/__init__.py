"""What the engines ask of a model that is bound to its rows, in NumPy."""
