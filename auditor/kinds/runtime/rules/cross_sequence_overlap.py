"""Two sequences that may run at once write common bytes of a kernel argument.

**Proves:** `parallelism` is above 1, so the iterations of a loop marked `parallel=True` run at the same
time, each in sequences of its own, and two sequences of one launch write the same bytes of an argument.
Two atomic adds are exempt. So are two sequences that use the same scratch memory, since iterations that
run at once each have their own. It is only a warning, because the dump does not otherwise mark which
sequences belong to such a loop, or to one iteration of it.

**Can miss:** a read in one iteration of what another writes; internal tensors; overlaps across a
repeated sequence, where all addresses change; and everything without `mem_overview.txt`.

**Remedy:** if the two sequences are different iterations of a parallel loop, make their boxes disjoint
or drop `parallel=True`. Otherwise they run in order and nothing is wrong.
"""

from collections.abc import Sequence

import numpy as np

from auditor.algorithms.dag import Graph
from auditor.algorithms.groups import grouped
from auditor.kinds.runtime.evidence.causes import Explanation, Side
from auditor.kinds.runtime.evidence.races import race_faults
from auditor.kinds.runtime.formats.tables import MEMORY, OVERVIEW, SLOT_NAMES
from auditor.kinds.runtime.memory.operands import Operands
from auditor.kinds.runtime.memory.races import PARTNERS_PER_ACCESS, Races, find_races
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


def collect(batch: Batch) -> Operands | None:
    is_parallel = np.array(list(map(_is_parallel, batch.dumps)))
    if not is_parallel.any():
        return None
    operands = with_shared_memory(batch, real_operands(batch))
    if not len(
        writes := operands.where(operands["write"] & operands["is_argument"] & is_parallel[operands["dump_index"]])
    ):
        return None
    # Each sequence fills its part of the workspace from the start, so its lowest scratch address names the part.
    rows, lanes = (batch.whole or batch).accesses, np.full(len(batch.sequences), _NO_LANE, np.uint64)
    np.minimum.at(
        lanes, rows["sequence"], np.where(rows["is_scratch"] & (rows["base"] < rows["end"]), rows["base"], _NO_LANE)
    )
    return with_tasks(batch, writes.with_columns(lane=lanes[writes["sequence"]])).compact()


def conclude(collected: Sequence[Operands], dumps: Sequence[Dump]) -> Detections:
    return race_faults(races_between(collected, dumps), dumps, writers=2, explain=_explain)


def races_between(collected: Sequence[Operands], dumps: Sequence[Dump], partners: int = PARTNERS_PER_ACCESS) -> Races:
    writes = Operands.concat(collected)
    # Sequences that run one after another are one node, in a graph without edges.
    lane = grouped(*writes.rows.arrays("dump_index", "launch", "lane"), writes["seq"] * (writes["lane"] == _NO_LANE))
    writes = writes.with_columns(node=lane.number, group=-1)
    sequences, no_edges = np.arange(writes["node"].max() + 1), np.empty(0, np.int64)
    graph = Graph(len(sequences), no_edges, no_edges)
    return find_races(writes.in_launch_regions(), graph, sequences, dumps, lambda suspects: suspects, partners)


def _explain(dump: Dump, first: Side, second: Side, is_certain: bool) -> Explanation:
    return Explanation(
        remedy="if these are two iterations of a parallel loop, make the boxes disjoint or drop parallel=True",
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
