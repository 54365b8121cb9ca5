"""Estimating the returns of sources from real episodes in the target."""
