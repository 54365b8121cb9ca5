"""Transfer between state spaces: larger, mirrored, rotated and renumbered tasks."""
