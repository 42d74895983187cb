"""Terms, their priors and a likelihood, and how they are bound to rows."""
