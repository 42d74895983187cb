"""What models and engines exchange: problems, posteriors, predictors and results."""
