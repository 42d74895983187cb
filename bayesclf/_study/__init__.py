"""Comparison studies."""
