"""Predictions and labels become AUC, AP, AR and the final score."""
