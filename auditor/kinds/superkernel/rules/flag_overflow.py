"""More than 15 sets of one direction can be pending at once.

**Proves:** nothing holds the sending queue back until the other has consumed enough sets, and the counter
holds 15. The finding names the first such set of each direction. Whether the sender ever gets that far ahead
depends on timing.

**Can miss:** sets that kernels perform by themselves on the same counter.

**Remedy:** add a pair in the other direction, or an all-sync, at least once in 15 sets.
"""

from auditor.kinds.superkernel.formats.queues import BOTH, Place, queue_text
from auditor.kinds.superkernel.model.order import COUNTER_LIMIT, STRIDE
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for queue in BOTH:
        if (step := scope.syncs.first_overflow(queue)) is not None:
            place = Place(queue, step // STRIDE)
            yield ScopeDetection(
                f"{scope.entry_text(place)}, may find {COUNTER_LIMIT} sets pending, which is all that a counter holds",
                f"add a wait before {place}, for a set that {queue_text(1 - queue)} sends after consuming earlier ones",
                [place],
            )


RULE = ScopeRule(
    name="flag-overflow", severity="warning", text=__doc__, argues_from_absence=False, stage=Stage.ORDER, check=check
)
