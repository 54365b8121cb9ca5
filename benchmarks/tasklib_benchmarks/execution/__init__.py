"""Job execution in isolated worker processes, locally or on a Dask cluster, with cached results."""
