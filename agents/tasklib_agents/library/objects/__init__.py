"""The learner of `LibraryAgent` on object tasks."""
