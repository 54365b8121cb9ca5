"""The model-based agent, which combines observed counts, priors and directed exploration."""
