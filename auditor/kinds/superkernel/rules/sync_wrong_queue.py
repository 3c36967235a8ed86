"""A sync is of a kind that belongs to the other queue.

**Proves:** the entry does nothing where it stands. The later rules leave it out, and so show what is lost.

**Can miss:** syncs on an idle queue, which does not run.

**Remedy:** use this queue's kind: barrier, set and wait are 1, 3 and 6 on AIC, and 2, 4 and 5 on AIV.
"""

from auditor.kinds.superkernel.formats.queues import queue_text
from auditor.kinds.superkernel.model.ops import MISPLACED, SYNC_KINDS
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.rule import Detections, ScopeDetection, ScopeRule, Stage


def check(scope: Scope) -> Detections:
    for place in scope.places_of(MISPLACED):
        entry, other = scope.entry(place), 1 - place.queue
        meant = SYNC_KINDS[other][entry.argument]
        own_kind = next(kind for kind, op in SYNC_KINDS[place.queue].items() if op == meant)
        yield ScopeDetection(
            f"the sync at {place}, beside {scope.task_text(entry.node_index)}, is a {meant} of {queue_text(other)} "
            "and does nothing here",
            f"change its args to {own_kind:#x}, or move it to {queue_text(other)}",
            [place],
        )


RULE = ScopeRule(
    name="sync-wrong-queue", severity="error", text=__doc__, argues_from_absence=False, stage=Stage.SYNCS, check=check
)
