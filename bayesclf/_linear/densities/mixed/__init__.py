"""For parameters beside the weights: the sds of groups and smooths, cutpoints and the noise."""
