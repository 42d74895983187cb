"""The linear model: a sum of terms under a likelihood. Start with ``model`` and ``fit``."""
