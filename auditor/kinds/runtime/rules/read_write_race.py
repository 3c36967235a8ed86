"""A task reads a byte that an unordered task of its sequence writes.

**Proves:** no path of edges joins the reader and the writer, and both certainly touch a common byte, so the
reader can see the old value or the new one. Bytes are compared as for `write-write-race`. An atomic add
races with a read, but the accumulator that a split-K multiply lists as an input is not read.

It is a warning in the cases in which `write-write-race` is one, with one exception. Where an exact write and a later
read overlap as logged, the stitcher owed them an edge, so its loss is an error even if the read is only a bound.

**Can miss:** what `write-write-race` can, and an order that exists but is not the intended one.

**Remedy:** the finding gives the [cause](runtime.md#causes) where the dump proves one. If one loop refills a buffer
that another drains, use a new buffer for each round, or set `submit_before_loop=True` on the writing loop.
"""

from auditor.kinds.runtime.evidence.ancestry import with_ancestry
from auditor.kinds.runtime.evidence.causes import explain_race
from auditor.kinds.runtime.evidence.owed_edges import with_owed_edges
from auditor.kinds.runtime.evidence.races import race_detections
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.races import races_within_sequences
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Detections, RuntimeRule


def check(batch: Batch) -> Detections:
    faults = race_detections(
        with_owed_edges(batch, races_within_sequences(batch)), batch.dumps, writers=1, explain=explain_race
    )
    return with_ancestry(batch, faults)


RULE = RuntimeRule(
    name="read-write-race",
    severity="error",
    text=__doc__,
    category="MissingDependency",
    argues_from_absence=False,
    reads=(MEMORY,),
    group="memory",
    check=check,
)
