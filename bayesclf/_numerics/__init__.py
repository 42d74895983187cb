"""Numerical methods on arrays and callables. They know no model."""
