"""One fit, from encoded rows to a predictor."""
