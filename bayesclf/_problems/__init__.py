"""What an engine gets: a NumPyro program, and a structure that allows a fast path."""
