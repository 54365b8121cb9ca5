"""The transfer matrix: the return of every source's policy on every target."""
