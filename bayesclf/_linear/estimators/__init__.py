"""The estimators, which turn a user's arguments and table into a model and its fit."""
