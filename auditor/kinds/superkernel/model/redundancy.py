"""The syncs that can be deleted together, found without a new happens-before pass for each.

While one group of syncs is thinned, say the pairs of one direction, all others stand still. Each demand is
then met by any one member of at most two ranges of that group. Trying deletions in order keeps a member
exactly when it is the last chance of a demand that no kept member meets.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from auditor.algorithms.arrays import Bools, Ints
from auditor.kinds.superkernel.formats.queues import BOTH, Place
from auditor.kinds.superkernel.model.ops import ALL_SYNC, DEPART, MISPLACED, PRELOAD, WAIT
from auditor.kinds.superkernel.model.order import STRIDE, Demands, Syncs, first_after, last_before

# For each demand, the first member that meets it and the one after the last.
Range = tuple[Ints, Ints]


def deletable(ops: Sequence[Sequence[str]], syncs: Syncs, demands: Demands) -> Iterator[list[Place]]:
    """Each pair as its set and its wait, and then each barrier. The syncs must meet the demands."""
    deleted: set[Place] = set()
    for queue in BOTH:
        sets, waits = syncs.sets[queue], syncs.waits[queue]
        is_exempt = (sets % STRIDE > 0) | (waits % STRIDE > 0)  # part of an all-sync
        if is_exempt.all():
            continue
        unmet = demands[~_with_pairs(syncs, queue, is_exempt).meets(demands)]
        is_kept = _last_chances(is_exempt, _pair_ranges(syncs, queue, unmet))
        for sent, wait in zip(sets[~is_kept].tolist(), waits[~is_kept].tolist(), strict=True):
            pair = [Place(queue, sent // STRIDE), Place(1 - queue, wait // STRIDE)]
            deleted.update(pair)
            yield pair
        syncs = _with_pairs(syncs, queue, is_kept)

    for queue in BOTH:
        barriers = syncs.barriers[queue]
        is_exempt = _exempt_barriers(ops[queue], queue, syncs, deleted)
        if is_exempt.all():
            continue
        unmet = demands[~_with_barriers(syncs, queue, is_exempt).meets(demands)]
        start = barriers.searchsorted(syncs.first_reached(queue, unmet.source_queue, unmet.source))
        stop = barriers.searchsorted(syncs.last_reaching(queue, unmet.target_queue, unmet.target))
        is_kept = _last_chances(is_exempt, [(start, stop)])
        yield from ([Place(queue, step // STRIDE)] for step in barriers[~is_kept].tolist())
        syncs = _with_barriers(syncs, queue, is_kept)


def _pair_ranges(syncs: Syncs, queue: int, demands: Demands) -> list[Range]:
    """The pairs sent by `queue` that complete a path whose barrier lies before the set, or after the wait."""
    other, sets, waits = 1 - queue, syncs.sets[queue], syncs.waits[queue]
    reached = syncs.first_reached(queue, demands.source_queue, demands.source)
    ready = np.where(demands.between_events, reached, first_after(syncs.barriers[queue], reached))
    due = last_before(syncs.barriers[other], syncs.last_reaching(other, demands.target_queue, demands.target))
    return [
        (sets.searchsorted(ready), np.where(demands.target_queue == other, waits.searchsorted(demands.target), 0)),
        (sets.searchsorted(demands.source), np.where(demands.source_queue == queue, waits.searchsorted(due), 0)),
    ]


def _exempt_barriers(ops: Sequence[str], queue: int, syncs: Syncs, deleted: set[Place]) -> Bools:
    """Parts of all-syncs, and guards: barriers whose next remaining step, waits aside, is a set."""
    sets = set((syncs.sets[queue] // STRIDE).tolist())
    is_exempt = []
    for position in (syncs.barriers[queue] // STRIDE).tolist():
        after = position + 1
        while after < len(ops) and (ops[after] in (PRELOAD, MISPLACED, DEPART, WAIT) or (queue, after) in deleted):
            after += 1
        is_exempt.append(ops[position] == ALL_SYNC or (after in sets and ops[after] != ALL_SYNC))
    return np.array(is_exempt, np.bool_)


def _last_chances(is_exempt: Bools, ranges: Sequence[Range]) -> Bools:
    """Which members stay. No exempt member lies in any of the ranges."""
    lasts = np.max([np.where(start < stop, stop - 1, -1) for start, stop in ranges], axis=0)
    in_order = np.argsort(lasts, kind="stable")
    bounds = [zip(start[in_order].tolist(), stop[in_order].tolist(), strict=True) for start, stop in ranges]
    kept: list[int] = []
    for last, *own in zip(lasts[in_order].tolist(), *bounds, strict=True):
        if not any(bisect_left(kept, start) < bisect_left(kept, stop) for start, stop in own):
            kept.append(last)
    is_kept = is_exempt.copy()
    is_kept[kept] = True
    return is_kept


def _with_pairs(syncs: Syncs, queue: int, is_kept: Bools) -> Syncs:
    return replace(syncs, sets=_thinned(syncs.sets, queue, is_kept), waits=_thinned(syncs.waits, queue, is_kept))


def _with_barriers(syncs: Syncs, queue: int, is_kept: Bools) -> Syncs:
    return replace(syncs, barriers=_thinned(syncs.barriers, queue, is_kept))


def _thinned(both: Sequence[Ints], queue: int, is_kept: Bools) -> list[Ints]:
    return [steps[is_kept] if own == queue else steps for own, steps in enumerate(both)]
