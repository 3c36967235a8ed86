"""A task writes, or reads, outside its tensor.

**Proves:** a plain copy's box starts below 0 or ends past the tensor's shape on some axis. Nothing stops it, so
the surplus lands in the next row or in another buffer, where the race rules follow it.

A write is an error, or a warning if there is no `program.json`. A read is a warning, as the task may discard the
surplus.

**Can miss:** an access whose box is [only a bound](runtime.md#what-a-row-touches), such as a scatter or a store
at an offset that the device computes.

**Remedy:** correct the offset, or cut the last tile to the tensor with `valid_shape`.
"""

from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.tasks import Task, accessed_text
from auditor.kinds.runtime.evidence.witness import Row, Site
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.touches import on_empty_tensors, real_operands
from auditor.kinds.runtime.memory.uses import DOUBTS, Use
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Detections, RuntimeRule, access_detections


def check(batch: Batch) -> Detections:
    operands = real_operands(batch)
    if operands["overruns"].any():
        yield from _detections(batch, operands.where(operands["overruns"]))
    if (batch.accesses["base"] == batch.accesses["end"]).any() and len(strays := on_empty_tensors(batch)):
        yield from _detections(batch, strays)


def _detections(batch: Batch, strays: Operands) -> Detections:
    strays = strays.where((strays["use"] == Use.PLAIN) | (strays["use"] == Use.UNKNOWN) & strays["write"])
    return access_detections(batch, strays, _argue)


def _argue(row: Row, site: Site, access: Task) -> Evidence:
    axes = enumerate(zip(access["offset"], access["shape"], access["raw_shape"], strict=True))
    axis, start, stop, size = next(
        (at, low, low + count, size) for at, (low, count, size) in axes if low < 0 or low + count > size
    )
    doubt = (
        DOUBTS[Use.UNKNOWN]
        if row["use"] == Use.UNKNOWN
        else None
        if row["write"]
        else "the task may discard the surplus"
    )
    return Evidence(
        problem=f"A {access['access']} leaves {accessed_text(access)}: it takes {start}:{stop} of axis {axis}, "
        f"whose size is {size}.",
        doubt=doubt,
        remedy="correct the offset, or cut the last tile with valid_shape; if the kernel's box is in bounds, "
        "report it to PyPTO with `auditor extract`",
        figure=Tasks(tasks=[access]),
        details={"axis": axis},
    )


RULE = RuntimeRule(
    name="out-of-bounds",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    group="memory",
    reads=(MEMORY,),
    check=check,
)
