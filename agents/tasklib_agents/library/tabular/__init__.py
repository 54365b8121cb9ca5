"""The learner of `LibraryAgent` on tabular tasks."""
