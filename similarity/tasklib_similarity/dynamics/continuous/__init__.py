"""Dynamics models of tasks with float Box observations."""
