"""p(y) ∏ p(x_j | y), with conjugate priors."""
