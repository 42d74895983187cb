"""partial_fit: the posterior so far as the prior for more rows."""
