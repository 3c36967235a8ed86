"""The rows of `dyn_topo.txt`, in the same terms for all of its versions."""

import numpy as np

from auditor.algorithms.arrays import Ints, changes, offsets
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import KEY_BITS, OP_BITS

SHIFT, OLD_SHIFT = 16, 20


def id_shifts(rows: Rows) -> dict[int, int]:
    """How far a task id shifts its instance, for each dump whose rows tell. Until they do, it makes no difference.

    Instances are numbered without gaps, so in the older layouts the first id of the second instance tells.
    """
    task, is_current = rows["task"], rows["static_count"] >= 0
    telling = np.flatnonzero(is_current | (task >= 1 << SHIFT))
    first = telling[changes(rows["dump_index"][telling])]
    shifts = np.where(is_current[first] | (task[first] < 1 << OLD_SHIFT), SHIFT, OLD_SHIFT)
    return dict(zip(rows["dump_index"][first].tolist(), shifts.tolist(), strict=True))


def decode_tasks(rows: Rows, shifts: dict[int, int]) -> Rows:
    """Add `shift`, `instance`, `op` and `stitch_count`, and fill in `static_count` for older layouts."""
    assert rows.tails
    task, count, size = rows["task"], rows["static_count"], rows.tails.lengths
    shift = np.full(len(rows), SHIFT)
    if old := [dump_index for dump_index, own in shifts.items() if own == OLD_SHIFT]:
        shift[np.isin(rows["dump_index"], old)] = OLD_SHIFT
    instance = task >> shift
    if (count < 0).any():
        is_own = rows.tails.values >> np.repeat(shift, size) == np.repeat(instance, size)
        count = np.where(count < 0, np.diff(offsets(is_own)[rows.tails.starts]), count)
    count = np.minimum(count, size)
    return rows.with_columns(
        shift=shift, instance=instance, op=task - (instance << shift), static_count=count, stitch_count=size - count
    )


def task_key(sequence: Ints, instance: Ints, op: Ints | int) -> Ints:
    """A number that identifies a task within a batch, and ascends as the tasks do."""
    return sequence << KEY_BITS | instance << OP_BITS | op
