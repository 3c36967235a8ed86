"""Which rows of each run-time file belong to which sequence of which launch.

Only `dyn_topo.txt` shows every sequence. A relaunch restarts `seqNo`, a sequence can be written
twice, the other files skip sequences that have no rows, and the stitch log has no `seqNo` at all.
So each file is boiled down to stretches of rows, and the stretches are matched in order.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping

import msgspec

from auditor.kinds.runtime.formats.tables import MEMORY, OP_BITS, SLOT_ACCESSES, STITCHES, TOPO, WORKSPACE, Table
from auditor.kinds.runtime.model.stretches import Stretch


class Sequence(msgspec.Struct):
    """`rows` has the range that each file gives it.

    `epoch` counts the repeated sequences of the launch so far, at each of which all addresses change.
    """

    launch: int
    seq: int
    epoch: int
    rows: dict[Table, tuple[int, int]]
    is_last: bool = False
    shares_slot_rows: bool = False
    has_slot_rows_after: bool = False


class SequenceIndex(msgspec.Struct):
    """`surplus` lists the files with rows for which `dyn_topo.txt` has no sequence."""

    sequences: list[Sequence]
    tasks: int
    stitches_listed: int
    stitches_logged: int
    stitched_sequences: int
    has_repeats: bool
    surplus: list[Table] = []


def index_sequences(stretches: Mapping[Table, list[Stretch]], stitches_logged: int) -> SequenceIndex:
    topo = stretches.get(TOPO, [])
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
    result = SequenceIndex(
        kept, sum(stretch.rows for stretch in topo), listed, stitches_logged, stitched, bool(repeated)
    )

    places: dict[int, list[int]] = {}
    for index, stretch in enumerate(topo):
        places.setdefault(stretch.seq, []).append(index)
    for table in (WORKSPACE, MEMORY, SLOT_ACCESSES):
        own, expect_restarts = stretches.get(table, []), len(places) < len(topo) or bool(result.surplus)
        if not _match(table, own if expect_restarts else _join(own), topo, sequences, places):
            result.surplus.append(table)
    logging = [index for index, one in enumerate(kept) if range(*one.rows.get(SLOT_ACCESSES, (0, 0)))]
    for sequence in kept[: logging[-1]] if logging else ():
        sequence.has_slot_rows_after = True
    return result


def _join(stretches: list[Stretch]) -> list[Stretch]:
    """Mend stretches that were split by a row that is merely out of order, and does not echo the first."""
    joined = stretches[:1]
    for stretch in stretches[1:]:
        last = joined[-1]
        if stretch.seq != last.seq or (stretch.first_key, stretch.mark) == (last.first_key, last.mark):
            joined.append(stretch)
            continue
        last.rows += stretch.rows
        last.head += stretch.head if stretch.first_rank == last.first_rank else 0
        last.repeats += stretch.repeats
        last.top_key = max(last.top_key, stretch.top_key)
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
    index, stretches_left = 0, Counter(stretch.seq for stretch in stretches) if len(places) < len(topo) else Counter()
    for stretch in stretches:
        alike = places.get(stretch.seq, [])
        first = bisect_left(alike, index)
        if first == len(alike):
            return False
        index, count = alike[first], 1
        if len(alike) > 1:
            spare = len(alike) - first - stretches_left[stretch.seq]
            stretches_left[stretch.seq] -= 1
        if table is MEMORY and len(alike) > 1:
            count = _launches_of_one_task(stretch, index, spare, topo)
        elif table is SLOT_ACCESSES and len(alike) > 1:
            count, is_sure = _launches_in(stretch, index, spare, not stretches_left[stretch.seq], topo)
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


def _launches_of_one_task(stretch: Stretch, index: int, spare: int, topo: list[Stretch]) -> int:
    """How many sequences from `index` on a stretch of the memory file covers.

    Where a launch has only the writes of one task, nothing marks its end if the next starts with that task too.
    """
    last = index
    while last - index < spare and stretch.first_rank & 1 and topo[last].top_key == stretch.first_key:
        if (topo[last + 1].seq, topo[last + 1].mark) != (stretch.seq, topo[index].mark):
            break
        last += 1
    count = last - index + 1
    return 1 if stretch.head % count else count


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
