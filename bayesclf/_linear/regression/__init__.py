"""The linear model under the Normal likelihood, whose posterior has a closed form."""
