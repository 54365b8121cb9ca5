"""`TaskLibrary`, with the naming, storage and pruning of its files."""
