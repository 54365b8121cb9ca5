"""The agents' base classes, and the tabular agents' learning loops, tables and checkpoints."""
