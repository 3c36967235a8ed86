"""A launch writes temporaries, and no argument.

**Proves:** tasks compute something, yet none lists a write to an argument of the kernel or touches shared
memory, so the caller gets nothing. It is an error if every loop body ran. Otherwise it is a warning, as a
branch or an empty loop may have skipped the store.

**Can miss:** one of several results that is never stored, as the dump does not mark results, and a store that
the compiler removed with all that fed it.

**Remedy:** store the result into the argument, as in `out[:] = ...`; assigning to its name only rebinds that. If
the kernel does, report it to PyPTO with `auditor extract`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auditor.algorithms.arrays import marks
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.core.wording import count
from auditor.kinds.runtime.evidence.witness import access_evidence, sites_of
from auditor.kinds.runtime.memory.launches import BUFFER, launch_numbers, launches_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.scope import in_launch_scope
from auditor.kinds.runtime.memory.touches import listed_operands, real_operands, scope_gaps, with_tasks
from auditor.kinds.runtime.memory.uses import Use
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about


class _Seen(NamedTuple):
    """The launches that are in the clear; and of the others, the roots that ran and the last write.

    Only all pieces together can tell whether the `open_buffers` that are written are internal.
    """

    cleared: set[int]
    ran: set[tuple[int, int]]
    last_writes: Operands | None = None
    open_buffers: Operands | None = None


def collect(batch: Batch) -> _Seen:
    listed, launch = listed_operands(batch), launch_numbers(batch)
    is_result = (listed["write"] & listed["is_argument"]) | listed["is_shared"]
    cleared = set(launch[marks(len(launch), listed["sequence"][is_result])].tolist())
    is_open = np.array([number not in cleared for number in launch.tolist()], np.bool_)
    if not is_open.any():
        return _Seen(cleared, set())
    tasks = batch.tasks.where(is_open[batch.tasks["sequence"]]).distinct("sequence", "root")
    ran = set(tasks.with_columns(run=launch[tasks["sequence"]]).tuples("run", "root"))
    real = real_operands(batch)
    last = _last(real.with_columns(run=launches_of(batch, real)).where(is_open[real["sequence"]] & real["write"]))
    writes = listed.where(is_open[listed["sequence"]] & listed["write"] & listed["is_unsettled"])
    writes = writes.with_columns(run=launches_of(batch, writes))
    buffers = writes.take(writes.rows.groups(*BUFFER).firsts).compact()
    return _Seen(cleared, ran, with_tasks(batch, last).compact() if len(last) else None, buffers)


def _last(writes: Operands) -> Operands:
    """Of each launch."""
    return writes.take(writes.rows.groups("run").greatest(np.arange(len(writes))))


def conclude(collected: Sequence[_Seen], dumps: Sequence[Dump]) -> Detections:
    if not (witnesses := [seen.last_writes for seen in collected if seen.last_writes]):
        return
    cleared = [run for seen in collected for run in seen.cleared]
    if buffers := [seen.open_buffers for seen in collected if seen.open_buffers]:
        written = in_launch_scope(Operands.concat(buffers), dumps)
        cleared += written["run"][~written["is_internal"]].tolist()
    last = _last(Operands.concat(witnesses))
    last = last.where(~np.isin(last["run"], cleared))
    ran = set[tuple[int, int]]().union(*(seen.ran for seen in collected))
    site_of, sites = sites_of(last, dumps)
    for row, site in zip(last.rows.records(), site_of, strict=True):
        dump = dumps[row["dump_index"]]
        if row["use"] < Use.UNKNOWN:
            idle = sum((row["run"], root) not in ran for root in dump.roots)
            evidence = Evidence(
                problem="The kernel writes temporaries and no argument, so its result is lost.",
                doubt=f"{count(idle, 'loop or branch path')} never ran, and may hold the store" if idle else None,
                remedy="store the result into an argument, as in out[:] = ...; if the kernel does, "
                + ("check the loop's bounds and the branch" if idle else "report it to PyPTO with `auditor extract`"),
                figure=Tasks(tasks=[access_evidence(dump, last, row, sites[site])]),
            )
            yield detection_about(row, (), evidence, is_doubtful=bool(idle))


RULE = RuntimeRule(
    name="lost-result",
    severity="error",
    text=__doc__,
    group="memory",
    judges_scratch=False,
    check=scope_gaps,
    collect=collect,
    conclude=conclude,
)
