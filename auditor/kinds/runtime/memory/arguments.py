"""The shapes with which a kernel was called. They tell two tests of one kernel apart."""

import hashlib
from collections.abc import Iterable

from auditor.kinds.runtime.model.batch import Batch

# An argument's made-up address, or 0 for a tensor that may be one, and a shape that it has.
Argument = tuple[int, tuple[int, ...]]


def arguments_of(batch: Batch) -> list[set[Argument]]:
    """For each dump of the batch."""
    passed = batch.accesses.where(~batch.accesses["is_scratch"]).distinct("dump_index", "base", "extent")
    rows = passed.select("dump_index", "extent").with_columns(address=passed["base"] * passed["is_made_up"]).distinct()
    shapes = {code: tuple(batch.vectors[code]) for code in set(rows["extent"].tolist())}
    arguments: list[set[Argument]] = [set() for _ in batch.dumps]
    for dump_index, code, address in rows.tuples():
        arguments[dump_index].add((address, shapes[code]))
    return arguments


def shapes_digest(pieces: Iterable[set[Argument]]) -> str | None:
    """Where no address is made up, every tensor that passes between loop bodies may be an argument."""
    tensors = sorted(set().union(*pieces))
    arguments = [tensor for tensor in tensors if tensor[0]] or tensors
    return hashlib.sha256(repr(arguments).encode()).hexdigest()[:12] if arguments else None
