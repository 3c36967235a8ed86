"""The read floor: start Python and load each table of the dumps under a folder, checking nothing."""

import os
import sys

import polars as pl

for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        if name == "dyn_topo.txt" or name.endswith(".csv"):
            path = os.path.join(folder, name)
            pl.read_csv(path, truncate_ragged_lines=True, ignore_errors=True, raise_if_empty=False)
