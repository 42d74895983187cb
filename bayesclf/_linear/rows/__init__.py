"""Training rows, and the energy as a sum over them."""
