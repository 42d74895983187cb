"""Learning the priors' scales from the data."""
