"""Planning and policy evaluation in a known MDP: values, episode statistics and Monte Carlo estimates."""
