"""What each entry of a queue does, in a word."""

from collections.abc import Sequence

from auditor.kinds.superkernel.formats.queues import Queue
from auditor.kinds.superkernel.model.tasks import OP_OF_ENTRY

BARRIER, SET, WAIT, ALL_SYNC = "barrier", "set", "wait", "all-sync"
ARRIVE, DEPART = "barrier-arrive", "barrier-depart"  # the halves of a barrier under early start
PRELOAD, MISPLACED = "preload", "misplaced-sync"

SYNC_KINDS = ({0: ALL_SYNC, 1: BARRIER, 3: SET, 6: WAIT}, {0: ALL_SYNC, 2: BARRIER, 4: SET, 5: WAIT})


def ops_of(queue: Queue, side: int) -> list[str]:
    entries, kinds = queue.entries, SYNC_KINDS[side]
    ops: list[str] = []
    for entry in entries:
        if entry.type != "SYNC":
            ops.append(OP_OF_ENTRY.get(entry.type, PRELOAD))
            continue
        op = ALL_SYNC if entry.is_debug_sync else kinds.get(entry.argument, MISPLACED)
        if op == BARRIER and ops and ops[-1] == BARRIER:
            before = entries[len(ops) - 1]
            if before.node_index == entry.node_index and (before.num_blocks or entry.num_blocks):
                ops[-1], op = ARRIVE, DEPART
        ops.append(op)
    return ops


def plan_size(ops: Sequence[list[str]]) -> int:
    """Barriers plus pairs, all-syncs aside. A set or wait without a partner counts as a pair."""
    return sum(
        own.count(BARRIER) + own.count(ARRIVE) + max(own.count(SET), other.count(WAIT))
        for own, other in (ops, ops[::-1])
    )
