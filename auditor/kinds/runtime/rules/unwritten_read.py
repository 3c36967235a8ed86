"""A task reads bytes of scratch or of an internal tensor that nothing wrote before it.

**Proves:** part of the box that the task declares was written neither by an earlier task of its sequence
nor, for a tensor passed between loop bodies, in an earlier sequence of the launch. It is a warning,
because the task may mask or discard what it loads. Gathers and accumulators are exempt.

**Can miss:** stale data, where the bytes were written for another tensor that had the same addresses;
buffers that the dump does not show to be internal; and tensors from before a repeated sequence, where
all addresses change. It says nothing about a dump whose tasks or accesses are damaged.

**Remedy:** write the whole box before it is read, or read only the valid part.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Bools, Ints, marks
from auditor.algorithms.geometry import Boxes, BoxIndex, Placement, place
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.kinds.runtime.evidence.witness import access_evidence, sites_of
from auditor.kinds.runtime.formats.program import Use
from auditor.kinds.runtime.formats.tables import MEMORY, SLOT_NAMES
from auditor.kinds.runtime.memory.operands import Operands, live_operands, scope_gaps, with_tasks, with_uses
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Faults, RuntimeRule, fault_about, without_memory_files

_BOX = ("base", "end", "offset", "shape", "extent")
_IS_PASSED = pl.col("location") != "LOCAL"
_NEVER = np.iinfo(np.int64).max


def collect(batch: Batch) -> Operands | None:
    """The reads that their own sequence does not explain, and the writes that may explain later ones."""
    operands = live_operands(batch)
    rows, node = operands.rows, operands["node"]
    # Unordered accesses are the race rules' business, so any topological order will do.
    time, leader = batch.graph.position, batch.leaders
    earliest = time.copy()
    np.minimum.at(earliest, leader, time)
    writes = rows["write"].to_numpy()
    time = np.where(writes, earliest[leader][node], time[node])
    is_open = _unwritten(operands, rows["is_internal"].to_numpy() & ~writes, time)
    is_useful = pl.col("write") & _IS_PASSED & ~pl.col("is_argument")
    if not batch.is_piece:
        is_useful &= pl.col("dump_index").is_in(rows["dump_index"].filter(is_open).unique().implode())
    useful = rows.select(is_useful).to_series().to_numpy()
    if not (is_open.any() or useful.any()):
        return None
    kept = operands.with_columns(is_open=is_open).where(is_open | useful)
    launch = pl.lit(batch.sequences["launch"]).gather(pl.col("sequence"))
    is_new = pl.struct("dump_index", launch, pl.when(pl.col("is_open")).then("node"), *_BOX).is_first_distinct()
    return with_tasks(batch, kept.where(is_new))


def conclude(operands: Operands, dumps: Sequence[Dump]) -> Faults:
    operands = operands.where(~(_IS_PASSED & (pl.col("epoch") > 0)))
    if not operands.rows["is_open"].any():
        return
    passed = operands.where(_IS_PASSED).in_launch_regions()
    is_open = passed.rows["is_open"].to_numpy()
    unwritten = passed.where(_unwritten(passed, is_open, passed["seq"] + ~is_open))
    reads = replace(operands, rows=pl.concat([operands.rows.filter(~_IS_PASSED), unwritten.rows]))
    reads, gaps = with_uses(reads, dumps)
    yield from gaps
    reads = reads.where(pl.col("use") != int(Use.INDEXED))
    site_of, sites = sites_of(reads, dumps)
    site = "dump_index", "launch", "seq", "site"
    rows = reads.rows.with_columns(site=site_of).with_columns(count=pl.col("task").n_unique().over(site))
    for row in rows.unique(site, keep="first", maintain_order=True).iter_rows(named=True):
        own = sites[row["site"]]
        evidence = Evidence(
            problem="Nothing wrote some of these bytes before it.",
            doubt="the task may mask or discard what it loads",
            remedy="write the whole box first, or read only the valid part",
            figure=Tasks(tasks=[access_evidence(dumps[row["dump_index"]], reads, row, own)]),
        )
        columns = {"occurrences": row["count"], "slot": own.slot, "tensor": own.tensor}
        yield fault_about(row, (own.code, own.subject), evidence, **columns)


def _unwritten(operands: Operands, is_judged: Bools, time: Ints) -> Bools:
    """Mark the judged reads that writes of the same `time` or before leave uncovered.

    Comparing layouts by address is costly, so a read first meets the writes of its own layout, then those
    of its buffer, and only then all.
    """
    if not is_judged.any():
        return is_judged
    writes = operands.rows["write"].to_numpy()
    is_open = _uncovered(operands.by_layout, writes & operands.sharing("layout", is_judged), is_judged, time)
    is_mixed = operands.has_other_layouts()
    for group in (("region", "base"), ("region",)):
        if not (is_open & is_mixed).any():
            break
        rows = np.flatnonzero(is_open & is_mixed | writes & operands.sharing("region", is_open & is_mixed))
        numbers = operands.rows[group][rows].with_row_index().select(pl.first("index").over(group).cast(pl.Int64))
        number = numbers.to_series().to_numpy()
        is_near = marks(len(rows), number[is_open[rows]])[number]
        rows = rows[is_near]
        placed = place(operands.views.take(rows), number[is_near])
        is_open[rows] = _uncovered(placed, writes[rows], is_open[rows], time[rows])
    return is_open


def _uncovered(placed: Placement, is_write: Bools, is_judged: Bools, time: Ints) -> Bools:
    """Mark the judged operands that have a hole whatever their element size."""
    writes, reads = np.flatnonzero(is_write[placed.owner]), np.flatnonzero(is_judged[placed.owner])
    # Time is one more axis: a write covers all that follows, and a read takes a moment.
    moment = time[placed.owner]
    covers = BoxIndex(_with_axis(placed.boxes, writes, moment[writes], _NEVER), is_sorted=True)
    holes = covers.holes(_with_axis(placed.boxes, reads, moment[reads], moment[reads] + 1))
    has_hole, owner, variant = holes[:, -1] > 0, placed.owner[reads], 1 << placed.width[reads]
    possible, holed = np.zeros((2, len(is_judged)), np.int64)
    np.bitwise_or.at(possible, owner, variant)
    np.bitwise_or.at(holed, owner[has_hole], variant[has_hole])
    return is_judged & (possible == holed)


def _with_axis(boxes: Boxes, rows: Ints, low: Ints, high: Ints | int) -> Boxes:
    axes = boxes.shape[1] // 2
    result = np.empty((len(rows), 2, axes + 1), np.int64)
    result[:, :, :axes] = boxes.take(rows, axis=0).reshape(len(rows), 2, axes)
    result[:, 0, axes], result[:, 1, axes] = low, high
    return result.reshape(len(rows), 2 * axes + 2)


RULE = RuntimeRule(
    name="unwritten-read",
    severity="warning",
    text=__doc__,
    category="MissingDependency",
    reads=(MEMORY, SLOT_NAMES),
    inapplicable=without_memory_files,
    check=scope_gaps,
    collect=collect,
    conclude=conclude,
)
