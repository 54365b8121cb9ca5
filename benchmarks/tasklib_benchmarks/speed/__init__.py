"""`tasklib speed`: timings against peer implementations, and standalone timings at two input sizes."""
