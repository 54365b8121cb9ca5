"""Planners, which compute a policy in a dynamics model."""
