"""A kernel is on a queue that its type does not use, or an event on an idle queue.

**Proves:** cube code is given to vector cores or the reverse; or an event is on a queue without kernels,
which is not launched, so it never runs.

**Can miss:** a kernel whose `kernelType` is unknown, or that has no graph node.

**Remedy:** move the task to the other queue. This is a fault of the builder; report it with `auditor extract`.
"""

from auditor.kinds.superkernel.formats.queues import queue_text
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    placed = [(place, task.kernel) for task in scope.tasks.values() for place in task.places]
    for place, kernel in placed + [(place, None) for place in scope.exits]:
        if scope.queues[place.queue].is_idle:
            why = "is on a queue that has no kernel and does not run"
        elif kernel and kernel.queues and place.queue not in kernel.queues:
            why = f"is of type {kernel.kernel_type}, which does not use that queue"
        else:
            continue
        yield ScopeDetection(
            f"{scope.entry_text(place)} {why}", f"keep it on {queue_text(1 - place.queue)} only", [place]
        )


RULE = ScopeRule(
    name="task-wrong-queue",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.STRUCTURE,
    check=check,
    ends_audit=True,
    needs_nodes=True,
)
