"""A loss on a linear score, plus a prior."""
