"""A task, or one half of a MIX kernel, is on no queue.

**Proves:** an index below the log's `nodeCnt`, or without a log below the largest index, has no entry; or a
kernel of `sk_fused_nodes.log` has none; or a MIX kernel is on one queue only. That work never runs. Past 1,000 missing
indices in a scope, the rest are counted in one finding.

**Can miss:** without `sk_device_args.log`, the last events of a scope, and without both logs its last kernels too.

**Remedy:** this is a fault of the builder. Report it with `auditor extract`, and leave the kernel out of the scope
meanwhile.
"""

from itertools import islice

from auditor.kinds.superkernel.evidence.hints import member_hint
from auditor.kinds.superkernel.formats.queues import BOTH, queue_text
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage

_LISTED = 1000


def check(scope: Scope) -> Detections:
    logged = scope.log.task_count if scope.log else None
    expected = max(scope.tasks, default=0) if logged is None else logged
    unlisted = expected - sum(index < expected for index in scope.tasks)
    missing = (index for index in range(expected) if index not in scope.tasks)
    for rank, index in enumerate(islice(missing, _LISTED), 1):
        count = unlisted - _LISTED + 1 if rank == _LISTED else 1
        more = f", and so are {count - 1:,} later ones" if count > 1 else ""
        problem = f"task {index} is on neither queue{more}{member_hint(scope)}"
        yield ScopeDetection(problem, "put it on the queue that its type uses", tasks=[index], occurrences=count)

    if logged is None and not unlisted and (lost := _lost_kernels(scope)):
        problem = f"a kernel at the end of the scope is on neither queue{member_hint(scope)}"
        yield ScopeDetection(problem, "put it on the queue that its type uses", tasks=[], occurrences=lost)

    for task in scope.tasks.values():
        if task.kernel and task.kernel.queues == BOTH:
            for queue in set(BOTH) - {place.queue for place in task.places}:
                yield ScopeDetection(
                    f"{scope.entry_text(task.places[0])} is a MIX kernel without its {queue_text(queue)} half",
                    f"put the other half on the {queue_text(queue)} queue",
                    tasks=[task.index],
                    marked=task.places,
                )


def _lost_kernels(scope: Scope) -> int:
    """The member log counts only if it lists every kernel that is there, since it may be from another run.

    A kernel that stands in another's place is reported as duplicated.
    """
    nodes = [task.node for task in scope.tasks.values() if task.op == KERNEL]
    listed = {node.node_id for node in nodes if node} & scope.members.keys()
    if not (scope.model and nodes and len(listed) == len(nodes)):
        return 0
    others = filter(None, map(scope.model.node, scope.members_without_task))
    return sum(bool(node.kernel) and not node.is_scope_node for node in others)


RULE = ScopeRule(
    name="task-missing",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.STRUCTURE,
    check=check,
    ends_audit=True,
    needs_nodes=True,
)
