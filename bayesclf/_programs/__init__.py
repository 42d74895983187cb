"""A user's own NumPyro program as a classifier."""
