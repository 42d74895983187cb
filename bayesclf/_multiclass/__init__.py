"""Classifiers made of others: reductions to binary fits, and calibration."""
