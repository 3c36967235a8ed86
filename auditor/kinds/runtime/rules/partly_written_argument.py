"""A launch writes some of an argument, and not all.

**Proves:** no task reads the argument, all its writes are plain copies, and they leave a hole. That is right for
a padded output or an updated slice, so it is only advice. It is also the only sign of a loop that drops its
tail, or of a valid shape that is too small.

**Can miss:** an argument that is never written or is also read, as the dump does not mark results, and one with a
write that is atomic or only a bound.

**Remedy:** if the whole argument is a result, check the loop's bounds and the last tile's `valid_shape`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auditor.algorithms.columns import Columns
from auditor.algorithms.geometry.tiling import Box, first_holes
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.tasks import Task, accessed_text, box_text
from auditor.kinds.runtime.evidence.witness import Row, Site
from auditor.kinds.runtime.memory.coverage import joined, leave_holes
from auditor.kinds.runtime.memory.launches import BUFFER, launches_of
from auditor.kinds.runtime.memory.operands import VECTORS, Operands
from auditor.kinds.runtime.memory.scope import SCOPE, at_first_addresses, in_launch_scope
from auditor.kinds.runtime.memory.touches import listed_operands, real_operands, with_tasks
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detections_by_site

_BOX = "run", "base", "end", *VECTORS, "nibbles", "overruns", *SCOPE
# A finding names a hole only among so many writes.
_MOST_BOXES = 10_000


class _Seen(NamedTuple):
    """The arguments that cannot be judged; and of the others, all writes and the first in full.

    A box can stand for a `count` of writes that tile it.
    """

    exempt: Columns
    boxes: Operands | None = None
    witnesses: Operands | None = None


def collect(batch: Batch) -> _Seen:
    listed, real = listed_operands(batch), real_operands(batch)
    others = listed.where(~(listed["write"] | listed["is_internal"]))
    writes = real.where(real["write"] & ~real["is_internal"])
    others, writes = (side.with_columns(run=launches_of(batch, side)) for side in (others, writes))
    is_exact = (writes["use"] == Use.PLAIN) & ~writes["is_atomic"] & (writes["nibbles"] >= 0)
    exempt = [side.rows.select(*BUFFER).distinct() for side in (others, writes.where(~is_exact))]

    writes = _without(writes, exempt)
    buffers = writes.rows.groups(*BUFFER)
    boxes, firsts = writes.select(*_BOX).with_columns(count=1), writes.take(buffers.firsts)
    is_crowded = (buffers.sizes() > _MOST_BOXES)[buffers.number]
    if is_crowded.any():  # so that a long launch leaves a few boxes for each piece
        many = boxes.where(is_crowded)
        boxes = Operands.concat([boxes.where(~is_crowded).compact(), joined(many, many.rows.groups(*BUFFER))])
    boxes = _with_holes(boxes)
    is_open = firsts.rows.find_in(boxes.rows, *BUFFER) >= 0
    # What is whole in one piece is whole in the launch.
    settled = Columns.concat([*exempt, firsts.rows.where(~is_open)])
    if not is_open.any():
        return _Seen(settled)
    return _Seen(settled, boxes.compact(), with_tasks(batch, firsts.where(is_open)).compact())


def _without(writes: Operands, exempt: Sequence[Columns]) -> Operands:
    return writes.where(writes.rows.find_in(Columns.concat(exempt), *BUFFER) < 0)


def _with_holes(boxes: Operands) -> Operands:
    if not len(boxes):
        return boxes
    buffers = boxes.rows.groups(*BUFFER)
    return boxes.where(leave_holes(boxes, buffers)[buffers.number])


def conclude(collected: Sequence[_Seen], dumps: Sequence[Dump]) -> Detections:
    if not any(seen.boxes for seen in collected):
        return ()
    boxes = in_launch_scope(Operands.concat([seen.boxes for seen in collected if seen.boxes]), dumps)
    exempt = [at_first_addresses(seen.exempt, dumps) for seen in collected]
    boxes = _with_holes(_without(boxes.where(boxes["is_argument"]), exempt))
    holes = _holes(boxes)
    witnesses = in_launch_scope(Operands.concat([seen.witnesses for seen in collected if seen.witnesses]), dumps)
    witnesses = witnesses.take(witnesses.rows.groups(*BUFFER).firsts)

    def argue(row: Row, site: Site, access: Task) -> Evidence:
        hole = holes.get((row["run"], row["base"]))
        example = f": nothing writes {box_text(hole[0], np.subtract(hole[1], hole[0]).tolist())}" if hole else ""
        return Evidence(
            problem=f"Only part of {accessed_text(access)}, an argument, is written{example}.",
            remedy="if all of it is a result, check the loop's bounds and the last tile's valid_shape",
            figure=Tasks(tasks=[access]),
        )

    return detections_by_site(witnesses.where(witnesses.rows.find_in(boxes.rows, *BUFFER) >= 0), dumps, argue)


def _holes(writes: Operands) -> dict[tuple[int, int], Box | None]:
    """A hole of each buffer whose writes all have one layout and stay inside it."""
    buffers, vectors = writes.rows.groups(*BUFFER), writes.vectors
    is_simple = (buffers.count_distinct(writes["extent"]) == 1) & ~buffers.having(writes["overruns"])
    writes = writes.where((is_simple & (np.bincount(buffers.number, writes["count"]) <= _MOST_BOXES))[buffers.number])

    def box(low: list[int], shape: list[int]) -> Box:
        return tuple(low), tuple(map(sum, zip(low, shape, strict=True)))

    parts: dict[tuple[int, int, int], list[Box]] = {}
    for run, base, offset, shape, extent in writes.rows.tuples(*BUFFER, *VECTORS):
        parts.setdefault((run, base, extent), []).append(box(vectors[offset], vectors[shape]))
    wholes = [box([0] * len(vectors[extent]), vectors[extent]) for _, _, extent in parts]
    return {key[:2]: hole for key, hole in zip(parts, first_holes(wholes, list(parts.values())), strict=True)}


RULE = RuntimeRule(
    name="partly-written-argument",
    severity="advice",
    text=__doc__,
    group="memory",
    judges_scratch=False,
    collect=collect,
    conclude=conclude,
)
