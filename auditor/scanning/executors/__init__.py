"""Where work runs: threads, dask or a child process. Nothing else knows of those."""
