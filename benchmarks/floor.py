"""The floor: start Python and load each table of the dumps under a folder, checking nothing.

With `--programs`, also pass over each program.json once, keeping nothing.
"""

import os
import sys

import polars as pl

has_programs = "--programs" in sys.argv
if has_programs:
    import msgspec

    decoder = msgspec.json.Decoder(msgspec.defstruct("Nothing", []))

for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        path = os.path.join(folder, name)
        if name == "dyn_topo.txt" or name.endswith(".csv"):
            pl.read_csv(path, truncate_ragged_lines=True, ignore_errors=True, raise_if_empty=False)
        elif has_programs and name == "program.json":
            with open(path, "rb") as file:
                decoder.decode(file.read())
