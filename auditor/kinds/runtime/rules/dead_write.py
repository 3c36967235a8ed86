"""A temporary is written and never read.

**Proves:** a task writes a tensor that is passed out of its loop body, no loop body takes that tensor in, and
no task lists it as an input from that sequence on. The work is wasted, as for an unused result of a shared routine.

**Can miss:** tensors that a branch which did not run would read, and scratch, which a task can read back
without a row.

**Remedy:** remove the store and what feeds it. If the tensor was meant as a result, store it into an argument.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import find
from auditor.algorithms.columns import Columns
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.tasks import Task, accessed_text
from auditor.kinds.runtime.evidence.witness import Row, Site
from auditor.kinds.runtime.memory.launches import BUFFER, launches_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.scope import at_first_addresses, in_launch_scope
from auditor.kinds.runtime.memory.touches import listed_operands, real_operands, with_tasks
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detections_by_site


class _Seen(NamedTuple):
    """`last_reads` has the last sequence in which each buffer is read, and `writes` those that come later."""

    last_reads: Columns
    writes: Operands | None


def collect(batch: Batch) -> _Seen | None:
    roots = [at << 16 | key for at, dump in enumerate(batch.dumps) for key in _roots_with_unread_slots(dump)]
    if not roots:
        return None
    seq, real, listed = batch.sequences["seq"], real_operands(batch), listed_operands(batch)
    writes = real.where(~(real["is_argument"] | real["is_scratch"]) & real["write"] & (real["use"] < Use.UNKNOWN))
    writes = writes.where(find(np.sort(roots), writes["dump_index"] << 16 | writes["root"]) >= 0)
    reads = listed.where(~(listed["is_argument"] | listed["write"] | listed["is_scratch"]))
    last_reads = _last(reads.rows.with_columns(run=launches_of(batch, reads), read=seq[reads["sequence"]]))
    writes = _unread(writes.with_columns(run=launches_of(batch, writes), written=seq[writes["sequence"]]), last_reads)
    return _Seen(last_reads, with_tasks(batch, writes).compact() if len(writes) else None)


def _last(reads: Columns) -> Columns:
    buffers = reads.groups(*BUFFER)
    return reads.select(*BUFFER).take(buffers.firsts).with_columns(read=buffers.greatest(reads["read"])).gathered()


def _roots_with_unread_slots(dump: Dump) -> list[int]:
    read = frozenset[int]().union(*(root.reads for root in dump.roots.values()))
    return [key for key, root in dump.roots.items() if root.writes - read]


def _unread(writes: Operands, last_reads: Columns) -> Operands:
    read = np.append(last_reads["read"], -1)[writes.rows.find_in(last_reads, *BUFFER)]
    return writes.where(read < writes["written"])


def conclude(collected: Sequence[_Seen], dumps: Sequence[Dump]) -> Detections:
    if not (candidates := [seen.writes for seen in collected if seen.writes]):
        return ()
    writes = in_launch_scope(Operands.concat(candidates), dumps)
    reads = at_first_addresses(Columns.concat([seen.last_reads for seen in collected]), dumps)
    writes = _unread(writes.where(writes["is_internal"]), _last(reads))

    def argue(row: Row, site: Site, access: Task) -> Evidence | None:
        if not site.slots or any(map(dumps[row["dump_index"]].readers_of, site.slots)):
            return None
        return Evidence(
            problem=f"Nothing reads what is written to {accessed_text(access)}.",
            remedy="remove the store and what feeds it, or store it into an argument if it is a result",
            figure=Tasks(tasks=[access]),
        )

    return detections_by_site(writes, dumps, argue)


RULE = RuntimeRule(
    name="dead-write",
    severity="advice",
    text=__doc__,
    group="memory",
    judges_scratch=False,
    collect=collect,
    conclude=conclude,
)
