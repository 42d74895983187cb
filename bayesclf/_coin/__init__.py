"""The Beta-Binomial coin."""
