"""Distance measures between tasks."""
