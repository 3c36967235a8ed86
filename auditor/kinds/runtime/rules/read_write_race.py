"""A task reads a byte that an unordered task of its sequence writes.

**Proves:** no path of edges joins the reader and the writer, and their boxes share bytes, so the reader
can see the old value or the new one. Bytes are compared as for `write-write-race`. An atomic add races
with a plain read, but the accumulator that a split-K multiply lists as an input is not read.

It is a warning where one access is a gather or a scatter, and in the other cases in which
`write-write-race` is one.

**Can miss:** what `write-write-race` can, and an order that exists but is not the intended one.

**Remedy:** add the edge that the finding names. If one loop refills a buffer that another drains, use a
new buffer for each round or set `submit_before_loop=True`.
"""

from auditor.kinds.runtime.evidence.ancestry import with_ancestry
from auditor.kinds.runtime.evidence.races import missing_edge, race_faults
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.races import races_within_sequences
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Faults, RuntimeRule, without_memory_files


def check(batch: Batch) -> Faults:
    faults = race_faults(races_within_sequences(batch), batch.dumps, writers=1, explain=missing_edge)
    return with_ancestry(batch, faults)


RULE = RuntimeRule(
    name="read-write-race",
    severity="error",
    text=__doc__,
    category="MissingDependency",
    argues_from_absence=False,
    reads=(MEMORY,),
    inapplicable=without_memory_files,
    check=check,
)
