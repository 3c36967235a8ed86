"""Where steps run: on this machine, or on a dask cluster. Nothing else knows of pools or of dask."""
