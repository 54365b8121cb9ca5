"""The registered envs. Each tabular env builds a `TabularMDP` from its parameters."""
