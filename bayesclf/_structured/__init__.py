"""Margin learners that have no posterior: the perceptron and the structured SVM."""
