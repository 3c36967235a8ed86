"""The shapes with which a kernel was called. They tell two tests of one kernel apart."""

import hashlib
from collections.abc import Iterable

import polars as pl

from auditor.kinds.runtime.memory.tensors import IS_MADE_UP
from auditor.kinds.runtime.model.batch import Batch

# An argument's made-up address, or 0 for a tensor that may be one, and a shape that it has.
Argument = tuple[int, tuple[int, ...]]


def arguments_of(batch: Batch) -> list[set[Argument]]:
    """For each dump of the batch."""
    passed = batch.accesses.lazy().filter(pl.col("location") != "LOCAL")
    rows = passed.select("dump_index", pl.when(IS_MADE_UP).then("base").otherwise(0), "extent").unique().collect()
    shapes = {code: tuple(batch.vectors[code]) for code in rows["extent"].unique()}
    arguments: list[set[Argument]] = [set() for _ in batch.dumps]
    for dump_index, address, code in rows.iter_rows():
        arguments[dump_index].add((address, shapes[code]))
    return arguments


def shapes_digest(pieces: Iterable[set[Argument]]) -> str | None:
    """Where no address is made up, every tensor that passes between loop bodies may be an argument."""
    tensors = sorted(set().union(*pieces))
    arguments = [tensor for tensor in tensors if tensor[0]] or tensors
    return hashlib.sha256(repr(arguments).encode()).hexdigest()[:12] if arguments else None
