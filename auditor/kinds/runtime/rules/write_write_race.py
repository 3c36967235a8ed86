"""Two unordered tasks of a sequence write a common byte.

**Proves:** no path of edges joins the two tasks, and both certainly write a common byte, so the result
depends on which runs last. Boxes of one layout, reshaped views, overruns and different buffers at the same
addresses are all compared by the bytes that they touch. Not races: hubs, empty boxes, two members of one
wrap, two atomic adds, and the false aliases of a workspace at address 0.

It is a warning where a box is [only a bound](runtime.md#what-a-row-touches), as for a scatter, where the overlap
depends on an element size that the dump leaves open, and where there is no `program.json`.

**Can miss:** races on shared memory, whose rank is not logged; arguments that overlap in a dump that
`auditor run` did not record; and tensors in the blocked NZ layout that share addresses with another layout.

**Remedy:** the finding gives the [cause](runtime.md#causes) where the dump proves one. Make the boxes disjoint. To
order a loop's iterations, wrap its body in an inner `loop(1, submit_before_loop=True)`.
"""

from auditor.kinds.runtime.evidence.ancestry import with_ancestry
from auditor.kinds.runtime.evidence.causes import explain_race
from auditor.kinds.runtime.evidence.races import race_detections
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.races import races_within_sequences
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Detections, RuntimeRule


def check(batch: Batch) -> Detections:
    faults = race_detections(races_within_sequences(batch), batch.dumps, writers=2, explain=explain_race)
    return with_ancestry(batch, faults)


RULE = RuntimeRule(
    name="write-write-race",
    severity="error",
    text=__doc__,
    category="ConcurrentWriteOverlap",
    argues_from_absence=False,
    reads=(MEMORY,),
    group="memory",
    check=check,
)
