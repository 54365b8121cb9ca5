"""Tabular learners. Each module has one learning rule, and the agent that allocates its arrays."""
