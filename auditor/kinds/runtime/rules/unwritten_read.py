"""A task reads, or adds atomically to, bytes of scratch or of a temporary that nothing initialised.

**Proves:** part of the box that the task copies was written neither by a task of its sequence that can run
before it nor, for a tensor passed between loop bodies, in an earlier sequence of the launch. An atomic add
initialises nothing. It is a warning, because the task may mask or discard what it loads.

**Can miss:** stale data, where the bytes were written for another tensor that had the same addresses; reads
that are only bounds, and holes that a bound may have filled; buffers that the dump, or in a large one the
sequences near the read, do not show to be internal; and tensors from before a repeated sequence, where all
addresses change. It says nothing about a dump whose tasks or accesses are damaged.

**Remedy:** write the whole box before it is read or added to, or read only the valid part.
"""

from collections.abc import Sequence

import numpy as np

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.columns import Columns
from auditor.algorithms.geometry import place
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.tasks import Task, accessed_text
from auditor.kinds.runtime.evidence.witness import Row, Site
from auditor.kinds.runtime.formats.tables import MEMORY, SLOT_ACCESSES, SLOT_NAMES, STATIC
from auditor.kinds.runtime.memory.coverage import NEVER, uncovered
from auditor.kinds.runtime.memory.launches import launches_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.races import Order
from auditor.kinds.runtime.memory.scope import in_launch_scope
from auditor.kinds.runtime.memory.touches import live_operands, program_gaps, scope_gaps, with_tasks
from auditor.kinds.runtime.memory.uses import DOUBTS, Use, is_at_face_value
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, faults_by_site

_BOX = ("base", "end", "offset", "shape", "extent", "until")
# A read that races with this many writes is left to the race rules.
_MOST_UNORDERED = 256


def collect(batch: Batch) -> Operands | None:
    """The reads that their own sequence does not explain, and the writes that may explain later ones."""
    operands = live_operands(batch)
    use, node = operands["use"], operands["node"]
    writes, is_atomic, is_internal = operands.rows.arrays("write", "is_atomic", "is_internal")
    fills = writes & ~is_atomic
    is_judged = is_internal & ~fills & is_at_face_value(use)
    if not (is_judged.any() or (batch.is_piece and (fills & ~operands["is_argument"]).any())):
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

    is_open, is_useful = operands["is_open"], operands["fills"] & ~operands["is_scratch"] & ~operands["is_argument"]
    if not batch.is_piece:
        is_useful &= marks(len(batch.dumps), operands["dump_index"][is_open])[operands["dump_index"]]
    if not len(kept := operands.where(is_open | is_useful)):
        return None
    kept = kept.with_columns(run=launches_of(batch, kept))
    boxes = kept.rows.groups("run", "is_open", *_BOX)
    is_first = kept["time"] == boxes.least(kept["time"])[boxes.number]
    return with_tasks(batch, kept.where(kept["is_open"] | is_first)).compact()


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


def conclude(collected: Sequence[Operands], dumps: Sequence[Dump]) -> Detections:
    if not any(operands["is_open"].any() for operands in collected):
        return
    operands = in_launch_scope(Operands.concat(collected), dumps)
    operands = operands.with_columns(is_open=operands["is_open"] & operands["is_internal"])
    passed = operands.where(~operands["is_scratch"] & (operands["epoch"] == 0)).in_launch_regions()
    scratch = operands.where(operands["is_scratch"] & operands["is_open"])
    unwritten = Operands(Columns.concat([scratch.rows, passed.where(_still_open(passed)).rows]), operands.vectors)
    is_unjudged = unwritten["use"] == Use.UNREADABLE
    yield from program_gaps(unwritten.where(is_unjudged), dumps)
    yield from faults_by_site(unwritten.where(~is_unjudged), dumps, _argue)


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
