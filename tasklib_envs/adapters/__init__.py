"""Extraction of a `TabularMDP` from a third-party Gymnasium env, and access to Gymnasium's private attributes."""
