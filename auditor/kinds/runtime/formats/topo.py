"""The rows of `dyn_topo.txt`, in the same terms for all of its versions."""

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Ints, changes
from auditor.kinds.runtime.formats.rows import refuse
from auditor.kinds.runtime.formats.tables import KEY_BITS, OP_BITS, TOPO

_SHIFT, _OLD_SHIFT = 16, 20


def decode_tasks(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `shift`, `instance`, `op` and `stitch_count`, and fill in `static_count` for older layouts."""
    task, count, has_tail = pl.col("task"), pl.col("static_count"), "tail" in rows.columns
    size = pl.col("tail").list.len().cast(pl.Int64) if has_tail else pl.lit(0, pl.Int64)
    shift = pl.lit(_SHIFT, pl.Int64)
    is_old = (rows["static_count"] < 0).any()
    if is_old:
        # Instances are numbered without gaps, so with the newer shift some id has one of these bits.
        is_new = (count >= 0) | (task & ((1 << _OLD_SHIFT) - (1 << _SHIFT)) > 0)
        shift = pl.when(is_new.any().over("dump_index")).then(shift).otherwise(_OLD_SHIFT)
    step = pl.when(pl.col("shift") == _SHIFT).then(1 << _SHIFT).otherwise(1 << _OLD_SHIFT)
    rows = rows.with_columns(shift=shift).with_columns(instance=task // step, op=task % step)
    if is_old and has_tail:
        own = (pl.col("tail") // step - pl.col("instance")).list.count_matches(0)
        count = pl.when(count >= 0).then(count).otherwise(own)
    rows = rows.with_columns(static_count=pl.min_horizontal(count, size).clip(0))

    dump_index, seq, ids = (rows[name].to_numpy() for name in ("dump_index", "seq", "task"))
    is_misplaced = ~changes(dump_index, seq) & (ids <= np.roll(ids, 1)) & (ids > 0)
    refuse(TOPO, rows, is_misplaced, "task {task} is repeated or out of order; the file was sorted or edited")
    return rows.with_columns(stitch_count=size - pl.col("static_count"))


def task_key(sequence: Ints, instance: Ints, op: Ints | int) -> Ints:
    """A number that identifies a task within a batch, and ascends as the tasks do."""
    return sequence << KEY_BITS | instance << OP_BITS | op
