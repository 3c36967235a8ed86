"""Two unordered tasks of a sequence write a common byte.

**Proves:** no path of edges joins the two tasks, and their boxes share bytes, so the result depends on
which runs last. Boxes of one layout, reshaped views and different buffers at the same addresses are all
compared by the bytes that they touch. Not races: hubs, empty boxes, two members of one wrap, two atomic
adds, and the false aliases of a workspace at address 0.

It is a warning where one access is a scatter, where the overlap depends on an element size that the dump
leaves open, or where a wrap member may only list its partner's operand. With no `program.json`, atomic
adds look like plain writes, and the message says so.

**Can miss:** order inside one task or one wrap, arguments that alias on the device, and tensors in the
blocked NZ layout that share addresses with another layout.

**Remedy:** add the edge that the finding names, or make the boxes disjoint.
"""

from auditor.kinds.runtime.evidence.ancestry import with_ancestry
from auditor.kinds.runtime.evidence.races import missing_edge, race_faults
from auditor.kinds.runtime.formats.tables import MEMORY
from auditor.kinds.runtime.memory.races import races_within_sequences
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Faults, RuntimeRule, without_memory_files


def check(batch: Batch) -> Faults:
    faults = race_faults(races_within_sequences(batch), batch.dumps, writers=2, explain=missing_edge)
    return with_ancestry(batch, faults)


RULE = RuntimeRule(
    name="write-write-race",
    severity="error",
    text=__doc__,
    category="ConcurrentWriteOverlap",
    argues_from_absence=False,
    reads=(MEMORY,),
    inapplicable=without_memory_files,
    check=check,
)
