"""Which rows of each run-time file belong to which sequence of which launch.

Only `dyn_topo.txt` shows every sequence. A relaunch restarts `seqNo`, a sequence can be written
twice, the other files skip sequences that have no rows, and the stitch log has no `seqNo` at all.
So each file is boiled down to stretches of rows, and the stretches are matched in order.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from auditor.algorithms.arrays import changes
from auditor.kinds.runtime.formats.tables import MEMORY, OP_BITS, SLOT_ACCESSES, STITCHES, TOPO, WORKSPACE, Table

_KEY = pl.col("instance") * (1 << OP_BITS) + pl.col("op")
_WRITES = pl.col("access").to_physical().cast(pl.Int64)


@dataclass(frozen=True)
class _Order:
    """`rank` never falls within a sequence, and rises if `is_strict`. `mark` tells rows of a task apart."""

    columns: tuple[str, ...]
    key: pl.Expr
    rank: pl.Expr
    mark: pl.Expr
    is_strict: bool = False


_ORDERS = {
    TOPO: _Order(("task", "root", "static_count", "tail"), _KEY, _KEY, pl.col("root"), is_strict=True),
    WORKSPACE: _Order(("instance",), pl.col("instance") * (1 << OP_BITS), pl.col("instance"), pl.col("seq"), True),
    MEMORY: _Order(("instance", "op", "access"), _KEY, _KEY * 2 + _WRITES, _WRITES),
    SLOT_ACCESSES: _Order(
        ("instance", "op", "access", "slot"), _KEY, pl.col("instance") * 2 + _WRITES, pl.col("slot") * 2 + _WRITES
    ),
}
SEQUENCED = tuple(_ORDERS)


def columns_for_stretches(table: Table) -> tuple[str, ...]:
    return ("seq", *_ORDERS[table].columns) if table in _ORDERS else ("slot",)


@dataclass(slots=True)
class Stretch:
    """Consecutive rows with one `seqNo`. `head` of them rank as the first does, and `repeats` look just like it."""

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


@dataclass(slots=True)
class Sequence:
    """`rows` has the range that each file gives it.

    `epoch` counts the repeated sequences of the launch so far, at each of which all addresses change.
    """

    launch: int
    seq: int
    epoch: int
    rows: dict[Table, tuple[int, int]]
    is_last: bool = False
    shares_slot_rows: bool = False


@dataclass(slots=True)
class Survey:
    """`surplus` lists the files with rows for which `dyn_topo.txt` has no sequence."""

    sequences: list[Sequence]
    tasks: int
    stitches_listed: int
    stitches_logged: int
    stitched_sequences: int
    surplus: list[Table] = field(default_factory=list)


def find_stretches(table: Table, rows: pl.DataFrame) -> Iterable[tuple[int, Stretch]]:
    """Each stretch with its dump index. A stretch ends wherever a new sequence might begin."""
    if rows.is_empty():
        return ()
    order = _ORDERS[table]
    chosen = rows.select("dump_index", "seq", "row", key=order.key, rank=order.rank, mark=order.mark)
    dump_index, seq, row, key, rank, mark = (column.to_numpy() for column in chosen)
    is_first = changes(dump_index, seq)
    is_first[1:] |= rank[1:] - order.is_strict < rank[:-1]
    first = np.flatnonzero(is_first)
    end, own_first = np.append(first[1:], len(rows)), first[np.cumsum(is_first) - 1]
    stitches = np.add.reduceat(rows["stitch_count"].to_numpy(), first) if table is TOPO else 0 * first
    head = repeats = 0 * first
    if table is SLOT_ACCESSES:
        head = np.add.reduceat(rank == rank[own_first], first, dtype=np.int64)
        repeats = np.add.reduceat((key == key[own_first]) & (mark == mark[own_first]), first, dtype=np.int64) - 1
    columns = [seq[first], row[first], end - first, head, repeats, stitches]
    columns += key[first], np.maximum.reduceat(key, first), rank[first], rank[end - 1], mark[first]
    return zip(dump_index[first].tolist(), map(Stretch, *(column.tolist() for column in columns)), strict=True)


def survey(stretches: Mapping[Table, list[Stretch]], stitches_logged: int) -> Survey:
    topo = _join(TOPO, stretches.get(TOPO, []), expect_restarts=True)
    sequences = _number(topo)
    listed, stitches = sum(stretch.stitches for stretch in topo), 0
    for sequence, stretch in zip(sequences, topo, strict=True):
        start, stitches = stitches, stitches + stretch.stitches
        takes_the_rest = stitches == listed and (stretch.stitches or (not listed and sequence.is_last))
        stop = stitches_logged if takes_the_rest else min(stitches, stitches_logged)
        if start < stop:
            sequence.rows[STITCHES] = start, stop

    # The first copy of a repeated sequence never runs.
    repeated = {index - 1 for index in range(1, len(topo)) if topo[index].seq == topo[index - 1].seq > 0}
    kept = [sequence for index, sequence in enumerate(sequences) if index not in repeated]
    stitched = sum(1 for stretch in topo if stretch.stitches)
    result = Survey(kept, sum(stretch.rows for stretch in topo), listed, stitches_logged, stitched)

    places: dict[int, list[int]] = {}
    for index, stretch in enumerate(topo):
        places.setdefault(stretch.seq, []).append(index)
    for table in (WORKSPACE, MEMORY, SLOT_ACCESSES):
        expect_restarts = len(places) < len(topo) or bool(result.surplus)
        if not _match(table, _join(table, stretches.get(table, []), expect_restarts), topo, sequences, places):
            result.surplus.append(table)
    return result


def _join(table: Table, stretches: list[Stretch], expect_restarts: bool) -> list[Stretch]:
    """Mend stretches that were split by the end of a chunk, or by a row that is merely out of order."""
    is_strict = _ORDERS[table].is_strict
    joined = stretches[:1]
    for stretch in stretches[1:]:
        last = joined[-1]
        falls = stretch.first_rank - is_strict < last.last_rank
        echoes = (stretch.first_key, stretch.mark) == (last.first_key, last.mark)
        if stretch.seq != last.seq or (falls and (expect_restarts or echoes)):
            joined.append(stretch)
            continue
        last.rows += stretch.rows
        last.head += stretch.head if stretch.first_rank == last.first_rank else 0
        last.repeats += stretch.repeats + echoes
        last.stitches += stretch.stitches
        last.top_key, last.last_rank = max(last.top_key, stretch.top_key), stretch.last_rank
    return joined


def _number(topo: list[Stretch]) -> list[Sequence]:
    sequences: list[Sequence] = []
    launch = epoch = 0
    for stretch in topo:
        if sequences and (stretch.seq == 0 or stretch.seq < sequences[-1].seq):
            launch, epoch = launch + 1, 0
        elif sequences and stretch.seq == sequences[-1].seq:
            epoch += 1
        rows = {TOPO: (stretch.start, stretch.start + stretch.rows)}
        sequences.append(Sequence(launch, stretch.seq, epoch, rows, is_last=stretch is topo[-1]))
    return sequences


def _match(
    table: Table, stretches: list[Stretch], topo: list[Stretch], sequences: list[Sequence], places: dict[int, list[int]]
) -> bool:
    """Give each stretch to the next sequence of its number. False if some are left over."""
    index, stretches_left = 0, Counter(stretch.seq for stretch in stretches) if table is SLOT_ACCESSES else Counter()
    for stretch in stretches:
        alike = places.get(stretch.seq, [])
        first = bisect_left(alike, index)
        if first == len(alike):
            return False
        index, count = alike[first], 1
        if table is SLOT_ACCESSES and len(alike) > 1:
            spare = len(alike) - first - stretches_left[stretch.seq]
            count, is_sure = _launches_in(stretch, index, spare, stretches_left[stretch.seq] == 1, topo)
            stretches_left[stretch.seq] -= 1
            if count == 1:  # the slot log can skip a launch, so prefer a sequence that has all the stretch's tasks
                roomy = (at for at in alike[first : first + 1 + max(spare, 0)] if topo[at].top_key >= stretch.top_key)
                index = next(roomy, index)
            for sequence in sequences[index : index + count]:
                sequence.shares_slot_rows = not is_sure
        share = stretch.head // count
        for number, sequence in enumerate(sequences[index : index + count]):
            start = stretch.start + share * number
            sequence.rows[table] = start, stretch.start + stretch.rows if number == count - 1 else start + share
        index += count
    return True


def _launches_in(
    stretch: Stretch, index: int, spare: int, is_last_stretch: bool, topo: list[Stretch]
) -> tuple[int, bool]:
    """How many sequences from `index` on a stretch of the slot log covers, and whether its rows divide evenly.

    Where a launch logs only the writes of one instance, nothing marks its end if the next starts alike.
    But each instance of a root logs as many writes as the others. `spare` sequences have no stretch of their own.
    """
    is_flat, starts_with_write = stretch.head == stretch.rows, stretch.first_rank & 1
    last = index
    while starts_with_write and last - index < spare and topo[last + 1].seq == stretch.seq:
        ends_there = topo[last].top_key >> OP_BITS <= stretch.first_key >> OP_BITS
        changes_root = topo[last + 1].mark != topo[last].mark
        if not ((ends_there and changes_root) or (stretch.repeats and (ends_there or is_flat))):
            break
        last += 1
    covered = topo[index : last + 1]
    is_guess = not is_last_stretch and any(
        one.top_key >> OP_BITS > stretch.first_key >> OP_BITS for one in covered[:-1]
    )
    return len(covered), len({one.mark for one in covered}) == 1 and not stretch.head % len(covered) and not is_guess
