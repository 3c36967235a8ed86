"""Where a new sequence might begin in a run-time table, found as its rows go by."""

import msgspec
import numpy as np

from auditor.algorithms.arrays import Ints, marks
from auditor.algorithms.jit import Routine
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import MEMORY, OP_BITS, SLOT_ACCESSES, TOPO, WORKSPACE, Table

SEQUENCED = TOPO, WORKSPACE, MEMORY, SLOT_ACCESSES


class Stretch(msgspec.Struct):
    """Consecutive rows with one `seqNo`, whose rank never falls. `start` counts the file's rows before them.

    `head` of them rank as the first does, and `repeats` have its key and its `mark`.
    """

    dump_index: int
    seq: int
    start: int
    rows: int
    head: int
    repeats: int
    stitches: int
    first_key: int
    top_key: int
    first_rank: int
    last_rank: int
    mark: int


_FIELDS = len(Stretch.__struct_fields__)
_DUMP, _SEQ, _START, _ROWS, _HEAD, _REPEATS, _STITCHES, _KEY, _TOP_KEY, _RANK, _LAST_RANK, _MARK = range(_FIELDS)


class StretchFinder:
    """Takes a table's rows in any number of parts, and finds the same stretches wherever they are cut."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._closed: list[list[int]] = []
        self._open = np.full(_FIELDS, -1)

    def add(self, rows: Rows) -> None:
        found = np.empty((len(rows) + 1, _FIELDS), np.int64)
        found[0], before = self._open, self._open[_ROWS]
        key, rank, mark = _order(rows)
        stitches = rows["stitch_count"] if self._table is TOPO else key[:0]
        least_rise = int(self._table in (TOPO, WORKSPACE))
        last = _extend(rows["dump_index"], rows["seq"], key, rank, mark, stitches, least_rise, found, steps=len(rows))
        found = found[: last + 1]
        if self._table is TOPO:  # a sequence that is written again starts with task 0
            goes_back = (found[1:, :_START] == found[:-1, :_START]).all(axis=1) & (found[1:, _KEY] > 0)
            is_misplaced = marks(len(rows), (np.cumsum(found[:-1, _ROWS]) - before)[goes_back])
            rows.refuse(is_misplaced, "task {task} is repeated or out of order; the file was sorted or edited")
        self._closed += found[:-1].tolist()
        self._open = found[-1].copy()

    def stretches(self) -> list[Stretch]:
        return [Stretch(*values) for values in (*self._closed, self._open.tolist())][1:]


def _order(rows: Rows) -> tuple[Ints, Ints, Ints]:
    """Each row's key, its rank, by which the writer orders a sequence, and a mark that tells a task's rows apart."""
    instance = rows["instance"]
    if rows.table is WORKSPACE:
        return instance << OP_BITS, instance, rows["seq"]
    key = instance << OP_BITS | rows["op"]
    if rows.table is TOPO:
        return key, key, rows["root"]
    writes = rows["access"]
    if rows.table is MEMORY:
        return key, key << 1 | writes, writes
    return key, instance << 1 | writes, rows["slot"] << 1 | writes


@Routine.on_items
def _extend(
    dump_index: Ints, seq: Ints, key: Ints, rank: Ints, mark: Ints, stitches: Ints, least_rise: int, found: Ints
) -> int:
    """Go on from the open stretch in the first row of `found`. Returns the index of the last."""
    last = 0
    for row in range(len(seq)):
        is_same_dump = dump_index[row] == found[last, _DUMP]
        if not is_same_dump or seq[row] != found[last, _SEQ] or rank[row] - least_rise < found[last, _LAST_RANK]:
            last += 1
            found[last, _DUMP], found[last, _SEQ] = dump_index[row], seq[row]
            found[last, _START] = found[last - 1, _START] + found[last - 1, _ROWS] if is_same_dump else 0
            found[last, _ROWS] = found[last, _HEAD] = found[last, _STITCHES] = found[last, _TOP_KEY] = 0
            found[last, _REPEATS] = -1
            found[last, _KEY], found[last, _RANK], found[last, _MARK] = key[row], rank[row], mark[row]
        found[last, _ROWS] += 1
        found[last, _LAST_RANK] = rank[row]
        if key[row] > found[last, _TOP_KEY]:
            found[last, _TOP_KEY] = key[row]
        if rank[row] == found[last, _RANK]:
            found[last, _HEAD] += 1
        if key[row] == found[last, _KEY] and mark[row] == found[last, _MARK]:
            found[last, _REPEATS] += 1
        if len(stitches):
            found[last, _STITCHES] += stitches[row]
    return last
