"""A queue has more waits than the other has sets.

**Proves:** a wait is never released, so the launch hangs. Sets and waits pair by count, so the finding names
the last waits of the queue, and the lost set may belong to an earlier one.

**Can miss:** a lost set that a stray one makes up for, and sets that kernels perform by themselves.

**Remedy:** add the set to the other queue, behind a barrier. `auditor plan` shows where each belongs.
"""

from auditor.kinds.superkernel.formats.queues import BOTH, Place, queue_text
from auditor.kinds.superkernel.model.order import STRIDE
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for sender in BOTH:
        sets, waits = scope.syncs.sets[sender], scope.syncs.waits[sender]
        for step in waits[len(sets) :].tolist():
            place = Place(1 - sender, step // STRIDE)
            yield ScopeDetection(
                f"{scope.entry_text(place)}, is never released (waits on its queue: {len(waits)}, "
                f"sets on {queue_text(sender)}: {len(sets)})",
                f"add a barrier and a set to {queue_text(sender)}, after the task that this or an earlier wait is for",
                [place],
            )


RULE = ScopeRule(
    name="unmatched-wait",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.PAIRS,
    check=check,
    ends_audit=True,
)
