"""Inference of state and action mappings between two tasks from their transitions."""
