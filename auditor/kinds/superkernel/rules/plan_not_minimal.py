"""The scope has more barriers and pairs than its queues need.

**Proves:** a smaller plan for the same queues is correct, guards every set with a barrier, and makes no queue
wait for work that it need not. All-syncs are not counted. It runs only on a scope with no error, no unmapped
task and no debug all-sync.

**Can miss:** savings from another order of the queues. It counts syncs and does not know what each costs.

**Remedy:** `auditor plan` prints the minimal plan beside the present one.
"""

from auditor.kinds.superkernel.model.ops import plan_size
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import queue_orders
from auditor.kinds.superkernel.plan.planner import find_cycle, minimal_plan
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    orders, edges = queue_orders(scope.tasks.values()), scope.requirements.edges
    size, least = plan_size(scope.running_ops), minimal_plan(orders, edges).size
    if size > least and not find_cycle(orders, edges):
        yield ScopeDetection(
            f"its barriers and pairs number {size}, where {least} would do",
            "use the plan that `auditor plan` prints for this dump",
            details={"size": size, "minimalSize": least},
        )


RULE = ScopeRule(
    name="plan-not-minimal",
    severity="advice",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.ADVICE,
    check=check,
    needs_graph=True,
    needs_nodes=True,
)
