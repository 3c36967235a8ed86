"""A queue has more sets than the other has waits.

**Proves:** a count is left over, which can release a later wait early. Sets and waits pair by count, so the
finding names the last sets of the queue, and the lost wait may belong to an earlier one.

**Can miss:** a lost wait that a stray one makes up for, and waits that kernels perform by themselves.

**Remedy:** add the wait to the other queue, or remove the set. `auditor plan` shows which are needed.
"""

from auditor.kinds.superkernel.formats.queues import BOTH, Place, queue_text
from auditor.kinds.superkernel.model.order import STRIDE
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for queue in BOTH:
        sent, consumed = len(scope.syncs.sets[queue]), len(scope.syncs.waits[queue])
        receiver = queue_text(1 - queue)
        for position in (scope.syncs.sets[queue][consumed:] // STRIDE).tolist():
            place = Place(queue, position)
            yield ScopeDetection(
                f"nothing consumes {scope.entry_text(place)} (sets on its queue: {sent}, "
                f"waits on {receiver}: {consumed})",
                f"add a wait to {receiver}, before the task that this or an earlier set is for, or remove the set",
                [place],
            )


RULE = ScopeRule(
    name="unmatched-set",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.PAIRS,
    check=check,
    ends_audit=True,
)
