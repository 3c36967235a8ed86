"""Where work runs: threads, child processes or dask. Nothing else knows of those."""
