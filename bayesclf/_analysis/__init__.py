"""Free functions of a predictor."""
