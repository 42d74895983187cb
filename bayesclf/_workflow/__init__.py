"""What every estimator offers, as functions of a predictor."""
