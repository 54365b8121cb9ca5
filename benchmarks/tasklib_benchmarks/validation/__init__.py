"""Validation of output paths, nested input and step budgets."""
