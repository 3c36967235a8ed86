"""The one reader of `program.json`, which the kinds `runtime` and `program` share."""

PROGRAM = "program.json"
