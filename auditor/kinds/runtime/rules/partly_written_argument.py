"""A launch writes some of an argument, and not all.

**Proves:** no task reads the argument, all its writes are plain copies, and they leave a hole. That is right for
a padded output or an updated slice, so it is only advice. It is also the only sign of a loop that drops its
tail, or of a valid shape that is too small.

**Can miss:** an argument that is never written, is also read, or has a write that is atomic or only a bound; and
launches with a repeated sequence. It needs `program.json`, and says nothing about a damaged dump.

**Remedy:** if the whole argument is a result, check the loop's bounds and the last tile's `valid_shape`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Ints
from auditor.algorithms.geometry.tiling import Box, first_holes
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.tasks import Task, box_text
from auditor.kinds.runtime.evidence.witness import Row, Site, tensor_of
from auditor.kinds.runtime.memory.coverage import leave_holes
from auditor.kinds.runtime.memory.launches import launch_numbers, repeating_launches
from auditor.kinds.runtime.memory.operands import VECTORS, Operands, first_alike
from auditor.kinds.runtime.memory.touches import listed_operands, real_operands, with_tasks
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Faults, RuntimeRule, faults_by_site, without_program

_BUFFER = "run", "base"
_BOX = "base", "end", *VECTORS, "nibbles", "overruns"
# A finding names a hole only among so many writes.
_MOST_BOXES = 10_000


class _Seen(NamedTuple):
    """The arguments that cannot be judged; and of the others, all writes and the first in full."""

    exempt: pl.DataFrame
    repeating: set[int]
    boxes: Operands | None = None
    witnesses: Operands | None = None


def collect(batch: Batch) -> _Seen:
    listed, real = listed_operands(batch), real_operands(batch)
    is_stored = real["write"] & real["is_argument"]
    is_exact = (real["use"] == Use.PLAIN) & ~real["is_atomic"] & (real["nibbles"] >= 0)
    sides = (listed, listed["is_argument"] & ~listed["write"]), (real, is_stored & ~is_exact)
    exempt = pl.concat(_buffers(batch, operands, np.flatnonzero(is_chosen)).unique() for operands, is_chosen in sides)

    rows = np.flatnonzero(is_stored)
    buffers = _buffers(batch, real, rows).with_columns(row=rows).join(exempt, _BUFFER, "anti", maintain_order="left")
    rows, repeating = buffers["row"].to_numpy(), repeating_launches(batch)
    boxes = Operands(real.rows[_BOX][rows].with_columns(buffers["run"]), real.vectors)
    is_open = leave_holes(boxes, first_alike(boxes.rows, *_BUFFER))
    if batch.is_piece:  # what is whole in one piece is whole in the launch
        exempt = pl.concat([exempt, buffers[_BUFFER].filter(~is_open).unique()])
    if not is_open.any():
        return _Seen(exempt, repeating)
    first = buffers.filter(is_open).unique(_BUFFER, keep="first", maintain_order=True)
    witnesses = with_tasks(batch, real.take(first["row"].to_numpy()).with_columns(run=first["run"].to_numpy()))
    return _Seen(exempt, repeating, boxes.where(is_open).compact(), witnesses.compact())


def _buffers(batch: Batch, operands: Operands, rows: Ints) -> pl.DataFrame:
    return pl.DataFrame({"run": launch_numbers(batch)[operands["sequence"][rows]], "base": operands["base"][rows]})


def conclude(collected: Sequence[_Seen], dumps: Sequence[Dump]) -> Faults:
    if not any(seen.boxes for seen in collected):
        return ()
    boxes = Operands.concat([seen.boxes for seen in collected if seen.boxes])
    repeating = [launch for seen in collected for launch in seen.repeating]
    rows = boxes.rows.join(pl.concat(seen.exempt for seen in collected), on=_BUFFER, how="anti", maintain_order="left")
    boxes = Operands(rows.filter(~pl.col("run").is_in(repeating)), boxes.vectors)
    if len(collected) > 1:
        boxes = boxes.where(leave_holes(boxes, first_alike(boxes.rows, *_BUFFER)))
    holes = _holes(boxes)
    witnesses = Operands.concat([seen.witnesses for seen in collected if seen.witnesses])
    rows = witnesses.rows.unique(_BUFFER, keep="first", maintain_order=True)
    rows = rows.join(boxes.rows, on=_BUFFER, how="semi", maintain_order="left")

    def argue(row: Row, site: Site, access: Task) -> Evidence:
        hole = holes.get((row["run"], row["base"]))
        example = f": nothing writes {box_text(hole[0], np.subtract(hole[1], hole[0]).tolist())}" if hole else ""
        return Evidence(
            problem=f"Only part of the argument {tensor_of(access)} is written{example}.",
            remedy="if all of it is a result, check the loop's bounds and the last tile's valid_shape",
            figure=Tasks(tasks=[access]),
        )

    return faults_by_site(Operands(rows, witnesses.vectors), dumps, argue)


def _holes(writes: Operands) -> dict[tuple[int, int], Box | None]:
    """A hole of each buffer whose writes all have one layout and stay inside it."""
    is_simple = (pl.col("extent").n_unique() == 1) & ~pl.col("overruns").any() & (pl.len() <= _MOST_BOXES)
    buffers = writes.rows.filter(is_simple.over(_BUFFER)).group_by(*_BUFFER, "extent").agg("offset", "shape").rows()
    vectors = writes.vectors

    def box(low: list[int], shape: list[int]) -> Box:
        return tuple(low), tuple(map(sum, zip(low, shape, strict=True)))

    wholes = [box([0] * len(vectors[extent]), vectors[extent]) for _, _, extent, _, _ in buffers]
    parts = [[box(vectors[low], vectors[shape]) for low, shape in zip(*row[3:], strict=True)] for row in buffers]
    return {(row[0], row[1]): hole for row, hole in zip(buffers, first_holes(wholes, parts), strict=True)}


RULE = RuntimeRule(
    name="partly-written-argument",
    severity="advice",
    text=__doc__,
    group="memory",
    judges_scratch=False,
    inapplicable=without_program,
    collect=collect,
    conclude=conclude,
)
