"""Named tasks, the built-in suites, and MovingAI scenario files."""
