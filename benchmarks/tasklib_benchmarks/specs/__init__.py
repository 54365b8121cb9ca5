"""Resolving the specs of agents, tasks and plugins, and adapting agents to the protocols."""
