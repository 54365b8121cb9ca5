"""Policy evaluation and transfer metrics."""
