"""Baseline methods that reuse a library."""
