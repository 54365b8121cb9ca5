"""`LibraryAgent`, and its learner for each kind of task."""
