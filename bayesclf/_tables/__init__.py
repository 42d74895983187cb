"""Tables to design matrices, and sums over row blocks."""
