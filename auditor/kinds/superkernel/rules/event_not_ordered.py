"""An event is not ordered with a task that the graph puts before or after it.

**Proves:** a notify, reset or exit event can fire before an earlier kernel has ended on every core, or a task
can run ahead of its event wait. Events run on core 0 alone, so between an event and a kernel only a barrier
gives order. It is a warning where the scope has events without a graph node.

**Can miss:** events without a graph node, the values that events write, and the effect of resets on a replay.

**Remedy:** add the syncs that the finding names; most often that is one barrier between the kernel and the
event.
"""

from auditor.kinds.superkernel.evidence.unordered import unordered_faults
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    return unordered_faults(scope, of_kernels=False)


RULE = ScopeRule(
    name="event-not-ordered",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.ORDER,
    check=check,
    needs_graph=True,
    needs_nodes=True,
)
