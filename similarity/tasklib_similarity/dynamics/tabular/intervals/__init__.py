"""Prediction intervals for policies' returns in a finite target: posterior sampling, and model validation."""
