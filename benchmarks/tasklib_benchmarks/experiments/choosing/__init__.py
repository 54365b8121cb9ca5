"""The experiment on source selection, library pruning and curriculum order."""
