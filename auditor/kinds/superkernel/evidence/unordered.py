"""Required pairs that may overlap, each with the syncs that would mend it. Two rules share them."""

from typing import Any

import numpy as np

from auditor.kinds.superkernel.evidence.findings import place_record
from auditor.kinds.superkernel.formats.queues import Place, queue_text
from auditor.kinds.superkernel.model.ops import ARRIVE, BARRIER, PRELOAD
from auditor.kinds.superkernel.model.order import STRIDE
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL
from auditor.kinds.superkernel.rule import Detections, ScopeDetection

_UNMAPPED_EVENTS = "the scope has events without a graph node, which may supply the order"


def unordered_faults(scope: Scope, of_kernels: bool) -> Detections:
    pairs, is_whole = scope.unordered
    for (first, second), halves in pairs.items():
        ends = sorted(halves)
        if all(scope.op(place) == KERNEL for place in ends[0]) != of_kernels:
            continue
        # Exit events share an index, and what orders the first on a queue orders those after it.
        earliest = {(source, target.queue): (source, target) for source, target in reversed(ends)}
        ends = sorted(earliest.values())
        mends = dict(mend for source, target in ends for mend in _mends(scope, source, target))
        sources, targets = (" and ".join(map(str, sorted(set(places)))) for places in zip(*ends, strict=True))
        yield ScopeDetection(
            f"{scope.task_text(second)} at {targets} must follow {scope.task_text(first)} at {sources}, "
            "but no sync makes it wait until every core is through",
            "; ".join(mends),
            tasks=(first, second),
            marked=[place for pair in ends for place in pair],
            doubt=_UNMAPPED_EVENTS if scope.has_unmapped_events else None,
            drawn={"mend": list(mends.values())},
            details={"all_pairs_listed": is_whole},
        )


def _mends(scope: Scope, source: Place, target: Place) -> list[tuple[str, dict[str, Any]]]:
    """Each change in words and as data. Positions are those of the dump."""
    syncs, start, end = scope.syncs, source.position * STRIDE, target.position * STRIDE
    if syncs.last_reaching(target.queue, source.queue, np.array([start]))[0] >= end:
        text = f"reorder the queues, since they put {target} before {source} and no added sync can undo that"
        return [(text, {"do": "reorder", **place_record(target)})]
    mends = []
    if not (guard := _barrier_after(scope, source)):
        mends.append((f"add a barrier after {source}", {"do": "add-barrier-after", **place_record(source)}))
    if source.queue == target.queue:
        return mends
    # Sets and waits pair by count, so a new wait would take any earlier set that is still pending.
    pending = int(syncs.sets[source.queue].searchsorted(start) - syncs.waits[source.queue].searchsorted(end))
    if pending >= 0:
        text = f"add a set after the barrier {f'at {guard}' if guard else f'that then follows {source}'}"
        mends.append((text, {"do": "add-set-after", **place_record(guard or source)}))
        mends.append((f"add a wait before {target}", {"do": "add-wait-before", **place_record(target)}))
    if pending > 0:
        text = f"move the next {pending} of {queue_text(target.queue)}'s waits before {target} too, as they pair first"
        mends.append((text, {"do": "move-waits-before", "count": pending, **place_record(target)}))
    return mends


def _barrier_after(scope: Scope, task: Place) -> Place | None:
    """The last entry of the barrier that directly follows the task, if one does."""
    ops = scope.ops[task.queue]
    after = next((position for position in range(task.position + 1, len(ops)) if ops[position] != PRELOAD), None)
    if after is None or ops[after] not in (BARRIER, ARRIVE):
        return None
    return Place(task.queue, after + (ops[after] == ARRIVE))
