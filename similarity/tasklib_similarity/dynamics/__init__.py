"""Models of a target task that are fitted to its sources, for each kind of task."""
