"""State dicts from third-party policies and logs."""
