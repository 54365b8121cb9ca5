"""The learner of `LibraryAgent` on continuous tasks."""
