"""Rendering of envs as images and text, and the window of the "human" render mode."""
