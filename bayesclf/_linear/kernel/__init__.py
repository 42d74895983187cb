"""Fitting a kernel term, and learning its parameters."""
