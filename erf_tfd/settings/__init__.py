"""The settings of a model and its training."""
