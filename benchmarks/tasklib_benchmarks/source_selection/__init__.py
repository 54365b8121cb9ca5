"""Source selection: which tasks to train, which sources to transfer from, and the order of a curriculum."""
