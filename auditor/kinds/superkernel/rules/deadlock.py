"""The queues cannot run to their ends.

**Proves:** each blocked entry waits for a set, or for a notify of the same scope, that stands behind a
blocked entry. The launch hangs. The finding lists where each queue stops.

**Can miss:** hangs inside kernels, on events from outside the scope, and on events without a graph node.

**Remedy:** move the awaited set or notify before the entry that blocks its queue.
"""

from auditor.kinds.superkernel.evidence.findings import place_record
from auditor.kinds.superkernel.formats.queues import Place
from auditor.kinds.superkernel.model.order import STRIDE
from auditor.kinds.superkernel.model.progress import blocked
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.tasks import OP_OF_ENTRY
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    if not (gates := blocked(scope.gates)):
        return
    awaited = {gate.place: Place(gate.other_queue, gate.other_step // STRIDE) for gate in gates}
    stops = {place.queue: place for place in awaited}
    reasons = (f"{scope.entry_text(place)}, needs the {scope.op(other)} at {other}" for place, other in awaited.items())
    # A set or notify that can move up without passing a task still stands for the same work.
    free = [other for other in awaited.values() if not _has_task_between(scope, stops[other.queue], other)]
    moves = (f"move the {scope.op(other)} at {other} before {stops[other.queue]}" for other in free or awaited.values())
    yield ScopeDetection(
        f"the launch hangs: {'; '.join(reasons)}",
        ", or ".join(moves) + ("" if free else ", together with the tasks that it stands for"),
        list(awaited),
        marked=list(awaited.values()),
        drawn={"awaited": [place_record(other) for other in awaited.values()]},
    )


def _has_task_between(scope: Scope, first: Place, last: Place) -> bool:
    entries = scope.queues[first.queue].entries[first.position + 1 : last.position]
    return any(entry.type in OP_OF_ENTRY for entry in entries)


RULE = ScopeRule(
    name="deadlock",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.PROGRESS,
    check=check,
    ends_audit=True,
    needs_nodes=True,
)
