"""The immutable tabular MDP, transition sampling, and the base classes of the envs."""
