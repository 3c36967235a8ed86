"""A task reads, or adds atomically to, bytes of scratch or of a temporary that nothing initialised.

**Proves:** part of the box that the task copies was written neither by a task of its sequence that can run
before it nor, for a tensor passed between loop bodies, in an earlier sequence of the launch. An atomic add
initialises nothing. It is a warning, because the task may mask or discard what it loads.

**Can miss:** stale data, where the bytes were written for another tensor that had the same addresses; reads
that are only bounds, and holes that a bound may have filled; and buffers that the launch does not show to be internal.

**Remedy:** write the whole box before it is read or added to, or read only the valid part.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import Bools, Ints
from auditor.algorithms.columns import Columns
from auditor.algorithms.geometry import place
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.findings import Detection
from auditor.core.tasks import Task, accessed_text
from auditor.kinds.runtime.evidence.witness import Row, Site
from auditor.kinds.runtime.formats.tables import MEMORY, SLOT_ACCESSES, SLOT_NAMES, STATIC
from auditor.kinds.runtime.memory.coverage import NEVER, uncovered
from auditor.kinds.runtime.memory.launches import launches_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.races import Order
from auditor.kinds.runtime.memory.scope import SCOPE, in_launch_scope
from auditor.kinds.runtime.memory.touches import live_operands, scope_gaps, with_tasks
from auditor.kinds.runtime.memory.uses import DOUBTS, Use, is_at_face_value
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detections_by_site

_BOX = ("run", "base", "end", "offset", "shape", "extent", "until")
_COVER = (*_BOX, "time", "fills", "is_open", "arena", "nibbles", "overruns", "is_made_up", *SCOPE)
# A read that races with this many writes is left to the race rules.
_MOST_UNORDERED = 256


class _Seen(NamedTuple):
    """The `reads` that their own sequence does not explain, and the writes that may explain later ones."""

    reads: Operands | None
    covers: Operands


def collect(batch: Batch) -> _Seen | None:
    operands = live_operands(batch)
    use, node = operands["use"], operands["node"]
    writes, is_atomic, is_argument = operands.rows.arrays("write", "is_atomic", "is_argument")
    fills = writes & ~is_atomic
    is_judged = ~is_argument & ~fills & is_at_face_value(use) & (use != Use.UNREADABLE)
    if is_argument.all():
        return None
    # A wrap's members start together. The sequence comes first, so that times compare across a launch.
    position, leader = batch.graph.position, batch.leaders
    earliest = position.copy()
    np.minimum.at(earliest, leader, position)
    time = np.where(fills, earliest[leader][node], position[node])
    time |= batch.sequences["seq"][operands["sequence"]] << 31
    operands = operands.filling_buffers(fills & (use == Use.PACKED))
    is_open = uncovered(operands, fills, is_judged, time)
    operands = operands.with_columns(time=time, until=NEVER, fills=fills, is_open=is_open)
    if is_open.any():
        operands = _with_unordered_writes(batch, operands, fills, is_open)

    operands = operands.with_columns(run=launches_of(batch, operands))
    reads = operands.where(operands["is_open"])
    covers = operands.select(*_COVER).where(operands["fills"] & ~operands["is_scratch"] & ~operands["is_argument"])
    boxes = covers.rows.groups(*_BOX)
    covers = covers.take(boxes.firsts).with_columns(time=boxes.least(covers["time"]))
    return _Seen(with_tasks(batch, reads).compact() if len(reads) else None, covers.compact())


def _with_unordered_writes(batch: Batch, operands: Operands, fills: Bools, is_open: Bools) -> Operands:
    """An unordered write is the race rules' business, so it is added again, to count just for that read."""
    near = np.flatnonzero(is_open | fills & operands.sharing("region", is_open))
    placed = place(operands.take(near).views, operands["region"][near])
    search = operands["node"][near], placed, fills[near], is_open[near], _MOST_UNORDERED
    writers, readers = (near[side] for side in Order(batch.graph, batch.leaders).unordered(*search))
    if not len(writers):
        return operands
    is_open = is_open & (np.bincount(readers, minlength=len(operands)) < _MOST_UNORDERED)
    time: Ints = operands["time"][readers[is_open[readers]]]
    again = operands.take(writers[is_open[readers]]).with_columns(time=time, until=time + 1)
    both = Operands(Columns.concat([operands.with_columns(is_open=is_open).rows, again.rows]), operands.vectors)
    return both.with_columns(is_open=_still_open(both))


def _still_open(operands: Operands) -> Bools:
    return uncovered(operands, *operands.rows.arrays("fills", "is_open", "time", "until"))


def conclude(collected: Sequence[_Seen], dumps: Sequence[Dump]) -> Detections:
    if not (unexplained := [seen.reads for seen in collected if seen.reads]):
        return ()
    reads = in_launch_scope(Operands.concat(unexplained), dumps)
    is_open, passed = reads["is_internal"].copy(), np.flatnonzero(reads["is_internal"] & ~reads["is_scratch"])
    if len(passed):
        covers = in_launch_scope(Operands.concat([seen.covers for seen in collected]), dumps)
        both = Operands.concat([covers, reads.take(passed)])
        is_open[passed] = _still_open(both.in_launch_regions())[len(covers) :]
    return _after_their_adds(list(detections_by_site(reads.where(is_open), dumps, _argue)))


def _after_their_adds(found: list[tuple[int, Detection]]) -> Detections:
    """An accumulator that nothing filled is one mistake, though its sum is read too."""
    adds = {(at, one.slot): one for at, one in reversed(found) if one.evidence.involved[0].access == "write"}
    for at, one in found:
        if one.slot is not None and one.evidence.involved[0].access == "read" and (add := adds.get((at, one.slot))):
            one.follows = RULE.name, add.site
    return found


def _argue(row: Row, site: Site, access: Task) -> Evidence:
    deed = "An atomic add to" if row["write"] else "A read of"
    return Evidence(
        problem=f"{deed} {accessed_text(access)} takes bytes that nothing initialised.",
        doubt=DOUBTS[Use.UNKNOWN] if row["use"] == Use.UNKNOWN else "the task may mask or discard what it loads",
        remedy="fill the tensor first, with zeros say"
        if row["write"]
        else "write the whole box first, or read only the valid part",
        figure=Tasks(tasks=[access]),
    )


RULE = RuntimeRule(
    name="unwritten-read",
    severity="warning",
    text=__doc__,
    category="MissingDependency",
    group="memory",
    reads=(MEMORY, SLOT_NAMES, STATIC, SLOT_ACCESSES),
    check=scope_gaps,
    collect=collect,
    conclude=conclude,
)
