"""The graph orders two kernels, and the syncs do not.

**Proves:** streams and events lead from one kernel to the other, but no path of queue order and set/wait
pairs does so through a barrier. Some core can start the second while another still runs the first. It is a
warning where the scope has events without a graph node, which may supply the order.

**Can miss:** a dependency that the graph lacks. The dump has no tensors, so it cannot say whether the two
kernels share memory, nor what they order by themselves.

**Remedy:** add the syncs that the finding names, or use the plan from `auditor plan`.
"""

from auditor.kinds.superkernel.evidence.unordered import unordered_faults
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    return unordered_faults(scope, of_kernels=True)


RULE = ScopeRule(
    name="dependency-not-enforced",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.ORDER,
    check=check,
    needs_graph=True,
    needs_nodes=True,
)
