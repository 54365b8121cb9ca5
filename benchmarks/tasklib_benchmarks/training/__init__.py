"""Training agents on single tasks and for libraries."""
