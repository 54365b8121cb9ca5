"""The `Recorder` wrapper, and inspection of the wrappers around any Gymnasium env."""
