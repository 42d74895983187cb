"""Linear models with parameters beside their weights: the sds of groups and smooths, and cutpoints."""
