"""The two queues have different numbers of all-syncs.

**Proves:** both queues run, and one has an all-sync that the other does not answer. The launch hangs, or the
all-sync takes a set that was meant for another wait.

**Can miss:** equal numbers of all-syncs in places that do not correspond. `deadlock` and the rules on order
cover what follows from that.

**Remedy:** put every all-sync on both queues.
"""

from auditor.kinds.superkernel.formats.queues import AIC, AIV, queue_text
from auditor.kinds.superkernel.model.ops import ALL_SYNC
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    aic, aiv = (ops.count(ALL_SYNC) for ops in scope.running_ops)
    if aic != aiv and all(scope.running_ops):
        fewer = AIC if aic < aiv else AIV
        unanswered = [place for place in scope.places_of(ALL_SYNC) if place.queue != fewer][min(aic, aiv) :]
        yield ScopeDetection(
            f"the number of all-syncs is {aic} on AIC and {aiv} on AIV, so none answers the one at {unanswered[0]}",
            f"add {len(unanswered)} to {queue_text(fewer)}",
            marked=unanswered,
        )


RULE = ScopeRule(
    name="all-sync-mismatch",
    severity="error",
    text=__doc__,
    argues_from_absence=False,
    stage=Stage.SYNCS,
    check=check,
    ends_audit=True,
)
