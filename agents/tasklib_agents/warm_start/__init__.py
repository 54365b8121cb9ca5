"""Initialization of an agent from source tasks, and the cost of learning afterward."""
