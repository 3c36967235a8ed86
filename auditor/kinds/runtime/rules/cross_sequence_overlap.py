"""Two sequences that may run at once touch common bytes of a kernel argument, and one of them writes.

**Proves:** `parallelism` is above 1, so the iterations of a loop marked `parallel=True` run at the same time, each in
sequences of its own. Two sequences of one launch write the same bytes, or one reads what the other writes and they
have a loop body in common. Exempt are two atomic adds, and two sequences that use the same scratch memory, since
iterations that run at once each have their own. It is a warning, because the dump does not mark such a loop.

**Can miss:** a read in a sequence that shares no loop body with the writer's, which looks like a later loop; internal
tensors, whose addresses are recycled; and everything without `mem_overview.txt`, which the summary then says.

**Remedy:** if the two are iterations of a parallel loop, give each its own part of the tensor. To order them, drop
`parallel=True` and also wrap the loop's body in an inner `loop(1, submit_before_loop=True)`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from auditor.algorithms.arrays import Bools, marks
from auditor.algorithms.columns import Columns
from auditor.algorithms.dag import Graph
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.evidence.causes import INNER_BARRIER, Explanation, Side
from auditor.kinds.runtime.evidence.races import race_detections
from auditor.kinds.runtime.formats.tables import MEMORY, OVERVIEW, SLOT_NAMES
from auditor.kinds.runtime.memory.launches import launch_numbers, launches_of
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.races import PARTNERS_PER_ACCESS, Races, find_races
from auditor.kinds.runtime.memory.scope import in_launch_scope
from auditor.kinds.runtime.memory.sharing import with_shared_memory
from auditor.kinds.runtime.memory.touches import real_operands, scope_gaps, with_tasks
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.rule import Detections, RuntimeRule

_NO_LANE = np.uint64((1 << 64) - 1)


def check(batch: Batch) -> Detections:
    if not any(map(_is_parallel, batch.dumps)):
        return []
    return [(at, gap) for at, gap in scope_gaps(batch) if _is_parallel(batch.dumps[at])]


def _is_parallel(dump: Dump) -> bool:
    return dump.overview.get("parallelism", 1) > 1


class Collected(NamedTuple):
    """`roots` has each `root` that runs in a `seq` of a `run`."""

    accesses: Operands
    roots: Columns


def collect(batch: Batch) -> Collected | None:
    is_parallel = np.array(list(map(_is_parallel, batch.dumps)))
    if not is_parallel.any():
        return None
    operands = with_shared_memory(batch, real_operands(batch))
    operands = operands.where(~operands["is_internal"] & is_parallel[operands["dump_index"]])
    operands = operands.where(operands["write"] | _may_be_written(batch, operands))
    if not len(operands):
        return None
    # Each sequence fills its part of the workspace from the start, so its lowest scratch address names the part.
    rows, lanes = (batch.whole or batch).accesses, np.full(len(batch.sequences), _NO_LANE, np.uint64)
    np.minimum.at(
        lanes, rows["sequence"], np.where(rows["is_scratch"] & (rows["base"] < rows["end"]), rows["base"], _NO_LANE)
    )
    operands = operands.with_columns(lane=lanes[operands["sequence"]], run=launches_of(batch, operands))
    roots = batch.tasks.distinct("sequence", "root")
    roots = roots.with_columns(
        run=launch_numbers(batch)[roots["sequence"]], seq=batch.sequences["seq"][roots["sequence"]]
    )
    return Collected(with_tasks(batch, operands).compact(), roots.select("run", "seq", "root").gathered())


def _may_be_written(batch: Batch, operands: Operands) -> Bools:
    """Most reads are of inputs. Mark those of a buffer that their sequence writes, or by a root that reads a result."""
    buffers, roots = operands.rows.groups("sequence", "base"), operands.rows.groups("dump_index", "root")
    keys = operands.rows.take(roots.firsts).tuples("dump_index", "root")
    reads_result = np.array([_reads_a_result(batch.dumps[at], root) for at, root in keys], np.bool_)
    return buffers.having(operands["write"])[buffers.number] | reads_result[roots.number]


def _reads_a_result(dump: Dump, root: int) -> bool:
    slots = dump.roots[root].reads & dump.slots.keys() if root in dump.roots else ()
    return any(dump.writers_of(slot) and not dump.slots[slot].is_internal for slot in slots)


def conclude(collected: Sequence[Collected], dumps: Sequence[Dump]) -> Detections:
    races = races_between(collected, dumps)
    yield from race_detections(races, dumps, writers=2, explain=_explain)
    if len(pairs := races.pairs):
        # Where the iterations also overwrite one another, their reads are the same mistake.
        (a, b), writes = pairs.arrays("a", "b"), races.operands["write"]
        is_overwritten = marks(len(writes), np.append(a, b)[np.tile(writes[a] & writes[b], 2)])
        others = replace(races, pairs=pairs.where(~is_overwritten[a] & ~is_overwritten[b]))
        yield from race_detections(others, dumps, writers=1, explain=_explain)


def races_between(collected: Sequence[Collected], dumps: Sequence[Dump], partners: int = PARTNERS_PER_ACCESS) -> Races:
    operands = in_launch_scope(Operands.concat([one.accesses for one in collected]), dumps)
    operands = operands.where(operands["is_argument"])
    # Sequences that run one after another are one node, in a graph without edges.
    lane = grouped(operands["run"], operands["lane"], operands["seq"] * (operands["lane"] == _NO_LANE))
    operands = operands.with_columns(node=lane.number, group=-1).in_launch_regions()
    sequences, no_edges = np.arange(len(lane.firsts)), np.empty(0, np.int64)
    graph = Graph(len(sequences), no_edges, no_edges)
    races = find_races(operands, graph, sequences, dumps, lambda suspects: suspects, partners)
    if not len(races.pairs):
        return races
    roots = Columns.concat([one.roots for one in collected])
    first, second = (races.operands.rows.take(races.pairs[end]) for end in "ab")
    is_kept = first["write"] & second["write"]
    for one, other in ((first, second), (second, first)):
        is_kept |= one.with_columns(root=other["root"]).find_in(roots, "run", "seq", "root") >= 0
    return replace(races, pairs=races.pairs.where(is_kept))


def _explain(dump: Dump, first: Side, second: Side, is_certain: bool) -> Explanation:
    return Explanation(
        remedy="if these are two iterations of a parallel loop, give each its own part of the tensor; "
        f"or drop parallel=True and also {INNER_BARRIER}",
        relation=f"are in sequences that may run at once, as parallelism is {dump.overview['parallelism']}",
    )


def _inapplicable(dump: Dump) -> str | None:
    is_absent = OVERVIEW not in dump.trace.files and dump.has(MEMORY) and not dump.trace.may_lack_files
    return f"there is no {OVERVIEW} to give its parallelism" if is_absent else None


RULE = RuntimeRule(
    name="cross-sequence-overlap",
    severity="warning",
    text=__doc__,
    category="ConcurrentWriteOverlap",
    argues_from_absence=False,
    reads=(MEMORY, SLOT_NAMES),
    also_reads=(OVERVIEW,),
    group="memory",
    judges_scratch=False,
    inapplicable=_inapplicable,
    check=check,
    collect=collect,
    conclude=conclude,
)
