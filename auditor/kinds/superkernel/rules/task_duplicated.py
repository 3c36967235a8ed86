"""A kernel occurs twice on one queue, or an event twice in a scope.

**Proves:** the same task, by its index or by its graph node, would run more than once. Exit events are
exempt, since they share one index.

**Can miss:** a kernel that is repeated under another index and has no graph node.

**Remedy:** remove the repeat. This is a fault of the builder; report it with `auditor extract`.
"""

from auditor.kinds.superkernel.formats.queues import BOTH
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import KERNEL, Task
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    alike: dict[tuple[bool, int], list[Task]] = {}
    for task in scope.tasks.values():
        alike.setdefault((True, task.node.node_id) if task.node else (False, task.index), []).append(task)
    for tasks in alike.values():
        if len(tasks) == len(tasks[0].places) == 1:
            continue
        places = sorted(place for task in tasks for place in task.places)
        is_kernel = all(scope.op(place) == KERNEL for place in places)
        if is_kernel and len(places) == len(BOTH) == len({place.queue for place in places}):
            continue
        yield ScopeDetection(
            f"{scope.entry_text(places[0])} occurs {len(places)} times, last at {places[-1]}",
            "keep one entry on each queue that it uses" if is_kernel else "keep one entry",
            places,
            [task.index for task in tasks],
        )


RULE = ScopeRule(
    name="task-duplicated",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.STRUCTURE,
    check=check,
    ends_audit=True,
)
