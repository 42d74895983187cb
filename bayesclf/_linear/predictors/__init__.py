"""A fitted model as plain arrays: its parameters, scores and predictions."""
