"""The scikit-learn contract: parameters, labels and fitted attributes."""
