"""The mode under a hinge loss, and its Lagrangian dual."""
