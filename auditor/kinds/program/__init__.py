"""The kind `program`: the inside of each task, as `program.json` lists it."""
